//! The Slurm executor, against the cluster that `SLURM_CONF` names. `.ci/slurm` starts one whose arrays have at most 4 tasks.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::study::STUDY;
use crate::support::{Ended, SMALL_SHIFT, Scratch, assert_mentions, ping, succeed};

const SLURM: &str = "--executor slurm --sbatch --time=5";

/// The number of the array that a study with the folder `slurm` is about to submit.
fn submitted(scratch: &Scratch) -> String {
    let job = (0..600).find_map(|_| {
        std::thread::sleep(Duration::from_millis(100));
        std::fs::read_to_string(scratch.path("slurm/.saved/slurm/job")).ok()
    });
    job.expect("the study was not submitted")
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_gives_the_local_tables_whatever_the_paths_are_called() {
    let scratch = Scratch::new();
    let trace = "a@b/=a 'b' $(touch oops)@start=1s";
    let mix = format!(
        "[[mix]]\njobs = [\"{trace}@placement=a@@b/nodes@@background\", \"gen:incast,ranks=8@background\"]"
    );
    scratch
        .write(trace, ping(1 << 20))
        .write("a@b/nodes@background", "9\n0\n")
        .write("s.toml", format!("{STUDY}{mix}"));
    let folder = "it's \"100%j\" $HOME\\";
    scratch.ok("study s.toml --out local --messages");
    let ended = scratch.run(&format!(
        "study s.toml --out {} --messages {SLURM}",
        shlex::try_quote(folder).unwrap()
    ));
    assert_eq!(ended.code, Some(0), "{}", ended.err);
    assert_mentions(&ended.err, &["36 runs in 4 tasks"]);
    scratch.assert_same_tables("local", folder);
    assert!(!scratch.path("oops").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn tasks_that_were_killed_run_again_on_resume() {
    let scratch = Scratch::new();
    scratch.write("s.toml", STUDY).ok("study s.toml --out local");
    let mut study = scratch.command(&format!("study s.toml --out slurm {SLURM} --sbatch --hold"));
    let study = study.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let job = submitted(&scratch);
    succeed(Command::new("scancel").arg(format!("{job}_1")));
    succeed(Command::new("scontrol").args(["release", &format!("{job}_[0,2,3]")]));

    let ended = Ended::from(study.wait_with_output().unwrap());
    assert_eq!(ended.code, Some(1), "{}", ended.err);
    assert_mentions(&ended.err, &["6 of 24 runs failed", &format!("{job}_1.log")]);
    let ended = scratch.run(&format!("study s.toml --out slurm {SLURM}"));
    assert_mentions(&ended.err, &["18 of 24 runs are saved already", "6 runs in 4 tasks"]);
    scratch.assert_same_tables("local", "slurm");
}

#[test]
#[ignore = "needs Slurm"]
fn a_refusal_by_sbatch_is_passed_on() {
    let line = "study s.toml --out out --executor slurm --sbatch '--partition nowhere'";
    Scratch::new().write("s.toml", STUDY).refuses(line, 1, &["sbatch", "partition"]);
}

#[test]
#[ignore = "needs Slurm, and takes over a minute"]
fn a_task_that_times_out_loses_only_its_own_run() {
    let scratch = Scratch::new();
    scratch
        .write("ping.goal", ping(8))
        .write("s.toml", format!("workloads = ['ping.goal', '{SMALL_SHIFT}']"));
    let mut study = scratch.command(
        "study s.toml --out slurm --executor slurm --sbatch '--time=1 --hold --array=0%2'",
    );
    // With these, `squeue` would show no job at all.
    study.env("SQUEUE_STATES", "FAILED").env("SQUEUE_NAMES", "another");
    let study = study.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let job = submitted(&scratch);
    assert_mentions(
        &succeed(Command::new("scontrol").args(["show", "job", &job])),
        &["ArrayTaskThrottle=2"],
    );
    // Nobody writes to this pipe, so its task waits until its time is up.
    std::fs::remove_file(scratch.path("ping.goal")).unwrap();
    succeed(Command::new("mkfifo").arg(scratch.path("ping.goal")));
    succeed(Command::new("scontrol").args(["release", &job]));

    let ended = Ended::from(study.wait_with_output().unwrap());
    assert_eq!(ended.code, Some(1), "{}", ended.err);
    assert_mentions(&ended.err, &["1 of 2 runs failed", &format!("{job}_0.log")]);
    assert_mentions(
        &succeed(Command::new("scontrol").args(["show", "job", &format!("{job}_0")])),
        &["TIMEOUT"],
    );
    std::fs::remove_file(scratch.path("ping.goal")).unwrap();
    let ended =
        scratch.write("ping.goal", ping(8)).run(&format!("study s.toml --out slurm {SLURM}"));
    assert_eq!(ended.code, Some(0), "{}", ended.err);
    assert_mentions(&ended.err, &["1 of 2 runs are saved already", "1 runs in 1 tasks"]);
}

/// Stands in for a site that a one-node cluster cannot be, with the answers that Slurm's manual gives.
/// The array goes to a second cluster, which takes 3 jobs from a user, and whose first `squeue` fails.
const SITE: [(&str, &str); 3] = [
    ("scontrol", r#"[ "$1" = --clusters=far ] && echo 'MaxArraySize            = 1001'"#),
    (
        "sbatch",
        r#"for word; do case $word in --array=*) array=${word#--array=0-};; esac; done
        echo "$array" >> submitted
        if [ "${array%\%*}" -ge 3 ]; then
          echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2
          exit 1
        fi
        echo "$word" > script; seq 0 "${array%\%*}" > tasks; echo '77;far'"#,
    ),
    (
        "squeue",
        r#"echo >> polls
        case $(wc -l < polls),$*,$SQUEUE_PARTITION in
          1,*) echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1;;
          2,*--clusters=far*,) printf 'CLUSTER: far\n77\n';;
          3,*) for task in $(cat tasks); do SLURM_ARRAY_JOB_ID=77 SLURM_ARRAY_TASK_ID=$task sh "$(cat script)"; done;;
        esac"#,
    ),
];

#[test]
#[cfg(unix)]
fn a_site_with_clusters_limits_and_a_shaky_controller_runs_the_study_once() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    for (name, script) in SITE {
        let name = format!("bin/{name}");
        scratch.write(&name, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(scratch.path(&name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    scratch
        .write("s.toml", format!("workloads = '{SMALL_SHIFT}'\nseeds = 8"))
        .ok("study s.toml --out local");
    let mut study =
        scratch.command("study s.toml --out slurm --executor slurm --sbatch '-M far -a %5'");
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    succeed(study.env("PATH", path).env("SQUEUE_PARTITION", "another"));
    assert_eq!(scratch.read("submitted"), "7%5\n3%5\n1%5\n");
    scratch.assert_same_tables("local", "slurm");
}

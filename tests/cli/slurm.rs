//! The Slurm executor, against the cluster that `SLURM_CONF` names. `.ci/slurm` starts one whose arrays have at most 4 tasks.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::study::STUDY;
use crate::support::{Scratch, assert_mentions, ping, succeed};

const SLURM: &str = "--executor slurm --sbatch --time=5";

#[test]
#[ignore = "needs Slurm"]
fn slurm_gives_the_local_tables_whatever_the_paths_are_called() {
    let scratch = Scratch::new();
    let trace = "=a 'b' $(touch oops).goal";
    let mix = format!(
        "[[mix]]\njobs = [\"{trace}@placement=nodes.txt\", \"gen:incast,ranks=8@background\"]"
    );
    scratch
        .write(trace, ping(1 << 20))
        .write("nodes.txt", "9\n0\n")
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
    let job = (0..600).find_map(|_| {
        std::thread::sleep(Duration::from_millis(100));
        std::fs::read_to_string(scratch.path("slurm/.saved/slurm/job"))
            .ok()
            .filter(|job| !job.is_empty())
    });
    let job = job.expect("the study was not submitted");
    succeed(Command::new("scancel").arg(format!("{job}_1")));
    succeed(Command::new("scontrol").args(["release", &format!("{job}_[0,2,3]")]));

    let ended = crate::support::Ended::from(study.wait_with_output().unwrap());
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

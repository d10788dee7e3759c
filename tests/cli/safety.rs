//! No command loses results or its own input, and names stay text.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::{Ended, SMALL_SHIFT, Scratch, assert_mentions, ping, repository, succeed};

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

fn start(scratch: &Scratch, line: &str, is_under_way: impl Fn(&Child) -> bool) -> Child {
    let mut child =
        scratch.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !is_under_way(&child) {
        assert!(child.try_wait().unwrap().is_none(), "`{line}` ended too soon");
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

#[test]
fn a_folder_in_use_or_with_unfinished_runs_is_refused() {
    let scratch = Scratch::new();
    let saved = || names(&scratch, "r/.saved").iter().filter(|name| name.len() == 32).count();
    let line = "compare gen:shift,ranks=72,by=8,bytes=4MiB --seeds 40 --threads 1 --out r";
    let mut first = start(&scratch, line, |_| saved() > 0);
    let others = [
        format!("run {SMALL_SHIFT}"),
        format!("inspect {SMALL_SHIFT}"),
        "curve uniform".to_owned(),
    ];
    for other in &others {
        scratch.refuses(&format!("{other} --out r --force"), 2, &["in use by another"]);
    }
    first.kill().unwrap();
    first.wait().unwrap();

    let kept = saved();
    scratch.write("s.toml", format!("workloads = '{SMALL_SHIFT}'"));
    for other in others.iter().chain([&"study s.toml".to_owned()]) {
        scratch.refuses(&format!("{other} --out r"), 2, &["saved run", "--force"]);
    }
    assert_mentions(&scratch.run(line).err, &[&format!("{kept} of 40 runs are saved already")]);
    assert_eq!(scratch.table("r/runs").len(), 40);
    assert!(!scratch.path("r/.saved").exists());
}

#[test]
#[cfg(unix)]
fn no_command_replaces_its_own_input() {
    let scratch = Scratch::new();
    scratch
        .write("ping.goal", ping(8))
        .write("nodes.txt", "0\n1\n")
        .write("m.toml", "placement = 'nodes.txt'");
    scratch.write("index", "ranks/0\nranks/1\n");
    scratch
        .write("ranks/0", "0 init\n0 barrier\n0 finalize\n")
        .write("ranks/1", "1 init\n1 barrier\n1 finalize\n");
    std::os::unix::fs::symlink("ping.goal", scratch.path("link")).unwrap();
    scratch.ok("run ping.goal --out r");
    scratch.write("i/inspect.json", ping(8));
    for (line, input) in [
        ("convert ping.goal ./ping.goal", "ping.goal"),
        ("convert link ping.goal", "ping.goal"),
        ("convert index index", "index"),
        ("convert index ranks/1", "ranks/1"),
        ("convert ranks ranks/0", "ranks/0"),
        ("timeline ping.goal --out ping.goal", "ping.goal"),
        ("timeline ping.goal --machine m.toml --out m.toml", "m.toml"),
        ("timeline ping.goal --machine m.toml --out nodes.txt", "nodes.txt"),
        ("timeline ping.goal@placement=nodes.txt --out nodes.txt", "nodes.txt"),
        ("run ping.goal --machine r/settings/run-0.toml --out r", "r/settings/run-0.toml"),
        ("curve uniform --machine r/settings/run-0.toml --out r", "r/settings/run-0.toml"),
        ("inspect i/inspect.json --out i", "i/inspect.json"),
        ("record -o index -- mpirun ./index", "index"),
        ("calibrate -o index -- mpirun --hostfile index", "index"),
    ] {
        let (before, line) = (scratch.read(input), line.replacen(' ', " --force ", 1));
        scratch.refuses(&line, 2, &["is an input"]);
        assert_eq!(scratch.read(input), before, "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_timeline_leaves_no_file() {
    let scratch = Scratch::new();
    let folder = scratch.path("").canonicalize().unwrap();
    let is_writing = |child: &Child| {
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten().flatten();
        open.map(|file| file.path()).any(|file| {
            fs::read_link(&file).is_ok_and(|path| path.parent() == Some(&folder))
                && fs::metadata(file).is_ok_and(|file| file.len() > 0)
        })
    };
    let mut child =
        start(&scratch, "timeline gen:alltoall,ranks=256,bytes=1KiB --out t.json", is_writing);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(names(&scratch, ""), [""; 0]);
}

#[test]
#[cfg(unix)]
fn the_command_in_a_runs_settings_works_whatever_its_paths_are_called() {
    let scratch = Scratch::new();
    let home = "home/me@site";
    scratch.write("store/index", "rank-0\nrank-1\n").write(&format!("{home}/n@start=1s"), "0\n9\n");
    scratch
        .write(&format!("{home}/rank-0"), "0 send 1 0 1000 2\n")
        .write(&format!("{home}/rank-1"), "1 recv 0 0 1000 2\n");
    std::os::unix::fs::symlink("../../store/index", scratch.path(home).join("t@background"))
        .unwrap();
    let first = scratch
        .json(&format!("run {home}/t@@background@start=2us@placement={home}/n@@start=1s --out r"));
    let settings = scratch.read("r/settings/run-0.toml");
    let line = settings.lines().nth(1).unwrap().strip_prefix("# tracewind ").unwrap();
    let again = succeed(scratch.command(&format!("{line} --json")).current_dir(scratch.path("r")));
    let again: serde_json::Value = serde_json::from_str(&again).unwrap();
    assert_eq!(again["completion_time_ns"], first["completion_time_ns"]);
}

#[test]
fn control_characters_in_a_name_do_not_reach_the_terminal() {
    let scratch = Scratch::new();
    let name = "a\u{1b}[2J\u{9b}\u{7}\r.goal";
    scratch.write(name, ping(8));
    for line in [
        "run 'NAME'",
        "run 'NAME' --json",
        "compare 'NAME' --model all",
        "inspect 'NAMEx'",
        "run 'NAME' 'NAME'",
    ] {
        let Ended { out, err, .. } = scratch.run(&line.replace("NAME", name));
        assert!(!(out + &err).contains(|it: char| it.is_control() && it != '\n'), "{line}");
    }
    assert_eq!(scratch.json(&format!("run '{name}'"))["workload"], name);
}

#[test]
#[cfg(unix)]
fn a_missing_temporary_folder_is_not_blamed_on_the_trace() {
    let scratch = Scratch::new();
    let mut inspect = scratch.command("inspect");
    inspect.arg(repository().join("traces/is-A-64.tar.zst")).env("TMPDIR", scratch.path("gone"));
    let ended = Ended::from(inspect.output().unwrap());
    assert_eq!(ended.code, Some(1));
    assert_mentions(&ended.err, &["temporary folder", "gone", "TMPDIR"]);
}

#[test]
#[cfg(unix)]
fn a_slow_load_shows_its_progress() {
    use std::io::{BufRead, BufReader, Write};

    let scratch = Scratch::new();
    let mut inspect = scratch.command("inspect /dev/stdin");
    let mut child =
        inspect.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    // The pipe stays open, so the load cannot end.
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all("0 compute 10000\n".repeat(1024).as_bytes()).unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.nth(1).unwrap().unwrap(), "Loading /dev/stdin: 16.00 KiB read");
    drop(pipe);
    assert!(child.wait().unwrap().success());
}

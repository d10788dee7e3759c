//! The command as a whole: help, lists, pipes, and the example that it brings along.

use std::process::Stdio;

use tracewind::sim::Settings;

use crate::support::{DEADLOCK, Ended, SMALL_SHIFT, Scratch, assert_mentions};

#[test]
fn list_has_every_setting_and_each_default_is_accepted() {
    let scratch = Scratch::new();
    let settings = scratch.json("list")["settings"].as_array().unwrap().clone();
    assert!(Settings::keys().all(|(key, _)| settings.iter().any(|setting| setting["name"] == key)));
    // `link.latency` would replace the global links' own default, were that not named too.
    let line =
        settings.iter().map(|it| format!("{} = {}\n", it["name"].as_str().unwrap(), it["default"]));
    scratch.write("defaults.toml", line.collect::<String>());
    let time = |options: &str| {
        scratch.json(&format!("run {SMALL_SHIFT} {options}"))["completion_time_ns"].clone()
    };
    assert_eq!(time("--machine defaults.toml"), time(""));
    assert_mentions(
        &scratch.ok("list"),
        &["slingshot-like", "omniwar", "h2lq", "gen:stencil", "trace.window"],
    );
}

#[test]
fn every_subcommand_has_examples_and_completions() {
    let scratch = Scratch::new();
    let completions = scratch.ok("completions bash");
    let names = "run compare study curve inspect convert record calibrate report timeline machine list example";
    for name in names.split(' ') {
        let help = scratch.ok(&format!("{name} --help"));
        let examples = help.split_once("\nExample").unwrap().1.lines().skip(1);
        // One that is wrapped cannot be copied.
        for example in examples.take_while(|line| !line.is_empty()) {
            assert!(example.starts_with(&format!("  tracewind {name} ")), "{help}");
        }
        assert_mentions(&completions, &[name]);
    }
}

#[test]
fn output_in_a_pipe_is_plain_and_a_closed_pipe_is_no_error() {
    let scratch = Scratch::new();
    let line = format!("compare {SMALL_SHIFT} --routing minimal,ugal");
    let ended = scratch.run(&line);
    assert!(!ended.out.contains(['\x1b', '\r']) && !ended.err.contains(['\x1b', '\r']));

    scratch.write("cycle.goal", DEADLOCK);
    for (line, code) in
        [(&*line, 0), ("list", 0), ("completions zsh", 0), ("inspect cycle.goal", 3)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = Ended::from(
            scratch.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap(),
        );
        assert_eq!(ended.code, Some(code), "{}", ended.err);
    }
}

#[test]
fn the_example_comes_with_the_program() {
    let scratch = Scratch::new();
    scratch.ok("example demo");
    assert_eq!(scratch.json("inspect demo/ft-A-64.tar.zst")["ranks"], 64);
    assert_eq!(scratch.rows("study demo/study.toml --dry-run").len(), 3 * 2 * 3);
    scratch.refuses("example demo", 2, &["ft-A-64.tar.zst exists", "--force"]);
}

#[test]
fn a_window_on_what_is_no_trace_is_listed_as_ignored() {
    let ended = Scratch::new().run("run gen:shift,ranks=4 --set trace.window=..50%");
    assert_mentions(&ended.err, &["ignored", "trace.window"]);
}

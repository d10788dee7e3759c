//! Shows progress: a bar on a terminal, and elsewhere a plain line now and then.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};
use tracewind::{Event, Listener};

use super::print;

/// The steps of the bar.
const STEPS: f64 = 1000.0;

/// Calls `work` with a listener that shows its progress, and clears that away afterwards.
pub(super) fn shown<T>(work: impl FnOnce(Listener) -> T) -> T {
    let style = ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::new(STEPS as u64).with_style(style);
    let start = Instant::now();
    let due = Mutex::new(Duration::from_millis(if bar.is_hidden() { 2000 } else { 100 }));
    let loading = Mutex::new(String::new());
    // Shows a line if one is due.
    let show = |done: f64, line: &dyn Fn(Duration) -> String| {
        let elapsed = start.elapsed();
        let Some(mut due) = due.try_lock().ok().filter(|due| elapsed >= **due) else { return };
        if bar.is_hidden() {
            // A day's log stays short.
            *due = elapsed + (elapsed / 4).clamp(Duration::from_secs(3), Duration::from_secs(120));
            print::note(line(elapsed));
        } else {
            *due = elapsed + Duration::from_millis(100);
            bar.set_position((done * STEPS) as u64);
            bar.set_message(line(elapsed));
        }
    };
    let result = work(&|event| match event {
        Event::Note(text) => bar.suspend(|| print::note(text)),
        Event::Loading(name) => {
            let line = format!("Loading {}", print::harmless(name));
            loading.lock().unwrap().clone_from(&line);
            if bar.is_hidden() { print::note(line) } else { bar.set_message(line) }
        }
        Event::Reading { bytes, of } => {
            show(of.map_or(0.0, |all| bytes as f64 / all as f64), &|_| {
                let all = of.map(|all| format!(" of {}", HumanBytes(all))).unwrap_or_default();
                format!("{}: {}{all} read", loading.lock().unwrap(), HumanBytes(bytes))
            });
        }
        Event::Progress { finished, runs, done, now } => show(done, &|elapsed| {
            let mut line = format!("{:.0}%", done * 100.0);
            line.extend((runs > 1).then(|| format!(", {finished} of {runs} runs")));
            line.extend(now.map(|now| format!(", simulated {now:.3}")));
            let left = Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 - done) / done);
            line.extend(
                left.ok()
                    .filter(|_| done >= 0.001)
                    .map(|left| format!(", about {} left", HumanDuration(left))),
            );
            line
        }),
    });
    bar.finish_and_clear();
    result
}

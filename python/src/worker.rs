//! Does long work on a thread of its own, while the calling thread shows progress and watches for Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, panic, thread};

use pyo3::prelude::*;
use tracewind::{Event, Interrupt, Listener, Result};

use crate::{Arguments, exception};

const TICK: Duration = Duration::from_millis(50);
/// How long interrupted work is waited for. A trace that is being read is then left to end by itself.
const GRACE: Duration = Duration::from_millis(500);
/// That of a process's first thread, on which the command works.
const STACK: usize = 8 << 20;

/// What the work has said since the last tick.
#[derive(Default)]
struct News {
    notes: Vec<String>,
    stage: String,
    done: Option<f64>,
}

impl News {
    fn hear(&mut self, event: Event) {
        match event {
            Event::Note(text) => self.notes.push(text.to_owned()),
            Event::Loading(name) => {
                (self.stage, self.done) = (format!("Loading {name}"), Some(0.0))
            }
            Event::Reading { bytes, of } => self.done = of.map(|all| bytes as f64 / all as f64),
            Event::Progress { finished, runs, done, .. } => {
                (self.stage, self.done) = (format!("{finished} of {runs} runs"), Some(done));
            }
        }
    }
}

/// Calls `work` without the interpreter's lock. The argument `progress` hears of it.
pub(crate) fn run<T: Send + 'static>(
    arguments: &Arguments,
    work: impl FnOnce(&Interrupt, Listener) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (py, progress) = (arguments.py(), arguments.item("progress")?);
    let (interrupt, news) = (Interrupt::default(), Arc::new(Mutex::new(News::default())));
    let (working, ended) = mpsc::channel::<()>();
    let worker = thread::Builder::new().stack_size(STACK).spawn({
        let (interrupt, news) = (interrupt.clone(), news.clone());
        move || {
            let _working = working;
            work(&interrupt, &|event| news.lock().unwrap().hear(event))
        }
    })?;
    let ended = Mutex::new(ended);
    let ends_within = |time| {
        py.detach(|| ended.lock().unwrap().recv_timeout(time)) != Err(RecvTimeoutError::Timeout)
    };
    loop {
        let has_ended = ends_within(TICK);
        let (notes, stage, done) = {
            let mut news = news.lock().unwrap();
            (mem::take(&mut news.notes), news.stage.clone(), news.done.take())
        };
        let tell = || {
            py.check_signals()?;
            notes.iter().try_for_each(|note| progress.call_method1("note", (note,)).map(drop))?;
            let done = done.filter(|_| !has_ended);
            done.map_or(Ok(()), |done| progress.call_method1("advance", (stage, done)).map(drop))
        };
        if let Err(error) = tell() {
            interrupt.raise();
            ends_within(GRACE);
            return Err(error);
        }
        if has_ended {
            return worker.join().unwrap_or_else(|it| panic::resume_unwind(it)).map_err(exception);
        }
    }
}

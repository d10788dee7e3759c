//! Runs the command in a scratch folder, and reads what it leaves there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Map, Value};
use tempfile::TempDir;
use tracewind::polars::prelude::{AnyValue, DataFrame, ParquetReader, SerReader};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_tracewind");
/// Every group of the 72-node Dragonfly sends to the next, over the one link between the two.
pub(crate) const SHIFT: &str = "gen:shift,ranks=72,by=8,bytes=256KiB";
/// The same, in a tenth of the time.
pub(crate) const SMALL_SHIFT: &str = "gen:shift,ranks=72,by=8,bytes=32KiB";
/// Two ranks that each receive before they send.
pub(crate) const DEADLOCK: &str = "num_ranks 2\n\
    rank 0 {\na: recv 8b from 1 tag 0\nb: send 8b to 1 tag 0\nb requires a\n}\n\
    rank 1 {\na: recv 8b from 0 tag 0\nb: send 8b to 0 tag 0\nb requires a\n}\n";

pub(crate) type Row = Map<String, Value>;

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A trace of one message from rank 0 to rank 1.
pub(crate) fn ping(bytes: u64) -> String {
    format!(
        "num_ranks 2\nrank 0 {{\na: send {bytes}b to 1 tag 0\n}}\nrank 1 {{\na: recv {bytes}b from 0 tag 0\n}}\n"
    )
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub(crate) fn assert_close(value: &Value, expected: f64, tolerance: f64) {
    assert!(
        (number(value) - expected).abs() <= tolerance,
        "{value} is not {expected} to within {tolerance}"
    );
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

/// Fails, with all that the program printed, unless it succeeds. Returns its standard output.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let ended =
        Ended::from(command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")));
    assert_eq!(ended.code, Some(0), "{command:?}\n{}{}", ended.out, ended.err);
    ended.out
}

pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), out, err }
    }
}

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `tracewind` with the words of `line`, quoted as in a shell.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ended {
        self.command(line).output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn rows(&self, line: &str) -> Vec<Row> {
        serde_json::from_value(self.json(line)).unwrap()
    }

    /// Expects the exit code, no result, and an error that has all of `parts`.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, code: i32, parts: &[&str]) {
        let ended = self.run(line);
        assert_eq!((ended.code, &*ended.out), (Some(code), ""), "{line}\n{}", ended.err);
        assert_mentions(&ended.err, parts);
    }

    pub(crate) fn frame(&self, name: &str) -> DataFrame {
        ParquetReader::new(File::open(self.path(&format!("{name}.parquet"))).unwrap())
            .finish()
            .unwrap()
    }

    /// The rows of `NAME.parquet`.
    pub(crate) fn table(&self, name: &str) -> Vec<Row> {
        let frame = self.frame(name);
        let cell = |value: AnyValue| match value {
            AnyValue::Null => Value::Null,
            AnyValue::Boolean(flag) => flag.into(),
            AnyValue::Float64(number) => number.into(),
            text if text.get_str().is_some() => text.get_str().into(),
            number => number.extract::<u64>().unwrap().into(),
        };
        let row = |row| {
            frame
                .columns()
                .iter()
                .map(|it| (it.name().to_string(), cell(it.get(row).unwrap())))
                .collect()
        };
        (0..frame.height()).map(row).collect()
    }

    /// Two folders hold the very same tables.
    #[track_caller]
    pub(crate) fn assert_same_tables(&self, one: &str, other: &str) {
        let tables = |folder: &str| {
            let paths = fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path());
            let tables = paths
                .filter(|path| path.extension().is_some_and(|it| it == "parquet" || it == "csv"));
            let mut tables: Vec<_> = tables
                .map(|path| (path.file_name().unwrap().to_owned(), fs::read(path).unwrap()))
                .collect();
            tables.sort();
            tables
        };
        let (one, other) = (tables(one), tables(other));
        assert!(
            one.len() >= 4 && one.len() == other.len(),
            "{} tables against {}",
            one.len(),
            other.len()
        );
        one.iter().zip(&other).for_each(|(a, b)| assert!(a == b, "{:?} differs", a.0));
    }
}

//! Loads fuzzed bytes as the files of a trace.

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;
use tracewind_parsers::{Format, LoadOptions, load, save};

/// Parts the files within one input.
const SEPARATOR: &[u8] = b"\n=next=\n";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Splits `data` over `names` and loads the first. Whatever loads must be valid as a native file too.
pub fn fuzz(format: Format, names: &[&str], mut data: &[u8]) {
    let lenient = data.len() % 2 == 1;
    for name in names {
        let end = data.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR);
        let path = FOLDER.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &data[..end.unwrap_or(data.len())]).unwrap();
        data = end.map_or(&[], |end| &data[end + SEPARATOR.len()..]);
    }
    let mut options = LoadOptions { format: Some(format), lenient, ..LoadOptions::default() };
    options.set("trace.simgrid_derived_size", "8 B").unwrap();
    let Ok(workload) = load(&FOLDER.path().join(names[0]), &options) else { return };
    let _ = (workload.summary(), workload.traffic());
    let window = workload
        .check()
        .ok()
        .and_then(|()| workload.clone().window("20%..70%".parse().unwrap()).ok());
    for workload in window.iter().chain([&workload]) {
        let path = FOLDER.path().join("again");
        save(workload, fs::File::create(&path).unwrap()).unwrap();
        let again = load(&path, &LoadOptions::default()).unwrap();
        assert!(again.programs() == workload.programs());
    }
    assert!(window.is_none_or(|window| window.check().is_ok()));
}

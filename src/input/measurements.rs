//! Files of benchmarks' output, with what the user says of where they ran.

use std::path::{Path, PathBuf};

use tracewind_calibration::{Measurements, Setup};
use tracewind_workload::UnknownName;

use super::job::split;
use super::text::read_text;
use crate::error::{Error, Result};

const MOST_RANKS: u32 = 1 << 20;

/// Adds the file that `text` names, before any of `@ranks=N`, `@nodes=N` and `@distance=NAME`. Returns its path.
pub fn read_measurements(text: &str, into: &mut Measurements) -> Result<PathBuf> {
    let (name, options) = split(text, |path| Path::new(path).exists());
    let mut setup = Setup::default();
    for option in &options {
        set(&mut setup, option).map_err(|error| error.within(text))?;
    }
    into.read(&name, &read_text(Path::new(&name))?, setup)?;
    Ok(name.into())
}

fn set(setup: &mut Setup, option: &str) -> Result<()> {
    let (key, value) = option.split_once('=').unwrap_or((option, ""));
    let count = || {
        let count = value.parse().ok().filter(|count| (1..=MOST_RANKS).contains(count));
        count.ok_or_else(|| Error::Invalid(format!("`{key}` must be from 1 to {MOST_RANKS}")))
    };
    match key {
        "ranks" => setup.ranks = Some(count()?),
        "nodes" => setup.nodes = Some(count()?),
        "distance" => setup.distance = Some(value.parse()?),
        _ => return Err(UnknownName::new("option", key, ["ranks", "nodes", "distance"]).into()),
    }
    Ok(())
}

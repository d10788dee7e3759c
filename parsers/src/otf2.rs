//! OTF2: an anchor file, global definitions, and per location its events and local definitions.

mod collectives;
mod definitions;
mod events;
mod stream;

use tracewind_workload::{Builder, Workload};

use crate::error::LoadError;
use crate::input::File;
use crate::mpi::Recording;
use crate::options::LoadOptions;
use definitions::{Anchor, Global, Local};

pub(crate) fn recognises(head: &[u8]) -> bool {
    matches!(head, [3, _, b'O', b'T', b'F', b'2', 0, ..])
}

pub(crate) fn read(
    file: &File,
    job: Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let anchor = Anchor::parse(&file.bytes()?).map_err(|cause| LoadError::at(file, cause))?;
    let name = file.name();
    let stem = name.strip_suffix(".otf2").unwrap_or(&name);
    let find = |name: String| {
        file.beside(&name)
            .ok_or_else(|| LoadError::at(file, format!("{name} is missing beside it")))
    };

    let definitions = find(format!("{stem}.def"))?;
    let in_definitions = |cause| LoadError::at(&definitions, cause);
    let mut global = Global::parse(&definitions.bytes()?, &anchor).map_err(in_definitions)?;
    let mut recording = Recording::new(job, global.ranks.len() as u64)?;
    global.define(&mut recording).map_err(in_definitions)?;

    let has_local =
        global.ranks.iter().any(|location| find(format!("{stem}/{location}.def")).is_ok());
    for (rank, location) in (0..).zip(&global.ranks) {
        let mut local = Local::default();
        if has_local {
            let file = find(format!("{stem}/{location}.def"))?;
            local = Local::parse(&file.bytes()?, &anchor)
                .map_err(|cause| LoadError::at(&file, cause))?;
        }
        let file = find(format!("{stem}/{location}.evt"))?;
        let location =
            events::Location::new(rank, file.name(), &anchor, &global, local, &mut recording.job);
        let log = location.read(&file.bytes()?).map_err(|cause| LoadError::at(&file, cause))?;
        recording.add(log)?;
    }
    for location in &global.others {
        let Ok(file) = find(format!("{stem}/{location}.evt")) else { continue };
        let (calls, accesses) = events::count_communication(&file.bytes()?, &anchor)
            .map_err(|cause| LoadError::at(&file, cause))?;
        if calls > 0 && !options.lenient {
            let cause =
                "this thread communicates, but only the main thread of each rank can be replayed";
            return Err(
                LoadError::at(file, cause).hint("`trace.lenient=true` leaves its calls out.")
            );
        }
        recording
            .job
            .ignore("lenient: communication of other threads than a rank's main one", calls);
        // These are no cause to refuse, since a device's copies are recorded in the same way.
        recording
            .job
            .ignore("one-sided operations of other threads, and copies of devices", accesses);
    }

    // A receive that is never completed is harmless if nothing was sent to it.
    if let (lost @ 1.., 1.., false) = (recording.undescribed, recording.excess, options.lenient) {
        let cause = format!(
            "{lost} receives are posted but their completions, which name the senders, are not recorded: \
             the tracer is defective, as EZTrace 2.0 is"
        );
        return Err(LoadError::from(cause)
            .hint("Record with Score-P; `trace.lenient=true` drops these messages."));
    }
    recording.finish()
}

//! Chakra execution traces: for each rank a file `PREFIX.RANK.et` of protobuf nodes, which form a graph.

mod lower;
mod records;
mod turns;

use std::sync::Arc;

use ahash::AHashMap;
use rayon::prelude::*;
use tracewind_workload::{Builder, Library, Rank, Workload, leb128};

use crate::LoadOptions;
use crate::error::LoadError;
use crate::input::File;
use crate::training::{Group, assemble};

/// Groups by their names.
type Groups = AHashMap<Arc<str>, Group>;

/// A file has no magic number, but begins with its version or with the name of its schema.
pub(crate) fn recognises(mut head: &[u8]) -> bool {
    let length = leb128::read(&mut head);
    match head {
        [0x0a, 5, major, b'.', _, b'.', ..] => major.is_ascii_digit() && length >= Some(7),
        [0x12, _, rest @ ..] => rest.starts_with(b"\x0a\x06schema"),
        _ => false,
    }
}

/// The prefix and the rank of a file.
pub(crate) fn split_name(name: &str) -> Option<(&str, u32)> {
    let (prefix, rank) =
        name.strip_suffix(".et").or_else(|| name.strip_suffix(".eg"))?.rsplit_once('.')?;
    Some((prefix, rank.parse().ok()?))
}

/// One file brings those of the other ranks with it.
pub(crate) fn read(
    files: &[File],
    mut job: Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let first = files[0].name();
    let prefix = split_name(&first).map(|(prefix, _)| prefix);
    let rank_of =
        |file: &File| split_name(&file.name()).filter(|it| Some(it.0) == prefix).map(|it| it.1);
    let mut files = files.to_vec();
    if let Some(other) = files[1..].iter().find(|file| rank_of(file).is_none()) {
        return Err(match prefix {
            Some(_) => {
                format!("it holds several traces, such as {} and {other}; name one file", files[0])
                    .into()
            }
            None => LoadError::at(&files[0], "only a name such as `PREFIX.0.et` can tell its rank"),
        });
    }
    if let [only] = &files[..] {
        let others = only
            .siblings()
            .into_iter()
            .filter(|file| rank_of(file).is_some() && file.name() != first);
        files.extend(others);
    }
    if let Some(file) = files.iter().find(|file| rank_of(file) >= Some(Rank::LIMIT)) {
        return Err(LoadError::at(file, format!("its rank passes the limit of {}", Rank::LIMIT)));
    }
    let groups = prefix.and_then(|prefix| files[0].beside(&format!("{prefix}.json")));
    let groups = groups.as_ref().map(read_groups).transpose()?.unwrap_or_default();
    let members = groups.values().filter_map(|group| group.members.as_ref()?.iter().max());
    let named = members.max().map(|highest| highest.saturating_add(1));
    let graph = |file: &File| {
        let lowered = records::read(file).and_then(|records| {
            lower::lower(file, rank_of(file).unwrap_or(0), records, (&groups, named), options)
        });
        lowered.map_err(|error| error.within(file))
    };
    // Of several faults, the first file's is reported at any number of threads.
    let mut graphs: Vec<_> =
        files.par_iter().map(graph).collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
    turns::chain_collectives(&mut graphs);
    job.library(Library::Nccl);
    assemble(graphs, options, job)
}

/// The file in which ASTRA-sim is given the groups.
fn read_groups(file: &File) -> Result<Groups, LoadError> {
    let text = std::io::BufReader::new(crate::text::decode(file.open()?));
    let lists: std::collections::BTreeMap<String, Vec<u32>> = serde_json::from_reader(text)
        .map_err(|error| {
            LoadError::at(file, format!("it does not list each group's ranks: {error}"))
        })?;
    let has_twice =
        |members: &[u32]| members.iter().collect::<ahash::AHashSet<_>>().len() < members.len();
    if let Some((name, _)) = lists.iter().find(|(_, members)| has_twice(members)) {
        return Err(LoadError::at(file, format!("group `{name:.60}` lists a rank twice")));
    }
    Ok(lists
        .iter()
        .map(|(name, members)| (name.as_str().into(), Group::new(name, members)))
        .collect())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::records::{Kind, read};
    use crate::input::File;
    use crate::truth::{Counts, check};

    #[test]
    #[ignore = "needs the reference samples"]
    fn the_samples_have_the_counts_of_googles_library() {
        let is_of = |file: &File, trace: &str| {
            file.to_string().contains(&format!("/{trace}.")) && file.name().ends_with(".et")
        };
        check("chakra", is_of, |file, counts: &mut Counts| {
            let records = read(file).unwrap().records;
            let order = super::lower::order(&records, false, &mut Default::default()).unwrap();
            let mut ends = HashMap::new();
            for record in order.iter().map(|&it| &records[it]) {
                counts.add("records", 1);
                counts.add("data_deps", record.after.len() as u64);
                let own = if record.kind == Kind::Compute { record.microseconds } else { 0 };
                let end = own + record.after.iter().map(|id| ends[id]).max().unwrap_or(0);
                ends.insert(record.id, end);
                counts.raise("longest_compute_chain_us", end);
                let side = if record.is_on_host { "cpu_compute" } else { "gpu_compute" };
                match record.kind {
                    Kind::Compute => {
                        counts.add(side, 1);
                        counts.add(&format!("{side}_us"), own);
                        counts.add("num_ops", record.flops);
                    }
                    Kind::Collective(Some(kind)) => counts.call(kind.name(), record.size),
                    Kind::Collective(None) => counts.add("cpu_side_collectives", 1),
                    Kind::Send => counts.call("send", record.size),
                    Kind::Receive => counts.call("recv", record.size),
                    Kind::Memory | Kind::Other => counts.add("other", 1),
                }
            }
        });
    }
}

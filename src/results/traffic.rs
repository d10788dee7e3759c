//! The traffic matrix: who sends how much to whom.

use std::collections::HashMap;

use tracewind_workload::{Algorithms, CollectiveKind, Schedules, Workload};

use super::{Draft, Kind, Manifest, Output, Table, table};
use crate::error::{Result, refuse};

/// The most rows of an exact matrix: all pairs of 4,096 ranks, and as many again.
const MOST_PAIRS: usize = 1 << 25;
/// The most rows and columns of a matrix that is drawn.
const SIDE: u32 = 128;

#[derive(Default)]
struct Tally {
    messages: u64,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, messages: u64, bytes: u64) {
        (self.messages, self.bytes) = (self.messages + messages, self.bytes.saturating_add(bytes));
    }
}

/// The matrix between blocks of `block` consecutive ranks.
fn traffic(workload: &Workload, block: u32) -> Result<Table> {
    let mut cells: HashMap<[u32; 2], [Tally; 2]> = HashMap::new();
    for pair in workload.traffic() {
        cells.entry([pair.from.0 / block, pair.to.0 / block]).or_default()[0]
            .add(pair.messages, pair.bytes);
    }
    let schedules = Schedules::new(workload, &Algorithms::default(), |rank| rank.0);
    for (id, calls) in schedules.distinct() {
        let call = &workload.collectives()[id.index()];
        let members = workload.members(call.comm);
        for (member, from) in (0..).zip(members) {
            let before = cells.len();
            for send in schedules.sends(id, member) {
                cells.entry([from.0 / block, send.to.0 / block]).or_default()[1]
                    .add(calls, send.bytes.0.saturating_mul(calls));
            }
            // In an all-to-all, the first member's row tells the size of the rest.
            let foreseen = member == 0 && block == 1 && call.kind == CollectiveKind::Alltoall;
            let rows = if foreseen { members.len() } else { 1 };
            if before + (cells.len() - before) * rows > MOST_PAIRS {
                refuse!(
                    "the traffic matrix has more than {MOST_PAIRS} pairs of ranks, too many to write"
                );
            }
        }
    }
    let mut cells: Vec<_> = cells.into_iter().collect();
    cells.sort_unstable_by_key(|&(pair, _)| pair);
    Ok(table!(([from, to], [own, collective]) in cells =>
        "from_rank": from * block,
        "to_rank": to * block,
        "block": block,
        "messages": own.messages,
        "bytes": own.bytes,
        "collective_messages": collective.messages,
        "collective_bytes": collective.bytes,
    ))
}

/// The matrix at a size that can be drawn.
pub(crate) fn traffic_blocks(workload: &Workload) -> Result<Table> {
    traffic(workload, workload.ranks().div_ceil(SIDE).max(1))
}

/// Writes the workload's exact traffic matrix as `traffic.parquet`, and `summary` as `inspect.json`.
pub fn save_inspection(
    name: &str,
    workload: &Workload,
    summary: &str,
    output: &Output,
) -> Result<()> {
    let matrix = traffic(workload, 1)?.keyed("workload", name.to_owned());
    let mut draft = Draft::new(output)?;
    let drafted =
        draft.table("traffic", &matrix).and_then(|()| draft.text("inspect.json", summary));
    let published =
        drafted.and_then(|()| draft.publish(&Manifest::new(Kind::Inspection, name), None));
    output.discard_work();
    published.map(drop)
}

//! A placement as a frame: a node or a host for each rank.

use tracewind_sim::{NodeId, Placement};

use super::Frame;
use crate::error::{Result, refuse};

/// Without a column `rank`, the records are those of rank 0, 1 and so on.
pub(crate) fn read_placement(frame: &Frame) -> Result<Placement> {
    frame.check(&["rank", "node", "host"])?;
    let (ranks, nodes, hosts) =
        (frame.integers("rank")?, frame.integers("node")?, frame.texts("host")?);
    if nodes.array.is_some() == hosts.array.is_some() {
        refuse!("{} needs either a column `node` or a column `host`", frame.name);
    }
    let count = frame.records.height();
    let mut placed = vec![None; count];
    frame.for_each(|index| {
        let rank = match ranks.array {
            Some(_) => ranks.required_below(index, count as u32)? as usize,
            None => index,
        };
        let place = match hosts.array {
            Some(_) => (NodeId(0), hosts.required(index)?),
            None => (NodeId(nodes.required_below(index, u32::MAX)?), ""),
        };
        if placed[rank].replace(place).is_some() {
            refuse!("rank {rank} has been placed already");
        }
        Ok(())
    })?;
    let placed = placed.into_iter().flatten();
    Ok(match hosts.array {
        Some(_) => Placement::Hosts(placed.map(|(_, host)| host.to_owned()).collect()),
        None => Placement::Nodes(placed.map(|(node, _)| node).collect()),
    })
}

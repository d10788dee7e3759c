//! The cables of a graph that tells only which switches are neighbours.

use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

use super::levels_of;
use crate::{Cable, Graph, SetupError};

const MAX_LINKS: usize = 1 << 23;

pub(super) fn check_links(links: usize) -> Result<(), SetupError> {
    if links <= MAX_LINKS {
        return Ok(());
    }
    Err(SetupError::Machine(format!(
        "the machine would have {links} links or more, and the limit is {MAX_LINKS}"
    )))
}

/// By switch, its links from the furthest leaf below it. `None` unless the cables all lead upwards from the leaves.
fn heights(graph: &Graph) -> Option<Vec<Option<u32>>> {
    let cables = graph.cables.iter().map(|cable| (cable.ends[0].switch, cable.ends[1].switch));
    let tree = DiGraphMap::<usize, ()>::from_edges(cables);
    let mut heights = vec![None; graph.switches.len()];
    graph.adapters.iter().for_each(|adapter| heights[adapter.end.switch] = Some(0));
    for child in toposort(&tree, None).ok()? {
        for parent in tree.neighbors(child) {
            if heights[parent] == Some(0) {
                return None;
            }
            heights[parent] = heights[parent].max(Some(heights[child]? + 1));
        }
    }
    Some(heights)
}

/// Each switch has as many links up as down, a leaf only one for every `taper`, and the same number to each parent.
pub(super) fn cables(graph: &Graph, taper: f64) -> Result<Vec<Cable>, SetupError> {
    let levels = heights(graph).unwrap_or_else(|| levels_of(graph));
    let mut cables = Vec::new();
    let mut upwards = Vec::new();
    for &cable in &graph.cables {
        let mut ends = cable.ends;
        ends.sort_by_key(|end| levels[end.switch]);
        if levels[ends[0].switch] == levels[ends[1].switch] {
            cables.push(cable);
        } else {
            upwards.push(Cable { ends, ..cable });
        }
    }
    upwards.sort_by_key(|cable| (levels[cable.ends[0].switch], cable.ends[0].switch));
    let mut links_down = vec![0; graph.switches.len()];
    graph.adapters.iter().for_each(|adapter| links_down[adapter.end.switch] += 1);
    for parents in upwards.chunk_by(|a, b| a.ends[0].switch == b.ends[0].switch) {
        let child = parents[0].ends[0].switch;
        let taper = if levels[child] == Some(0) { taper } else { 1.0 };
        let to_each = (links_down[child] as f64 / taper / parents.len() as f64).ceil() as usize;
        check_links(cables.len() + to_each * parents.len())?;
        for &cable in parents {
            links_down[cable.ends[1].switch] += to_each;
            cables.extend(std::iter::repeat_n(cable, to_each));
        }
    }
    Ok(cables)
}

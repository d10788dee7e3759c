//! The links of a Cray XC, each from both its ends: `c0-0c0s0a0l00(0:0:0) green -> c0-0c0s6a0l10(0:0:6)`.

use std::collections::{BTreeMap, HashMap};

use tracewind_sim::{Adapter, Cable, Graph, Switch, SwitchPort};

use super::{Text, excerpt};
use crate::error::Result;

const NODES_PER_ROUTER: usize = 4;

/// A router's group, chassis and slot.
type Slot = [u32; 3];

/// The router's name and its slot.
fn router(port: &str) -> Option<(&str, Slot)> {
    let (name, slot) = port.strip_suffix(')')?.split_once('(')?;
    let slot: Option<Vec<u32>> = slot.split(':').map(|number| number.parse().ok()).collect();
    Some((name.rsplit_once('l')?.0, slot?.try_into().ok()?))
}

/// The near port, the colour and the far port.
fn link(line: &str) -> Option<[&str; 3]> {
    let (near, far) = line.split_once("->")?;
    let (port, colour) = near.trim().split_once(char::is_whitespace)?;
    let is_known = ["unused", "processor"].contains(&far.trim()) || router(far.trim()).is_some();
    router(port).filter(|_| is_known).map(|_| [port, colour.trim(), far.trim()])
}

pub(super) fn is_link(line: &str) -> bool {
    link(line).is_some()
}

pub(super) fn read(text: Text) -> Result<Graph> {
    let (mut links, mut routers) = (Vec::new(), BTreeMap::new());
    for (number, line) in text.lines() {
        let broken =
            || text.refuse(number, format!("`{}` is not `PORT COLOUR -> PORT`", excerpt(line)));
        let [near, colour, far] = link(line).ok_or_else(broken)?;
        let (name, slot) = router(near).ok_or_else(broken)?;
        routers.entry(slot).or_insert((name, false)).1 |= far == "processor";
        links.extend(
            router(far).map(|(_, far_slot)| ([near, far], [slot, far_slot], colour, number)),
        );
    }
    let (mut graph, mut ends) = (Graph::default(), HashMap::new());
    for (switch, (slot, (name, has_nodes))) in routers.into_iter().enumerate() {
        let end = SwitchPort { switch, port: None };
        ends.insert(slot, end);
        graph.switches.push(Switch { name: name.to_owned(), guid: None });
        for node in (0..NODES_PER_ROUTER).filter(|_| has_nodes) {
            graph.adapters.push(Adapter { host: graph.hosts.len(), end, ..Adapter::default() });
            graph.hosts.push(format!("{}n{node}", name.strip_suffix("a0").unwrap_or(name)));
        }
    }
    let leads_to: HashMap<_, _> = links.iter().map(|&([near, far], ..)| (near, far)).collect();
    for ([near, far], slots, colour, line) in links {
        if leads_to.get(far) != Some(&near) || slots[0] == slots[1] {
            return Err(text.refuse(line, "no other router has this link; is the file cut off?"));
        }
        if slots[0] < slots[1] {
            let ends = slots.map(|slot| ends[&slot]);
            graph.cables.push(Cable { ends, is_global: colour == "blue", ..Cable::default() });
        }
    }
    graph.notes.push(format!("every router with processor ports has {NODES_PER_ROUTER} nodes"));
    Ok(graph)
}

//! Forwarding tables as a frame: for a switch and a host, the next switch.

use std::collections::{BTreeMap, HashMap};

use tracewind_sim::{ForwardingTable, ForwardingTables, Graph, SwitchPort};
use tracewind_workload::UnknownName;

use super::Frame;
use crate::error::{Error, Result, refuse};

/// Tables that name switches and hosts, and so mean something only beside a graph.
#[derive(Clone, Debug)]
pub(crate) struct NextHops(pub(crate) Frame);

impl NextHops {
    /// The graph with the numbers by which tables know its switches, ports and NICs, and those tables.
    pub(crate) fn on(&self, graph: &Graph) -> Result<(Graph, ForwardingTables)> {
        let frame = &self.0;
        frame.check(&["switch", "host", "next", "link", "nic"])?;
        let graph = numbered(graph).map_err(|error| error.within(&frame.name))?;
        let (switch, host, next) =
            (frame.texts("switch")?, frame.texts("host")?, frame.texts("next")?);
        let (link, nic) = (frame.integers("link")?, frame.integers("nic")?);
        let switches = Positions::new("switch", graph.switches.iter().map(|it| &*it.name));
        let hosts = Positions::new("host", graph.hosts.iter().map(|name| &**name));

        let mut ports = HashMap::<_, Vec<u8>>::new();
        for [own, far] in graph.cables.iter().flat_map(|it| [it.ends, [it.ends[1], it.ends[0]]]) {
            ports.entry((own.switch, far.switch)).or_default().extend(own.port);
        }
        let mut nics = vec![Vec::new(); graph.hosts.len()];
        graph.adapters.iter().for_each(|adapter| nics[adapter.host].push(adapter));

        let mut entries = vec![BTreeMap::new(); graph.switches.len()];
        frame.for_each(|index| {
            let (from, host, next) =
                (switch.required(index)?, host.required(index)?, next.required(index)?);
            let (here, nics) = (switches.of(from)?, &nics[hosts.of(host)?]);
            let chosen = nic.below(index, nics.len() as u32)?;
            let chosen = chosen.map_or(&nics[..], |it| &nics[it as usize..=it as usize]);
            let mut beyond = chosen.iter().filter(|it| it.end.switch != here).peekable();
            match (next == host, beyond.peek()) {
                (true, _) if chosen.iter().any(|it| it.end.switch == here) => return Ok(()),
                (false, None) => refuse!("`{host}` is on `{from}`, which sends to it directly"),
                (true, _) => refuse!("no link joins `{from}` and `{host}`"),
                (false, Some(_)) => {}
            }
            let Some(ports) = ports.get(&(here, switches.of(next)?)) else {
                refuse!("no link joins `{from}` and `{next}`");
            };
            let port = ports[link.below(index, ports.len() as u32)?.unwrap_or(0) as usize];
            if beyond.filter_map(|it| it.lid).any(|lid| entries[here].insert(lid, port).is_some()) {
                refuse!("`{from}` has a way to `{host}` already");
            }
            Ok(())
        })?;
        for adapter in &graph.adapters {
            entries[adapter.end.switch].extend(adapter.lid.zip(adapter.end.port));
        }
        let table = |entries: BTreeMap<u16, u8>| ForwardingTable {
            place: frame.name.clone(),
            entries: entries.into_iter().collect(),
        };
        Ok((
            graph,
            ForwardingTables { tables: (0..).zip(entries.into_iter().map(table)).collect() },
        ))
    }
}

/// The graph with its switches, their ports and the NICs numbered in order.
fn numbered(graph: &Graph) -> Result<Graph> {
    if graph.hosts.is_empty() || graph.is_outline {
        refuse!("forwarding tables need a graph that has all its hosts and cables");
    }
    let mut graph = graph.clone();
    (0..).zip(&mut graph.switches).for_each(|(guid, switch)| switch.guid = Some(guid));
    let mut used = vec![0usize; graph.switches.len()];
    let mut number = |end: &mut SwitchPort| {
        used[end.switch] += 1;
        end.port = u8::try_from(used[end.switch]).ok();
        end.port.is_some()
    };
    let mut fits = graph.cables.iter_mut().flat_map(|cable| &mut cable.ends).all(&mut number);
    for (lid, adapter) in (1usize..).zip(&mut graph.adapters) {
        adapter.lid = u16::try_from(lid).ok();
        fits &= number(&mut adapter.end) && adapter.lid.is_some();
    }
    if !fits {
        refuse!("forwarding tables hold at most 255 ports of a switch, and 65,535 NICs");
    }
    Ok(graph)
}

/// Finds switches or hosts by their names.
struct Positions<'a>(&'static str, BTreeMap<&'a str, usize>);

impl<'a> Positions<'a> {
    fn new(kind: &'static str, names: impl Iterator<Item = &'a str>) -> Self {
        Self(kind, names.zip(0..).collect())
    }

    fn of(&self, name: &str) -> Result<usize> {
        self.1.get(name).copied().ok_or_else(|| {
            let nearest = UnknownName::nearest(name, self.1.keys().copied());
            let hint = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
            Error::Invalid(format!("the machine has no {} `{name}`{hint}", self.0))
        })
    }
}

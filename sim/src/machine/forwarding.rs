//! A subnet manager's tables, checked and turned into ports of the port graph.

use ahash::AHashMap;
use petgraph::algo::{astar, tarjan_scc};
use petgraph::graphmap::DiGraphMap;

use super::{Machine, Names};
use crate::ids::Address;
use crate::topology::Imported;
use crate::{Adapter, ForwardingTable, ForwardingTables, NodeId, RouterId, SetupError};

/// A router, and one of its output ports.
type Channel = (RouterId, u32);

pub(crate) struct Forwarding {
    /// By router, and by the destination's number.
    ports: Vec<u16>,
    nics: usize,
    /// The most links between routers on a route.
    pub(crate) longest: u32,
}

impl Forwarding {
    /// Follows the tables from every working node to every other.
    pub(crate) fn new(machine: &Machine) -> Result<Self, SetupError> {
        let Some((imported, tables)) =
            machine.topology.imported().zip(machine.settings.tables.as_ref())
        else {
            return Err(SetupError::Mismatch(
                "routing `table` needs a machine from `ibnetdiscover`, and its forwarding tables in topology.tables".into(),
            ));
        };
        let (routers, nics) = (machine.routers().len(), imported.nics.len());
        let checker = Checker::new(machine, imported, tables);
        let mut forwarding = Self { ports: vec![0; routers * nics], nics, longest: 0 };
        let mut waits = DiGraphMap::<Channel, ()>::new();
        let adapters = imported.graph.adapters.iter().zip(&imported.nics);
        let working = adapters.filter(|(it, _)| machine.is_working(NodeId(it.host as u32)));
        let mut sources: Vec<_> = working.clone().map(|(_, nic)| nic.router()).collect();
        sources.sort_unstable();
        sources.dedup();
        let components = machine.graph.components();
        for (adapter, &nic) in working {
            let number = machine.nodes.number(nic) as usize;
            checker.check_last_hop(adapter, nic)?;
            // By router, its output and the links from there on, once they are known.
            let mut known = vec![None; routers];
            known[nic.router().index()] = Some((None, 0));
            let is_joined =
                |it: &&RouterId| components[it.index()] == components[nic.router().index()];
            for &source in sources.iter().filter(is_joined) {
                let (mut route, mut here) = (Vec::<Channel>::new(), source);
                let (mut next, mut links) = loop {
                    if let Some(known) = known[here.index()] {
                        break known;
                    }
                    if route.iter().any(|&(router, _)| router == here) {
                        return Err(checker.refuse(here, adapter, "sends packets round in a loop"));
                    }
                    let (port, far) = checker.next_hop(here, adapter)?;
                    route.push((here, port));
                    here = far;
                };
                for &channel @ (router, port) in route.iter().rev() {
                    if let Some(next) = next.replace(channel) {
                        waits.add_edge(channel, next, ());
                    }
                    links += 1;
                    known[router.index()] = Some((next, links));
                    forwarding.ports[router.index() * nics + number] = port as u16;
                }
                forwarding.longest = forwarding.longest.max(links);
            }
        }
        checker.check_cycles(&waits)?;
        Ok(forwarding)
    }

    #[inline(always)]
    pub(crate) fn port(&self, router: RouterId, nic_number: u32) -> u32 {
        self.ports[router.index() * self.nics + nic_number as usize].into()
    }

    pub(crate) fn bytes(&self) -> u64 {
        size_of_val(&*self.ports) as u64
    }
}

/// Reads the tables in the file's own terms, and says where they fail.
struct Checker<'a> {
    machine: &'a Machine,
    names: Names<'a>,
    /// By router.
    tables: Vec<Option<&'a ForwardingTable>>,
    /// By router and the tables' number of a port, ours.
    ports: AHashMap<(RouterId, u8), u32>,
}

impl<'a> Checker<'a> {
    fn new(machine: &'a Machine, imported: &Imported, tables: &'a ForwardingTables) -> Self {
        let table = |&switch: &usize| tables.tables.get(&imported.graph.switches[switch].guid?);
        let ports =
            imported.ports().filter_map(|(end, router, port)| Some(((router, end.port?), port)));
        Self {
            machine,
            names: machine.names(),
            tables: imported.switches.iter().map(table).collect(),
            ports: ports.collect(),
        }
    }

    fn refuse(&self, router: RouterId, to: &Adapter, flaw: &str) -> SetupError {
        let place = self.tables[router.index()].map_or("topology.tables", |table| &table.place);
        let (switch, host) =
            (self.names.of_router(router), self.names.of_node(NodeId(to.host as u32)));
        let lid =
            to.lid.map_or_else(|| "no LID".to_owned(), |lid| format!("LID {lid}, {lid:#06x}"));
        SetupError::Mismatch(format!(
            "{place}: on the way to {host} ({lid}), switch {switch} {flaw}"
        ))
    }

    /// The port by the table's number, and by ours.
    fn output(&self, router: RouterId, to: &Adapter) -> Result<(u8, u32), SetupError> {
        let refuse = |flaw: &str| self.refuse(router, to, flaw);
        let table = self.tables[router.index()].ok_or_else(|| refuse("has no table"))?;
        let entry = to.lid.and_then(|lid| table.port(lid));
        let number = entry.ok_or_else(|| refuse("has no entry"))?;
        let port = self.ports.get(&(router, number));
        Ok((
            number,
            *port.ok_or_else(|| refuse(&format!("uses port {number}, which has no cable")))?,
        ))
    }

    fn next_hop(&self, router: RouterId, to: &Adapter) -> Result<(u32, RouterId), SetupError> {
        let (number, port) = self.output(router, to)?;
        let flaw = match self.machine.graph.link(router, port).map(|link| link.far) {
            Some(Some(far)) => return Ok((port, far.router)),
            Some(None) => "leads to another adapter",
            None => "has failed; routing `adaptive` goes around it",
        };
        Err(self.refuse(router, to, &format!("uses port {number}, which {flaw}")))
    }

    fn check_last_hop(&self, to: &Adapter, nic: Address) -> Result<(), SetupError> {
        match self.output(nic.router(), to)? {
            (_, port) if port == nic.port() => Ok(()),
            (number, _) => {
                let flaw = format!("uses port {number}, and not the adapter's own");
                Err(self.refuse(nic.router(), to, &flaw))
            }
        }
    }

    fn check_cycles(&self, waits: &DiGraphMap<Channel, ()>) -> Result<(), SetupError> {
        let Some(tangle) = tarjan_scc(waits).into_iter().find(|it| it.len() > 1) else {
            return Ok(());
        };
        let closes = |channel| waits.contains_edge(channel, tangle[0]);
        let cycle = astar(waits, tangle[0], closes, |_| 1, |_| 0).map_or(tangle.clone(), |it| it.1);
        let describe = |&(router, port): &Channel| {
            let own = self.ports.iter().find(|&(key, &own)| key.0 == router && own == port);
            format!("{} port {}", self.names.of_router(router), own.map_or(0, |(key, _)| key.1))
        };
        let place = self.tables[cycle[0].0.index()].map_or("", |table| &table.place);
        Err(SetupError::Mismatch(format!(
            "{place}: the routes can deadlock on one virtual lane, since these outputs wait for each other \
             in a cycle: {}; routing `shortest` or `up-down` cannot",
            cycle.iter().map(describe).collect::<Vec<_>>().join(" -> ")
        )))
    }
}

//! The devices of an InfiniBand subnet, and how they become switches and hosts.

use std::collections::{BTreeMap, HashMap};

use tracewind_sim::{Adapter, Cable, Graph, LinkSpec, Switch, SwitchPort};
use tracewind_workload::Bandwidth;

use super::{Tally, Text, excerpt, natural_order};
use crate::error::Result;

/// The first words, in lower case, of descriptions that nobody has set.
const NO_HOSTS: [&str; 8] =
    ["localhost", "ubuntu", "(none)", "mellanox", "nvidia", "qlogic", "intel", "unknown"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Switch,
    Adapter,
    /// One between subnets.
    Router,
}

/// A cable, as one of its ends tells it.
pub(super) struct Plug<'a> {
    pub(super) peer: &'a str,
    pub(super) peer_port: u8,
    pub(super) rate: Option<Bandwidth>,
    /// That of the near port.
    pub(super) lid: Option<u16>,
    pub(super) line: usize,
}

struct Device<'a> {
    kind: Kind,
    /// The file's own key, which has its GUID.
    name: &'a str,
    guid: Option<u64>,
    description: &'a str,
    /// So many others have its description that it is that of a system's image, and names no host.
    is_clone: bool,
    line: usize,
    plugs: BTreeMap<u8, Plug<'a>>,
}

impl<'a> Device<'a> {
    /// A switch's reduction engine looks like an adapter.
    fn is_aggregation_node(&self) -> bool {
        self.description.contains("Aggregation Node")
    }

    /// The first word of an adapter's description, unless that is the factory's.
    fn host(&self) -> Option<&'a str> {
        let word = self.description.split_whitespace().next()?;
        let stem = word.split('.').next().unwrap_or(word).to_lowercase();
        let is_model = self.description.contains("Mellanox Technologies")
            || ["hca-", "mlx4_", "mlx5_", "hfi1_"].iter().any(|it| stem.starts_with(it));
        (!is_model && !self.is_clone && !NO_HOSTS.contains(&&*stem)).then_some(word)
    }
}

pub(super) struct Devices<'a> {
    text: Text<'a>,
    all: Vec<Device<'a>>,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> Devices<'a> {
    pub(super) fn new(text: Text<'a>) -> Self {
        Self { text, all: Vec::new(), by_name: HashMap::new() }
    }

    pub(super) fn line_of(&self, name: &str) -> Option<usize> {
        Some(self.all[*self.by_name.get(name)?].line)
    }

    /// The position of the device of this name, which is added if it is new.
    pub(super) fn add(
        &mut self,
        kind: Kind,
        name: &'a str,
        guid: Option<u64>,
        description: &'a str,
        line: usize,
    ) -> usize {
        *self.by_name.entry(name).or_insert_with(|| {
            let (description, plugs) = (description.trim(), BTreeMap::new());
            self.all.push(Device { kind, name, guid, description, is_clone: false, line, plugs });
            self.all.len() - 1
        })
    }

    pub(super) fn plug(&mut self, device: usize, port: u8, plug: Plug<'a>) -> Result<()> {
        let (line, device) = (plug.line, &mut self.all[device]);
        let Some(earlier) = device.plugs.insert(port, plug) else { return Ok(()) };
        let (name, first) = (excerpt(device.name), earlier.line);
        Err(self.text.refuse(line, format!("port {port} of `{name}` is on line {first} too")))
    }

    /// The device at the far end, which must tell of the same cable.
    fn peer(&self, device: &Device, port: u8, plug: &Plug) -> Result<usize> {
        let refuse = |flaw: &str| {
            let (far_port, peer) = (plug.peer_port, excerpt(plug.peer));
            let cause = format!("this cable leads to port {far_port} of `{peer}`, {flaw}");
            Err(self.text.refuse(plug.line, cause))
        };
        let Some(&peer) = self.by_name.get(plug.peer) else {
            return refuse("which the file does not describe; is it cut off?");
        };
        match self.all[peer].plugs.get(&plug.peer_port) {
            Some(back) if (back.peer, back.peer_port) == (device.name, port) => Ok(peer),
            Some(back) => refuse(&format!("which by line {} leads elsewhere", back.line)),
            None => refuse("for which the file has no cable; is it cut off?"),
        }
    }

    fn uses_of_descriptions(&self, kind: Kind) -> HashMap<&'a str, usize> {
        let mut uses = HashMap::new();
        for device in self.all.iter().filter(|device| device.kind == kind) {
            *uses.entry(device.description).or_insert(0) += 1;
        }
        uses
    }

    /// The switches in the order of their names, and by device its position among them.
    fn switches(&self) -> (Vec<Switch>, Vec<Option<usize>>) {
        let own = || self.all.iter().enumerate().filter(|(_, it)| it.kind == Kind::Switch);
        let uses = self.uses_of_descriptions(Kind::Switch);
        let name = |device: &Device| match device.description {
            "" => device.name.to_owned(),
            unique if uses[unique] == 1 => unique.to_owned(),
            shared => format!("{shared} {}", device.name),
        };
        let mut named: Vec<_> = own().map(|(position, device)| (name(device), position)).collect();
        named.sort_by(|a, b| natural_order(&a.0, &b.0));
        let mut positions = vec![None; self.all.len()];
        named.iter().enumerate().for_each(|(switch, it)| positions[it.1] = Some(switch));
        let switch = |(name, device): (_, usize)| Switch { name, guid: self.all[device].guid };
        (named.into_iter().map(switch).collect(), positions)
    }

    pub(super) fn into_graph(mut self) -> Result<Graph> {
        // In the form with a line for each port, the two ports of an adapter are two devices.
        let uses = self.uses_of_descriptions(Kind::Adapter);
        for device in &mut self.all {
            device.is_clone = uses.get(device.description).is_some_and(|&uses| uses > 2);
        }
        let (switches, positions) = self.switches();
        let mut graph = Graph { switches, ..Graph::default() };
        let [mut engines, mut unused, mut nameless] = std::array::from_fn(|_| Tally::default());
        let mut adapters = Vec::new();
        for (position, device) in self.all.iter().enumerate() {
            for (&port, plug) in &device.plugs {
                let peer = self.peer(device, port, plug)?;
                let spec = LinkSpec { bandwidth: plug.rate, latency: None };
                let end = |switch, port| SwitchPort { switch, port: Some(port) };
                let line = || format!("line {}", plug.line);
                match (positions[position], positions[peer]) {
                    (Some(near), Some(far)) if near < far => {
                        let ends = [end(near, port), end(far, plug.peer_port)];
                        graph.cables.push(Cable { ends, spec, is_global: false });
                    }
                    (None, Some(_)) if device.is_aggregation_node() => engines.add(line),
                    (None, Some(far)) if device.kind == Kind::Adapter => {
                        let (end, lid) = (end(far, plug.peer_port), plug.lid);
                        adapters.push((device, Adapter { host: 0, end, spec, lid }));
                    }
                    // The other end deals with it.
                    (Some(near), far) if far != Some(near) => {}
                    _ => unused.add(line),
                }
            }
        }
        graph.cables.sort_by_key(|cable| cable.ends);
        // Hosts come by name, and those without one last, by where they are plugged in.
        adapters.sort_by(|(a, first), (b, second)| match (a.host(), b.host()) {
            (Some(one), Some(other)) => natural_order(one, other)
                .then_with(|| natural_order(a.description, b.description))
                .then(first.end.cmp(&second.end)),
            (one, other) => (one.is_none(), first.end).cmp(&(other.is_none(), second.end)),
        });
        let mut hosts = HashMap::new();
        for (device, adapter) in adapters {
            let name = device.host().unwrap_or(device.name);
            let host = *hosts.entry(name).or_insert_with(|| {
                if device.host().is_none() {
                    nameless.add(|| format!("`{}`", excerpt(name)));
                }
                graph.hosts.push(name.to_owned());
                graph.hosts.len() - 1
            });
            graph.adapters.push(Adapter { host, ..adapter });
        }
        if graph.hosts.is_empty() {
            let line = self.all.first().map_or(1, |device| device.line);
            return Err(self.text.refuse(line, "the fabric has no adapter that is on a switch"));
        }
        let notes = [
            nameless.note("adapters without a host's name are each a node"),
            engines.note("the switches' aggregation nodes are no hosts, and were left out"),
            unused.note("cables to other subnets, between adapters or in a loop were left out"),
        ];
        graph.notes.extend(notes.into_iter().flatten());
        Ok(graph)
    }
}

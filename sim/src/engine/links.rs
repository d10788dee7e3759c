//! The links' records, gathered from the shards at the end of a run.

use tracewind_workload::{Bytes, Time};

use super::{Engine, Hosts};
use crate::ids::Address;
use crate::network::{Outputs, PortId, Series};
use crate::node::Source;
use crate::{LinkClass, LinkEnd, LinkRecord, Load, LoadSeries, NodeId};

impl<'a, H: Hosts<'a>> Engine<'a, H> {
    /// Every link, the NICs' first, and the load over the time up to `end`.
    ///
    /// Background jobs and acknowledgements can keep a link at work past `end`. That time is left out.
    pub(crate) fn links(&mut self, end: Time) -> (Vec<LinkRecord>, LoadSeries) {
        let mut reach = end;
        self.for_each_outputs(|outputs| {
            outputs.stop(end);
            reach = outputs.series.as_ref().map_or(reach, |series| series.reach().max(reach));
        });
        self.for_each_outputs(|outputs| {
            outputs.series.iter_mut().for_each(|series| series.cover(reach))
        });

        let (machine, mut links, mut load) =
            (&self.plan.machine, Vec::new(), LoadSeries::default());
        let interval =
            self.shards[0].switches.crossbars.outputs.series.as_deref().map(Series::interval);
        load.interval = interval.unwrap_or_default();
        let intervals = interval.map_or(0, |interval| end.0.div_ceil(interval.0) as usize);
        let mut classes = vec![(0, vec![Load::default(); intervals]); LinkClass::ALL.len()];
        let mut add = |class: LinkClass, links: u64, row: &[Load]| {
            classes[class as usize].0 += links;
            classes[class as usize].1.iter_mut().zip(row).for_each(|(sum, &load)| *sum += load);
        };
        let clipped = |links: u64, row: &[Load]| -> Vec<Load> {
            let spans = (0..intervals as u64)
                .map(|index| (end - load.interval * index).min(load.interval) * links);
            row.iter().zip(spans).map(|(&load, span)| load.within(span)).collect()
        };

        let mut per_link = Vec::new();
        let mut record = |outputs: &Outputs, id: PortId, from, port, to, slow| {
            let (state, wire) = (&outputs.ports[id.index()], outputs.wire(id));
            let busy = wire.pace.time_for(state.bytes) - (state.busy_until - end);
            let Load { busy, stalled } = Load { busy, stalled: outputs.stalled(id) }.within(end);
            links.push(LinkRecord {
                from,
                port,
                to,
                class: wire.class,
                slow,
                bytes: Bytes(state.bytes),
                busy,
                stalled,
            });
            let row = outputs
                .series
                .as_ref()
                .filter(|_| machine.settings.link_series)
                .map(|series| series.row(id.index()));
            add(wire.class, 1, row.unwrap_or_default());
            per_link.extend(row.map(|row| clipped(1, row)));
        };
        for (node, nic) in (0..machine.nodes())
            .flat_map(|node| (0..machine.settings.nics).map(move |nic| (NodeId(node), nic)))
        {
            let router = machine.address(node, nic).router();
            let (shard, node_in_shard) = self.layout.node_home(machine, node);
            let nics = self.shards[usize::from(shard)].hosts.nics();
            let id = nics.port(Source { node: node_in_shard, nic });
            record(&nics.outputs, id, LinkEnd::Node(node), nic, LinkEnd::Router(router), false);
        }
        for router in machine.routers() {
            let (shard, unit) = self.layout.home(router);
            let outputs = &self.shards[usize::from(shard)].switches.crossbars.outputs;
            for port in 0..machine.wiring().ports(router) {
                let Some(link) = machine.link(router, port) else { continue };
                let nic = || LinkEnd::Node(machine.owner(Address::new(router, port)).0);
                let to = link.far.map_or_else(nic, |far| LinkEnd::Router(far.router));
                record(
                    outputs,
                    outputs.port_id(unit, port),
                    LinkEnd::Router(router),
                    port,
                    to,
                    link.slow,
                );
            }
        }

        for shard in self.shards.iter().filter(|_| !machine.settings.link_series) {
            for (outputs, classes) in [
                (&shard.hosts.nics().outputs, &[LinkClass::Node][..]),
                (&shard.switches.crossbars.outputs, LinkClass::ALL),
            ] {
                for (series, &class) in outputs.series.iter().cycle().zip(classes) {
                    add(class, 0, series.row(class as usize));
                }
            }
        }
        let present = LinkClass::ALL
            .iter()
            .zip(classes)
            .filter(|(_, (links, _))| *links > 0 && interval.is_some());
        load.classes =
            present.map(|(&class, (links, row))| (class, clipped(links, &row))).collect();
        load.links = per_link;
        (links, load)
    }

    fn for_each_outputs(&mut self, mut visit: impl FnMut(&mut Outputs)) {
        for shard in &mut self.shards {
            visit(&mut shard.switches.crossbars.outputs);
            visit(&mut shard.hosts.nics_mut().outputs);
        }
    }
}

impl Load {
    fn within(self, span: Time) -> Self {
        let busy = self.busy.min(span);
        Self { busy, stalled: self.stalled.min(span - busy) }
    }
}

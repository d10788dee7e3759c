//! The links' records, gathered from the shards at the end of a run.

use tracewind_workload::{Bytes, Time};

use super::series::Series;
use super::{Layout, Outputs, PortId};
use crate::ids::Address;
use crate::{LinkClass, LinkEnd, LinkRecord, Load, LoadSeries, Machine};

/// One direction of a link, and the port that sends on it.
struct Sender<'a> {
    outputs: &'a Outputs,
    id: PortId,
    from: LinkEnd,
    port: u32,
    to: LinkEnd,
    slow: bool,
}

/// Every link, the NICs' first, and the load over the time up to `end`.
///
/// A link that is at work past `end` is taken to have been so without a break, and that time is left out. If the run
/// `has_late_answers`, they come after a break, and are too short to matter.
pub(crate) fn link_records(
    machine: &Machine,
    layout: &Layout,
    mut shards: Vec<&mut Outputs>,
    end: Time,
    has_late_answers: bool,
) -> (Vec<LinkRecord>, LoadSeries) {
    shards.iter_mut().for_each(|outputs| outputs.stop(end));
    let reach = shards
        .iter()
        .flat_map(|outputs| &outputs.series)
        .map(|series| series.reach())
        .fold(end, Time::max);
    shards
        .iter_mut()
        .flat_map(|outputs| &mut outputs.series)
        .for_each(|series| series.cover(reach));

    let interval = shards[0].series.as_deref().map(Series::interval);
    let intervals = interval.map_or(0, |interval| end.0.div_ceil(interval.0));
    let mut load = LoadSeries { interval: interval.unwrap_or_default(), ..LoadSeries::default() };
    let clipped = |links: u64, row: &[Load], outside: Time| -> Vec<Load> {
        let mut row = row[..row.len().min(intervals as usize)].to_vec();
        row.last_mut().into_iter().for_each(|last| last.busy = last.busy - outside);
        let spans =
            (0..intervals).map(|index| (end - load.interval * index).min(load.interval) * links);
        row.iter().zip(spans).map(|(&load, span)| load.within(span)).collect()
    };
    let mut classes = vec![(0, vec![Load::default(); intervals as usize]); LinkClass::ALL.len()];
    let mut add = |class: LinkClass, links: u64, row: &[Load]| {
        classes[class as usize].0 += links;
        classes[class as usize].1.iter_mut().zip(row).for_each(|(sum, &load)| *sum += load);
    };

    // By class, the time of the last interval that lies past the end.
    let mut excess = [Time::ZERO; LinkClass::ALL.len()];
    let mut records = Vec::with_capacity(shards.iter().map(|outputs| outputs.ports.len()).sum());
    for Sender { outputs, id, from, port, to, slow } in senders(machine, layout, &shards) {
        let state = &outputs.ports[id.index()];
        let beyond = if has_late_answers { Time::ZERO } else { state.busy_until - end };
        let outside = beyond.min(load.interval * intervals - end);
        excess[state.class as usize] += outside;
        let busy = state.pace.time_for(state.bytes) - beyond;
        let Load { busy, stalled } =
            Load { busy, stalled: outputs.cold[id.index()].stalled }.within(end);
        records.push(LinkRecord {
            from,
            port,
            to,
            class: state.class,
            slow,
            bytes: Bytes(state.bytes),
            busy,
            stalled,
        });
        let series = outputs.series.as_ref().filter(|_| machine.settings.link_series);
        let row = series.map(|series| series.row(id.index()));
        add(state.class, 1, row.unwrap_or_default());
        load.links.extend(row.map(|row| clipped(1, row, outside)));
    }
    for series in
        shards.iter().flat_map(|outputs| &outputs.series).filter(|_| !machine.settings.link_series)
    {
        LinkClass::ALL.iter().for_each(|&class| add(class, 0, series.row(class as usize)));
    }
    let present = LinkClass::ALL
        .iter()
        .zip(classes)
        .filter(|(_, (links, _))| *links > 0 && interval.is_some());
    load.classes = present
        .map(|(&class, (links, row))| (class, clipped(links, &row, excess[class as usize])))
        .collect();
    (records, load)
}

fn senders<'a>(
    machine: &'a Machine,
    layout: &'a Layout,
    shards: &'a [&mut Outputs],
) -> impl Iterator<Item = Sender<'a>> {
    let nics = machine.nodes.all().flat_map(move |node| {
        machine.nodes.nics_of(node).iter().zip(0..).map(move |(&nic, port)| Sender {
            outputs: shards[layout.shard(nic.router()).index()],
            id: layout.nic_port(nic),
            from: LinkEnd::Node(node),
            port,
            to: LinkEnd::Router(nic.router()),
            slow: false,
        })
    });
    let routers = machine.routers().flat_map(move |router| {
        (0..machine.graph.ports(router)).filter_map(move |port| {
            let link = machine.graph.link(router, port)?;
            let nic = || LinkEnd::Node(machine.nodes.owner(Address::new(router, port)).0);
            Some(Sender {
                outputs: shards[layout.shard(router).index()],
                id: layout.port(router, port),
                from: LinkEnd::Router(router),
                port,
                to: link.far.map_or_else(nic, |far| LinkEnd::Router(far.router)),
                slow: link.kind.slow,
            })
        })
    });
    nics.chain(routers)
}

impl Load {
    fn within(self, span: Time) -> Self {
        let busy = self.busy.min(span);
        Self { busy, stalled: self.stalled.min(span - busy) }
    }
}

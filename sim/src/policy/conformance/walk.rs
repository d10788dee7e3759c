//! Follows a routing from NIC to NIC under random congestion, and finds which channels wait for which.

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

use crate::ids::Address;
use crate::network::{Layout, NetworkConfig, Route, Switches};
use crate::random::{Purpose, Stream};
use crate::{LinkClass, NodeId, RouterId, routing};

/// How often each pair of NICs is routed, while that makes no more walks than the second number. Beyond it pairs are drawn.
const REPEATS: usize = 12;
const MOST_WALKS: usize = 200_000;

/// A router, its output port, and a class.
type Channel = (RouterId, u32, u8);

/// Tells of a wrong move with the path that led to it, or of a cycle of channels.
pub(crate) fn walk(config: &NetworkConfig, nodes: &[NodeId]) -> Result<(), String> {
    let machine = &config.machine;
    let (mut routing, names) = (routing::build(machine), machine.names());
    let mut switches = Switches::new(config, &Layout::new(machine, 1), Default::default());
    let describe = |channels: &[Channel]| {
        let describe = |&(router, port, class): &Channel| {
            format!("router {} port {port} channel {class}", names.of_router(router))
        };
        channels.iter().map(describe).collect::<Vec<_>>().join(" -> ")
    };
    let (mut waits, mut path) = (DiGraphMap::<Channel, ()>::new(), Vec::new());
    let nics: Vec<Address> =
        nodes.iter().flat_map(|&it| machine.nodes.nics_of(it)).copied().collect();
    let (count, mut random) = (nics.len(), Stream::new(0, Purpose::Placement, 0));
    let all = count.saturating_mul(count).saturating_mul(REPEATS);
    for walk in 0..all.min(MOST_WALKS) {
        let [from, to] = [walk / count % count, walk % count].map(|it| {
            nics[if all > MOST_WALKS { random.below(count as u32) as usize } else { it }]
        });
        let (mut router, mut route) = (from.router(), Route::new(from, to));
        path.clear();
        while router != to.router() {
            let hops = u32::from(route.hops);
            let view = &mut switches.congested_view(router, machine.wiring().ports(router));
            let step = routing.route(view, &mut route);
            let link = machine.graph.link(router, step.port);
            let ends = link.and_then(|link| Some((link.far?.router, link.kind.class)));
            let next = match (routing.wrong_move(), ends) {
                (Some(wrong), _) => Err(&*wrong.cause),
                _ if hops >= routing.hop_bound() => Err("a packet passed the hop bound"),
                (_, None) => Err("a packet took a port that leads to no router"),
                (_, Some((_, class))) if u32::from(step.class) >= routing.channels().on(class) => {
                    Err("a packet took a channel that is not declared")
                }
                (_, Some(ends)) => Ok(ends),
            };
            let (next, class) = next.map_err(|flaw| match describe(&path) {
                path if path.is_empty() => format!("{flaw}; that was its first hop"),
                path => format!("{flaw}; it had come by {path}"),
            })?;
            let channel = (router, step.port, step.class);
            if let Some(&held) = path.last().filter(|_| routing.is_escape(&route)) {
                waits.add_edge(held, channel, ());
            }
            path.push(channel);
            router = next;
            route.hops += 1;
            route.globals += u8::from(class == LinkClass::Global);
        }
    }
    let Some(tangle) = kosaraju_scc(&waits).into_iter().find(|it| it.len() > 1) else {
        return Ok(());
    };
    let closes = |channel| waits.contains_edge(channel, tangle[0]);
    let cycle = astar(&waits, tangle[0], closes, |_| 1, |_| 0).map_or(tangle.clone(), |it| it.1);
    Err(format!(
        "routing `{}` can deadlock, since these channels wait for each other in a cycle: {}",
        machine.settings.routing.as_deref().unwrap_or_default(),
        describe(&cycle)
    ))
}

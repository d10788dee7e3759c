//! The best paths between routers, worked out from the port graph, for routings that have no formula.
//!
//! The routers have an order, in which each link leads *up* or *down*. A packet's *stage* counts how often it has
//! changed between the two, from 0 for up. Stages 2n and 2n + 1 take virtual channel n. On one channel no packet goes
//! up after it has gone down, so none can wait in a cycle.

mod cache;
mod order;
mod port_set;
mod search;
mod slow;

use std::sync::Arc;

use strength_reduce::StrengthReducedU32;

pub(crate) use cache::PathCache;
use order::Order;
pub(crate) use port_set::PortSet;
use search::{LANES, Search};

use super::PortGraph;
use super::graph::LinkKind;
use crate::{LinkClass, RouterId, SetupError};

/// A global link costs more than the local hops of a whole route, so that a route takes as few as it can.
pub(crate) const GLOBAL_COST: u8 = 5;
/// Up to so many links, a path can have a virtual channel for each hop, whatever its stages.
pub(crate) const SHORT_PATH: u32 = 6;
/// A link that is no slower than this is left to the routers' own sensing.
const TOLERATED_SLOWDOWN: f64 = 2.0;
/// The most words of the tables: 4 GiB.
const MAX_WORDS: usize = 1 << 30;
const UNREACHABLE: u16 = u16::MAX;

/// Which paths are best.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metric {
    /// The fewest links.
    Hops,
    /// The fewest links of a path that never goes up after it has gone down.
    UpDown,
    /// The fewest global links, and then the fewest links.
    Minimal,
    /// The same, but a slow link counts as several if it can be spared.
    Quickest,
}

/// The paths that are wanted.
pub(crate) struct Request {
    pub(crate) graph: Arc<PortGraph>,
    /// So many routers, the first, have nodes.
    pub(crate) leaves: u32,
    pub(crate) destinations: Vec<RouterId>,
    pub(crate) metric: Metric,
    /// Whether [`Paths::remainder`] will be called.
    pub(crate) keep_remainders: bool,
}

impl Request {
    /// Paths depend on no latency, and on a rate only as far as it is unusual.
    fn has_same_paths(&self, other: &Self) -> bool {
        (self.leaves, &self.destinations, self.metric, self.keep_remainders)
            == (other.leaves, &other.destinations, other.metric, other.keep_remainders)
            && self
                .graph
                .is_like(&other.graph, |graph, kind| counted_slowdown(graph, kind, self.metric))
    }
}

/// A link from one router to another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edge {
    pub(crate) next: RouterId,
    /// It is 0 where the port has no link.
    pub(crate) cost: u8,
    /// How many times as long as on most links of its class a packet takes, if that counts.
    pub(crate) slowdown: u8,
    pub(crate) is_down: bool,
    pub(crate) is_global: bool,
}

impl Edge {
    /// Its cost at the usual rate, where slow links count.
    #[inline]
    pub(crate) fn usual_cost(self) -> u8 {
        if self.is_global { GLOBAL_COST } else { 1 }
    }

    /// The stage of a packet once it has taken this link.
    #[inline(always)]
    pub(crate) fn stage_after(self, stage: u8) -> u8 {
        stage + ((stage & 1) ^ u8::from(self.is_down))
    }
}

/// What the best paths from a router to a destination have in common.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remainder {
    pub(crate) cost: u16,
    /// The most links that they have.
    pub(crate) hops: u8,
    /// The most stages that they add, for a packet that is going up and for one that is going down.
    stages: [u8; 2],
}

impl Remainder {
    #[inline]
    pub(crate) fn is_reachable(self) -> bool {
        self.cost != UNREACHABLE
    }

    /// The latest stage in which a packet that is now in this one arrives.
    #[inline]
    pub(crate) fn last_stage(self, stage: u32) -> u32 {
        stage + u32::from(self.stages[stage as usize & 1])
    }
}

/// Where a router's part of the tables is.
#[derive(Clone, Copy)]
struct Row {
    first_edge: u32,
    /// The ports after those of its NICs.
    first_port: u32,
    links: u32,
    first_word: u32,
    /// What a NIC's number is divided by, so that each level of a tree goes by another digit of it.
    digit: StrengthReducedU32,
}

impl Row {
    /// Those of one set of ports.
    #[inline(always)]
    fn words(&self) -> usize {
        self.links.div_ceil(u32::BITS) as usize
    }
}

pub(crate) struct Paths {
    rows: Vec<Row>,
    edges: Vec<Edge>,
    /// The routers to which paths are known, and by router its position among them.
    pub(crate) destinations: Vec<RouterId>,
    columns: Vec<u32>,
    /// By router and destination, a bit for each port that begins a best path. Under [`Metric::UpDown`] there is a
    /// second set after each, for packets that have gone down.
    sets: Vec<u32>,
    sets_per_pair: usize,
    /// By router and destination, if they were asked for.
    remainders: Vec<Remainder>,
    /// The most links of any best path, and the last stage of any between two destinations.
    pub(crate) longest: u32,
    pub(crate) last_stage: u32,
    /// Every link joins two levels, and no best path between destinations goes up after it has gone down.
    pub(crate) is_tree: bool,
    pub(crate) has_global_links: bool,
    pub(crate) has_slow_links: bool,
    /// The ordered pairs of destinations that have a path.
    joined: u64,
}

impl Paths {
    fn new(request: &Request) -> Result<Self, SetupError> {
        let &Request { ref graph, leaves, ref destinations, metric, .. } = request;
        let build = |order| Self::in_order(request, &order);
        if metric != Metric::UpDown {
            return build(Order::from_leaves(graph, leaves));
        }
        // A tree's own top switches make the best roots, but with several roots some pairs may have no path.
        if (leaves as usize) < graph.routers().len() {
            let paths = build(Order::from_leaves(graph, leaves))?;
            let components = graph.components();
            let mut own: Vec<_> = destinations.iter().map(|it| components[it.index()]).collect();
            own.sort_unstable();
            let pairs = own.chunk_by(|a, b| a == b).map(|same| (same.len() as u64).pow(2));
            if paths.joined == pairs.sum::<u64>() {
                return Ok(paths);
            }
        }
        build(Order::from_root(graph, leaves))
    }

    fn in_order(request: &Request, order: &Order) -> Result<Self, SetupError> {
        let &Request { ref graph, ref destinations, metric, keep_remainders, .. } = request;
        let sets_per_pair = if metric == Metric::UpDown { 2 } else { 1 };
        let (mut rows, mut edges, mut words) = (Vec::new(), Vec::new(), 0);
        let digits = order.digits(graph);
        for router in graph.routers() {
            let ports = 0..graph.ports(router);
            let leads_to_nic =
                |&port: &u32| graph.link(router, port).is_some_and(|it| it.far.is_none());
            let first_port = ports.clone().take_while(leads_to_nic).count() as u32;
            let row = Row {
                first_edge: edges.len() as u32,
                first_port,
                links: ports.end - first_port,
                first_word: words as u32,
                digit: StrengthReducedU32::new(digits[router.index()]),
            };
            edges.extend(
                (first_port..ports.end)
                    .map(|port| edge(graph, order, metric, router, port).unwrap_or_default()),
            );
            words += row.words() * sets_per_pair * destinations.len();
            rows.push(row);
        }
        let is_layered = order.is_layered(graph);
        slow::keep_needed(&rows, &mut edges, is_layered);
        let pairs = if keep_remainders { rows.len() * destinations.len() } else { 0 };
        let refusal = |memory| {
            SetupError::Machine(format!(
                "the routes from {} routers to {} would take {memory}; use a smaller machine or fewer nodes",
                rows.len(),
                destinations.len()
            ))
        };
        if words + pairs > MAX_WORDS {
            return Err(refusal("more than 4 GiB, which is the limit"));
        }
        let (mut sets, mut remainders) = (Vec::new(), Vec::new());
        if sets.try_reserve_exact(words).and(remainders.try_reserve_exact(pairs)).is_err() {
            return Err(refusal("more memory than there is"));
        }
        sets.resize(words, 0);
        remainders.resize(pairs, Remainder::default());
        let mut columns = vec![0; rows.len()];
        (0..).zip(destinations).for_each(|(column, router)| columns[router.index()] = column);
        let mut paths = Self {
            destinations: destinations.to_vec(),
            columns,
            sets,
            sets_per_pair,
            remainders,
            longest: 0,
            last_stage: 0,
            is_tree: false,
            has_global_links: graph.extremes(LinkClass::Global).is_some(),
            has_slow_links: edges.iter().any(|edge| edge.slowdown > 1),
            joined: 0,
            rows,
            edges,
        };
        paths.fill(is_layered)?;
        paths.is_tree = paths.last_stage <= 1 && is_layered;
        Ok(paths)
    }

    /// Whether the best paths are those with the fewest links.
    pub(crate) fn are_shortest(&self) -> bool {
        self.sets_per_pair == 1 && self.edges.iter().all(|edge| edge.cost <= 1)
    }

    fn fill(&mut self, may_be_tree: bool) -> Result<(), SetupError> {
        let (count, per_pair) = (self.destinations.len(), self.sets_per_pair);
        let own_edges = |row: &Row| &self.edges[row.first_edge as usize..][..row.links as usize];
        let mut search = Search::new(self.rows.iter().map(own_edges), per_pair == 2);
        for (block, first) in self.destinations.chunks(LANES).zip((0..).step_by(LANES)) {
            search.run(block, may_be_tree)?;
            for (row, router) in self.rows.iter().zip(0..) {
                let words = row.words();
                let sets = &mut self.sets[row.first_word as usize + first * per_pair * words..];
                for set in 0..per_pair {
                    search.best_ports(router * per_pair + set, |word, lanes| {
                        for (lane, &bits) in lanes[..block.len()].iter().enumerate() {
                            sets[(lane * per_pair + set) * words + word] = bits;
                        }
                    });
                }
                self.longest = self.longest.max(search.longest(router * per_pair).into());
                if !self.remainders.is_empty() {
                    let own = &mut self.remainders[router * count + first..][..block.len()];
                    own.iter_mut().zip(search.remainders(router)).for_each(|(own, it)| *own = it);
                }
            }
            for source in &self.destinations {
                for remainder in search.remainders(source.index() * per_pair).take(block.len()) {
                    self.joined += u64::from(remainder.is_reachable());
                    self.last_stage = self.last_stage.max(remainder.last_stage(0));
                }
            }
        }
        Ok(())
    }

    /// The most links on a minimal path between two of the first `leaves` routers that have one.
    pub(crate) fn diameter(graph: Arc<PortGraph>, leaves: u32) -> Option<u32> {
        let (destinations, metric) = (Vec::new(), Metric::Minimal);
        let request = Request { graph, leaves, destinations, metric, keep_remainders: false };
        let paths = Self::new(&request).ok()?;
        let own_edges = |row: &Row| &paths.edges[row.first_edge as usize..][..row.links as usize];
        let mut search = Search::new(paths.rows.iter().map(own_edges), false);
        let leaves: Vec<_> = (0..leaves).map(RouterId).collect();
        leaves.chunks(LANES).try_fold(0, |longest: u32, block| {
            search.run(block, false).ok()?;
            Some(leaves.iter().map(|it| search.longest(it.index()).into()).fold(longest, u32::max))
        })
    }

    pub(crate) fn bytes(&self) -> u64 {
        (size_of_val(&*self.sets) + size_of_val(&*self.remainders)) as u64
    }

    /// The ports that begin the best paths to a destination, for a packet in this stage.
    #[inline(always)]
    pub(crate) fn ports(&self, router: RouterId, to: RouterId, stage: u8) -> PortSet<'_> {
        let row = &self.rows[router.index()];
        let pair = self.columns[to.index()] as usize * self.sets_per_pair;
        let set = pair + (usize::from(stage) & (self.sets_per_pair - 1));
        let words = &self.sets[row.first_word as usize + set * row.words()..][..row.words()];
        PortSet { words, first_port: row.first_port }
    }

    /// The ports of a router that lead to other routers, or nowhere.
    #[inline]
    pub(crate) fn link_ports(&self, router: RouterId) -> std::ops::Range<u32> {
        let row = &self.rows[router.index()];
        row.first_port..row.first_port + row.links
    }

    #[inline(always)]
    pub(crate) fn edge(&self, router: RouterId, port: u32) -> Edge {
        let row = &self.rows[router.index()];
        self.edges[(row.first_edge + port - row.first_port) as usize]
    }

    #[inline]
    pub(crate) fn remainder(&self, router: RouterId, to: RouterId) -> Remainder {
        let column = self.columns[to.index()] as usize;
        self.remainders[router.index() * self.destinations.len() + column]
    }

    /// The part of a NIC's number by which this router chooses among equal ports.
    #[inline(always)]
    pub(crate) fn digits(&self, router: RouterId, nic: u32) -> u32 {
        nic / self.rows[router.index()].digit
    }
}

fn edge(
    graph: &PortGraph,
    order: &Order,
    metric: Metric,
    router: RouterId,
    port: u32,
) -> Option<Edge> {
    let link = graph.link(router, port)?;
    let (next, slowdown) = (link.far?.router, counted_slowdown(graph, link.kind, metric));
    let is_global = link.kind.class == LinkClass::Global;
    let is_dear = is_global && matches!(metric, Metric::Minimal | Metric::Quickest);
    let cost = slowdown.saturating_mul(if is_dear { GLOBAL_COST } else { 1 });
    Some(Edge { next, cost, slowdown, is_down: order.is_down(router, next), is_global })
}

fn counted_slowdown(graph: &PortGraph, kind: &LinkKind, metric: Metric) -> u8 {
    let slowdown = graph.slowdown(kind);
    let is_slow = metric == Metric::Quickest && slowdown > TOLERATED_SLOWDOWN;
    if is_slow { slowdown.ceil() as u8 } else { 1 }
}

/// Whether [`Metric::Quickest`] would keep away from any link.
pub(crate) fn has_slow_links(graph: &PortGraph) -> bool {
    graph.has_slowed_links()
        && graph.cables().any(|[near, _]| {
            let link = graph.link(near.router, near.port);
            link.is_some_and(|link| graph.slowdown(link.kind) > TOLERATED_SLOWDOWN)
        })
}

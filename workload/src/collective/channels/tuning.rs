//! NCCL's three protocols, and its estimate of which algorithm and protocol is quickest.
//!
//! The figures are those of `src/graph/tuning.cc` for the Ampere generation.

use super::KIB;
use crate::collective::CollectiveKind;
use crate::collective::rules::Shape;
use crate::units::{Bandwidth, Bytes, Time};

/// In microseconds and by protocol, for a ring and for a tree: a collective's start, a step within a node, and one between nodes.
const START: [[f64; 3]; 2] = [[6.6, 14.0, 8.4], [6.8, 14.0, 8.4]];
const INNER_STEP: [[f64; 3]; 2] = [[0.6, 1.9, 3.4], [0.6, 1.25, 4.0]];
const NETWORK_STEP: [[f64; 3]; 2] = [[2.7, 4.0, 14.0], [5.0, 8.5, 14.0]];
/// Of those steps, what the machine's own settings stand for: NVLink, the network, and the proxy thread.
const USUAL_LATENCIES: [f64; 3] = [0.6, 1.0, 1.0];
/// The most that LL carries on one node, on two and on more, in bytes a microsecond.
const FASTEST_LL: [f64; 3] = [87.7e3, 22.5e3, 19e3];
/// By protocol, the tenths of its rate that a tree reaches at 64 B, 128 B and so on.
const TREE_TENTHS: [[u8; 23]; 3] = [
    [10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10],
    [10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10],
    [9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9],
];

/// What NCCL plans with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hardware {
    /// What one rank can send to the others on its node.
    pub inner: Bandwidth,
    /// What one rank can send to other nodes: its share of the NICs, and at least one.
    pub network: Bandwidth,
    /// The most that all ranks of a node can.
    pub node_network: Bandwidth,
    /// Whether the protocol LL128 may be used.
    pub has_ll128: bool,
    /// Whether a ring goes round only once, however long its slices become.
    pub has_unlimited_buffers: bool,
}

impl Default for Hardware {
    /// That of a DGX H100.
    fn default() -> Self {
        let [inner, network, node_network] =
            [370e9, 50e9, 400e9].map(Bandwidth::from_bytes_per_second);
        Self { inner, network, node_network, has_ll128: true, has_unlimited_buffers: false }
    }
}

/// What NCCL's own work adds to the time of the links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepCosts {
    /// Before a collective's first message.
    pub start: Time,
    /// For a message within a node, while it occupies nothing.
    pub inner: Time,
    /// The same between nodes.
    pub network: Time,
    /// Whether a long message waits for its receiver. If not, the pipeline bounds how far a sender is ahead.
    pub has_handshakes: bool,
}

impl StepCosts {
    /// Those of an all-to-all's sends, which NCCL has no estimate for.
    pub(super) const OF_SENDS: Self = Self {
        start: Time::from_ns(8400),
        inner: Time::ZERO,
        network: Time::ZERO,
        has_handshakes: true,
    };
}

/// How a receiver learns that data has come: by a flag in every 8 bytes, in every 128, or after a whole slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Ll,
    Ll128,
    Simple,
}

impl Protocol {
    pub(super) fn on_the_wire(self, payload: u128) -> Bytes {
        let bytes = match self {
            Self::Ll => 2 * payload,
            Self::Ll128 => (payload * 128).div_ceil(120),
            Self::Simple => payload,
        };
        Bytes(bytes.try_into().unwrap_or(u64::MAX))
    }

    /// Channels are dropped until each has this much.
    pub(super) fn least_share(self, is_tree: bool, members: u32) -> u128 {
        match self {
            Self::Ll => 4 * KIB * if is_tree { 1 } else { members.into() },
            Self::Ll128 => 5 * KIB,
            Self::Simple => 32 * KIB,
        }
    }

    /// The payload of one of a connection's eight slots.
    pub(super) fn slot(self) -> u128 {
        match self {
            Self::Ll => 32 * KIB,
            Self::Ll128 => 576_000,
            Self::Simple => 512 * KIB,
        }
    }

    /// The most that a ring moves in a step, and the slices that it cuts `block` into.
    pub(super) fn ring_chunk(self, block: u128) -> (u128, u32) {
        match self {
            Self::Simple => (4 * self.slot(), if block > 32 * KIB { 2 } else { 1 }),
            _ => (self.slot(), 1),
        }
    }

    /// A tree takes smaller slices while it has too few to fill its pipeline.
    pub(super) fn tree_slice(self, share: u128, depth: u32) -> u128 {
        let mut slice = self.slot();
        for (wanted, least) in [(8, 128 * KIB), (4, 64 * KIB), (1, 32 * KIB)] {
            while share / slice < u128::from(wanted * depth) && slice > least {
                slice /= 2;
            }
        }
        slice
    }

    pub(super) fn costs(self, is_tree: bool) -> StepCosts {
        let of = |table: [[f64; 3]; 2]| table[usize::from(is_tree)][self as usize];
        let time = |microseconds: f64| Time((microseconds * 1e6).round() as u64);
        let [inner, network, proxy] = USUAL_LATENCIES;
        StepCosts {
            start: time(of(START)),
            inner: time(of(INNER_STEP) - inner),
            network: time(of(NETWORK_STEP) - network - proxy),
            has_handshakes: false,
        }
    }
}

pub(in crate::collective) fn tree_is_quicker(shape: &Shape) -> bool {
    quickest(shape, true).1 < quickest(shape, false).1
}

/// The best protocol for an algorithm, with its estimate.
pub(super) fn quickest(shape: &Shape, is_tree: bool) -> (Protocol, f64) {
    let all = [Protocol::Ll, Protocol::Ll128, Protocol::Simple].into_iter();
    let usable = all.filter(|&protocol| protocol != Protocol::Ll128 || shape.hardware.has_ll128);
    let estimates = usable.map(|protocol| (protocol, estimate(shape, is_tree, protocol)));
    estimates.min_by(|a, b| a.1.total_cmp(&b.1)).expect("two protocols are always usable")
}

/// In microseconds.
fn estimate(shape: &Shape, is_tree: bool, protocol: Protocol) -> f64 {
    use CollectiveKind::*;
    let node_count = shape.nodes.map_or(shape.members, |nodes| nodes.count());
    let [members, nodes, bytes] =
        [shape.members.into(), node_count.into(), shape.data.total as f64];
    let Hardware { inner, network, node_network, .. } = *shape.hardware;
    let [inner, network, node_network] =
        [inner, network, node_network].map(|it| it.bytes_per_second() / 1e6);
    let between = (network * members / nodes).min(node_network);
    let bus = match node_count {
        1 => inner,
        _ if shape.nodes.is_none() => between,
        _ => inner.min(between),
    };
    let fastest_ll = FASTEST_LL[node_count.min(3) as usize - 1];
    let bus = match (protocol, is_tree) {
        (Protocol::Ll, false) => (bus * 0.5).min(fastest_ll),
        (Protocol::Ll, true) => (bus * 0.92 / 3.8).min(fastest_ll),
        (Protocol::Ll128, false) | (Protocol::Simple, true) => bus * 0.92,
        (Protocol::Ll128, true) => {
            bus * 0.92 * if node_count == 1 { 7.0 / 9.0 } else { 120.0 / 128.0 }
        }
        (Protocol::Simple, false) => bus,
    };
    let of = |table: [[f64; 3]; 2]| table[usize::from(is_tree)][protocol as usize];
    let size = (shape.data.total >> 6).checked_ilog2().unwrap_or(0) as usize;
    if is_tree {
        let tenths = TREE_TENTHS[protocol as usize].get(size).map_or(10.0, |&it| f64::from(it));
        let way_up = (members / nodes - 1.0) * of(INNER_STEP)
            + f64::from(node_count.ilog2()) * of(NETWORK_STEP);
        return of(START) + 2.0 * way_up + bytes / (bus / 2.0 * tenths / 10.0);
    }
    if matches!(shape.kind, Broadcast | Reduce) {
        return of(START) + (members - 1.0) * of(INNER_STEP) + bytes / bus;
    }
    let halves = if matches!(shape.kind, Allreduce | Barrier) { 2.0 } else { 1.0 };
    let proxy = match protocol {
        _ if node_count == 1 => 0.0,
        Protocol::Simple => 3.0,
        _ => 1.0,
    };
    let half = (members - nodes) * of(INNER_STEP).max(proxy) + (nodes - 1.0) * of(NETWORK_STEP);
    let has_plateau =
        protocol == Protocol::Simple && node_count > 1 && halves > 1.0 && bytes >= 1024.0 * members;
    (of(START) + halves * half) * if has_plateau { 1.4 } else { 1.0 }
        + bytes * halves * (members - 1.0) / members / bus
}

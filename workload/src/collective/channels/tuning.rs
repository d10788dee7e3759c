//! NCCL's three protocols, and its estimate of which algorithm and protocol is quickest.
//!
//! The figures are those of `src/graph/tuning.cc`, for the Ampere generation unless they name another.

use super::KIB;
use super::layout::Layout;
use crate::collective::CollectiveKind;
use crate::collective::hardware::Hardware;
use crate::collective::shape::Shape;
use crate::units::{Bandwidth, Bytes, Time};

/// In microseconds and by protocol, for a ring and for a tree: a collective's start, a step within a node, and one between nodes.
const START: [[f64; 3]; 2] = [[6.6, 14.0, 8.4], [6.8, 14.0, 8.4]];
const INNER_STEP: [[f64; 3]; 2] = [[0.6, 1.9, 3.4], [0.6, 1.25, 4.0]];
const NETWORK_STEP: [[f64; 3]; 2] = [[2.7, 4.0, 14.0], [5.0, 8.5, 14.0]];
/// Of those steps, what the machine's own settings stand for: NVLink, the network, and the proxy thread.
const USUAL_LATENCIES: [f64; 3] = [0.6, 1.0, 1.0];
/// The most that LL carries on one node, on two and on more, in bytes a microsecond.
const FASTEST_LL: [f64; 3] = [87.7e3, 22.5e3, 19e3];
/// What one of NCCL's channels is expected to carry between nodes, in bytes a microsecond.
struct ChannelRates {
    /// About the most that its search gives a ring or a tree. Quicker NICs get several.
    planned: f64,
    ll128_ring: f64,
    /// These are for two nodes, and for more.
    ll128_tree: [f64; 2],
    tree: [f64; 2],
}

const AMPERE: ChannelRates =
    ChannelRates { planned: 25e3, ll128_ring: 20e3, ll128_tree: [20e3; 2], tree: [23.6e3, 17.8e3] };
const HOPPER: ChannelRates = ChannelRates {
    planned: 50e3,
    ll128_ring: 36.7e3,
    ll128_tree: [36.7e3, 29e3],
    tree: [41.4e3, 36e3],
};
/// About what one thread block copies, in bytes a second.
const BLOCK_RATE: f64 = 25e9;
/// The line rate of an A100's NVLinks. A GPU with more is taken for a Hopper.
const AMPERE_NVLINK: f64 = 300e3;
/// By protocol, the tenths of its rate that a tree reaches at 64 B, 128 B and so on.
const TREE_TENTHS: [[u8; 23]; 3] = [
    [10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10],
    [10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10],
    [9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9],
];

/// What NCCL's own work adds to the time of the links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepCosts {
    /// Before a collective's first message.
    pub start: Time,
    /// For a message within a node, while it occupies nothing.
    pub inner: Time,
    /// The same between nodes.
    pub network: Time,
    /// No message within a node moves quicker, however idle the links are.
    pub channel_rate: Bandwidth,
    /// Whether the messages are whole sends, of which the long ones wait for their receivers. If not, they are the
    /// slices of a pipeline, which bounds how far a sender is ahead.
    pub are_sends: bool,
    /// Whether each send comes with a receive like it, as in an all-to-all.
    pub is_paired: bool,
}

impl StepCosts {
    /// Those of `ncclSend`, alone or in an all-to-all, which NCCL has no estimate for.
    pub const OF_SENDS: Self = Self {
        start: Time::from_ns(8400),
        inner: Time::ZERO,
        network: Time::ZERO,
        channel_rate: Bandwidth::INFINITE,
        are_sends: true,
        is_paired: false,
    };

    /// The pieces that a proxy thread posts for a message between nodes. Short sends have short chunks.
    pub fn chunks(&self, message: Bytes) -> u64 {
        const CHUNK: u64 = 128 << 10;
        let chunk = match message.0 {
            _ if !self.are_sends => return 1,
            ..CHUNK => CHUNK / 4,
            bytes if bytes < 8 * CHUNK => CHUNK / 2,
            _ => CHUNK,
        };
        message.0.div_ceil(chunk).max(1)
    }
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
    pub(super) fn tree_slice(self, share: u128, layout: &Layout) -> u128 {
        let depth = f64::from(layout.depth());
        let per_node = f64::from(layout.members()) / f64::from(layout.node_count());
        let steps = (1.0 + f64::from(layout.node_count().ilog2()) + 0.1 * per_node) / per_node;
        let halved = |rules: &[(f64, u128)]| {
            rules.iter().fold(self.slot(), |mut slice, &(wanted, least)| {
                while ((share / slice) as f64) < wanted && slice > least {
                    slice /= 2;
                }
                slice
            })
        };
        let usual = halved(&[(8.0 * depth, 128 * KIB), (4.0 * depth, 64 * KIB), (depth, 32 * KIB)]);
        // LL128 has a rule of its own. With few GPUs on a node that gives tiny slices, each of which would cost us a
        // proxy thread's full time, and the tree would take several times NCCL's estimate.
        let own = halved(&[(64.0 * steps, 128 * KIB), (16.0 * steps, 32 * KIB)]);
        if self == Self::Ll128 { own.max(usual) } else { usual }
    }

    pub(super) fn costs(self, is_tree: bool, channel_rate: Bandwidth) -> StepCosts {
        let of = |table: [[f64; 3]; 2]| table[usize::from(is_tree)][self as usize];
        let time = |microseconds: f64| Time((microseconds * 1e6).round() as u64);
        let [inner, network, proxy] = USUAL_LATENCIES;
        StepCosts {
            start: time(of(START)),
            inner: time(of(INNER_STEP) - inner),
            network: time(of(NETWORK_STEP) - network - proxy),
            channel_rate,
            are_sends: false,
            is_paired: false,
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

/// A channel is one thread block. Where the GPUs' links need more blocks than there are `channels`, each stands for several.
pub(super) fn channel_rate(hardware: &Hardware, channels: u32) -> Bandwidth {
    let share = hardware.inner.bytes_per_second() / f64::from(channels);
    Bandwidth::from_bytes_per_second(share.max(BLOCK_RATE))
}

/// The bus bandwidth that NCCL expects, in bytes a microsecond.
fn bus_rate(shape: &Shape, is_tree: bool, protocol: Protocol) -> f64 {
    let Hardware { inner, network, node_network, .. } = *shape.hardware;
    let [inner, network, node_network] =
        [inner, network, node_network].map(|it| it.bytes_per_second() / 1e6);
    // All nodes agree on the least that any has found.
    let (nodes, fewest) = shape.nodes.map_or((shape.members, 1), |it| (it.count(), it.sizes[0]));
    let nics = shape.hardware.nics_of(fewest);
    let between = (network * f64::from(nics)).min(node_network);
    let links = match nodes {
        1 => inner,
        _ if shape.nodes.is_none() => between,
        _ => inner.min(between),
    };
    let rates = if inner > AMPERE_NVLINK { HOPPER } else { AMPERE };
    let channels = match nodes {
        1 => f64::INFINITY,
        _ => (links / rates.planned).max(nics.into()),
    };
    let (many, fastest_ll) = (usize::from(nodes > 2), FASTEST_LL[nodes.min(3) as usize - 1]);
    let tree = (links * 0.92).min(channels * rates.tree[many]);
    match (protocol, is_tree) {
        (Protocol::Ll, false) => (links * 0.5).min(fastest_ll),
        (Protocol::Ll128, false) => (links * 0.92).min(channels * rates.ll128_ring),
        (Protocol::Simple, false) => links,
        (Protocol::Ll, true) => (tree / 3.8).min(fastest_ll),
        (Protocol::Ll128, true) if nodes == 1 => tree * 7.0 / 9.0,
        (Protocol::Ll128, true) => (tree * 120.0 / 128.0).min(channels * rates.ll128_tree[many]),
        (Protocol::Simple, true) => tree,
    }
}

/// In microseconds.
fn estimate(shape: &Shape, is_tree: bool, protocol: Protocol) -> f64 {
    use CollectiveKind::*;
    let node_count = shape.nodes.map_or(shape.members, |nodes| nodes.count());
    let [members, nodes, bytes] =
        [shape.members.into(), node_count.into(), shape.data.total as f64];
    let bus = bus_rate(shape, is_tree, protocol);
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

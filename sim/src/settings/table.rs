//! The settings of a machine and its policies, each with its type, default, range and description.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tracewind_workload::{Algorithms, Bandwidth, Bytes, Time};

use super::Key;
use super::choices::{
    Arbitration, Arrangement, Binding, Congestion, Family, FlowControlKind, GpuFabric, Model,
    Queueing, Recovery,
};
use super::classes::ByClass;
use super::costs::Costs;
use super::value::{Limit, Limited, NameList, Value};
use crate::machine::PathCache;
use crate::policy::Named;
use crate::{ForwardingTables, Graph, PlacementPolicy};

macro_rules! settings {
    ($($(#[doc = $about:literal])+ $key:literal $field:ident: $type:ty = $default:literal $(, $low:expr => $high:expr)?;)+) => {
        /// A machine and its policies. Every value is set and read as text, by the key that users write.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(pub(crate) $field: $type,)+
            pub(crate) algorithms: Algorithms,
            /// What the files of `topology.file` and `topology.tables` hold.
            pub(crate) graph: Option<Arc<Graph>>,
            pub(crate) tables: Option<Arc<ForwardingTables>>,
            pub(crate) path_cache: PathCache,
            /// The values that have been given to the settings of installed policies.
            pub(crate) own: BTreeMap<&'static str, String>,
            /// The link classes' keys that the user has named, and that `link.latency` and `link.bandwidth` leave alone.
            pub(crate) named: Vec<&'static str>,
        }

        impl Default for Settings {
            fn default() -> Self {
                // Reading them anew for each option would take a tenth of a small run's time.
                static DEFAULTS: LazyLock<Settings> = LazyLock::new(|| Settings {
                    $($field: Value::read($default).expect("a default is valid"),)+
                    algorithms: Algorithms::default(),
                    graph: None,
                    tables: None,
                    path_cache: PathCache::default(),
                    own: BTreeMap::new(),
                    named: Vec::new(),
                });
                Self { path_cache: PathCache::default(), ..DEFAULTS.clone() }
            }
        }

        pub(super) const KEYS: &[Key] = &[$(Key {
            name: $key,
            description: concat!($($about),+).trim_ascii(),
            read: |settings, text| {
                let value: $type = Value::read(text)?;
                $(Limited::check(&value, &$low, &$high)?;)?
                settings.$field = value;
                Ok(())
            },
            print: |settings| settings.$field.print(),
        }),+];
    };
}

const PS: Time = Time(1);
const MS: Time = Time::from_ns(1_000_000);
const SECOND: Time = Time::from_ns(1_000_000_000);
const SLOWEST: Bandwidth = Bandwidth::from_bytes_per_second(1.25e6);
const FASTEST: Bandwidth = Bandwidth::from_bytes_per_second(1.25e14);
const GIB: Bytes = Bytes(1 << 30);

settings! {
    /// The routing; `auto` is the topology's default.
    "routing" routing: Option<String> = "auto";
    /// The queueing scheme.
    "queueing.scheme" queueing: Named<Queueing> = "single";
    /// Queues per deadlock class, for schemes other than `single` and `voq-net`.
    "queueing.queues" queues: u32 = "4", 1 => 64;
    /// The congestion policy.
    "congestion" congestion: Named<Congestion> = "none";
    /// The placement of jobs that have none of their own.
    "placement" placement: PlacementPolicy = "linear";
    /// The network model.
    "model" model: Model = "packet";
    /// The seed of every random choice: routing, placement, and slow and failed links.
    "seed" seed: u64 = "1";

    /// dragonfly, dragonfly-plus, fat-tree, hyperx, torus, slim-fly or graph. Sizes left at `auto` are fitted to the job.
    "topology.kind" family: Family = "dragonfly";
    /// Graph: the output of `ibnetdiscover`, a Slurm `topology.conf` or an edge list.
    "topology.file" graph_file: Option<String> = "auto";
    /// Graph: the forwarding tables for routing `table`, from `dump_fts`, `ibroute` or OpenSM.
    "topology.tables" tables_file: Option<String> = "auto";
    /// Nodes on each router that has any. A fat-tree has them in `topology.down`.
    "topology.nodes_per_router" nodes_per_router: Option<u32> = "auto", 1 => 4096;
    /// Dragonfly: routers in each group.
    "topology.routers_per_group" routers_per_group: Option<u32> = "auto", 1 => 4096;
    /// Dragonfly: makes each group a HyperX of these widths; `auto` connects it fully.
    "topology.group_widths" group_widths: Option<Vec<u32>> = "auto", 1 => 4096;
    /// Dragonfly+: switches with nodes in each group.
    "topology.leaves_per_group" leaves_per_group: Option<u32> = "auto", 1 => 4096;
    /// Dragonfly+: switches with global links in each group.
    "topology.spines_per_group" spines_per_group: Option<u32> = "auto", 1 => 4096;
    /// Dragonfly: global ports on each router. Dragonfly+: on each spine.
    "topology.global_links_per_router" global_links_per_router: Option<u32> = "auto", 0 => 4096;
    /// Dragonfly and Dragonfly+: groups; `auto` is the most that the ports allow. Fewer groups get parallel links.
    "topology.groups" groups: Option<u32> = "auto", 1 => 4096;
    /// Dragonfly and Dragonfly+: palmtree (or relative), absolute or circulant global links.
    "topology.arrangement" arrangement: Arrangement = "palmtree";
    /// Fat-tree: children of a switch at each level, from the leaves up.
    "topology.down" down: Option<Vec<u32>> = "auto", 1 => 4096;
    /// Fat-tree: parents of a node (always 1), then of a switch at each level but the top; `auto` follows the taper.
    "topology.up" up: Option<Vec<u32>> = "auto", 1 => 4096;
    /// Fat-tree and `topology.conf`: a leaf's links down for each link up; `auto` is 1.
    "topology.taper" taper: Option<f64> = "auto", 0.125 => 4096.0;
    /// HyperX and torus: routers along each dimension.
    "topology.widths" widths: Option<Vec<u32>> = "auto", 1 => 4096;
    /// Links between two neighbours, as one number or one per dimension or level; `auto` is 1.
    "topology.parallel_links" parallel_links: Option<Vec<u32>> = "auto", 1 => 4096;
    /// Torus: its dimensions, where the widths are fitted to the job; `auto` is 3.
    "topology.dimensions" dimensions: Option<u32> = "auto", 1 => 8;
    /// Torus: `false` makes it a mesh. One value, or one per dimension; `auto` is `true`.
    "topology.wrap" wrap: Option<Vec<bool>> = "auto";
    /// Slim Fly: a prime or a power of one. There are 2q² routers.
    "topology.q" q: Option<u32> = "auto", 3 => 4096;
    /// The routers in a row over which a node's NICs are spread. They share their nodes.
    "topology.rails" rails: u32 = "1", 1 => 64;

    /// The rate of every link class that is not named; `auto` leaves each its own.
    "link.bandwidth" link_bandwidth: Option<Bandwidth> = "auto", SLOWEST => FASTEST;
    /// The latency of every link class that is not named; `auto` leaves each its own.
    "link.latency" link_latency: Option<Time> = "auto", PS => SECOND;
    /// A factor on the rate of every link.
    "link.bandwidth_scale" bandwidth_scale: f64 = "1", 1e-4 => 1e4;
    /// A factor on the latency of every link.
    "link.latency_scale" latency_scale: f64 = "1", 0.0 => 1e4;
    /// The rate between a NIC and its router.
    "link.node.bandwidth" node_bandwidth: Bandwidth = "100 Gb/s", SLOWEST => FASTEST;
    /// The latency between a NIC and its router.
    "link.node.latency" node_latency: Time = "30 ns", PS => SECOND;
    /// The rate between routers, other than between Dragonfly groups.
    "link.local.bandwidth" local_bandwidth: Bandwidth = "100 Gb/s", SLOWEST => FASTEST;
    /// The latency between routers, other than between Dragonfly groups.
    "link.local.latency" local_latency: Time = "30 ns", PS => SECOND;
    /// The rate between Dragonfly groups.
    "link.global.bandwidth" global_bandwidth: Bandwidth = "100 Gb/s", SLOWEST => FASTEST;
    /// The latency between Dragonfly groups.
    "link.global.latency" global_latency: Time = "300 ns", PS => SECOND;
    /// Pairs of routers, such as ["0-1", "3-17"], whose links are slow in both directions.
    "link.slow.between" slow_between: NameList = "[]";
    /// The share of cables between routers, drawn by the seed, that are slow.
    "link.slow.share" slow_share: f64 = "0", 0.0 => 1.0;
    /// The fraction of its rate at which a slow link runs.
    "link.slow.rate" slow_rate: f64 = "0.25", 0.001 => 1.0;
    /// Pairs of routers, such as ["0-1", "leaf3-spine1"], between which all links have failed.
    "link.failed.between" failed_between: NameList = "[]";
    /// The share of cables between routers, drawn by the seed, that have failed.
    "link.failed.share" failed_share: f64 = "0", 0.0 => 1.0;

    /// The time from a packet's grant to its first byte on the output link.
    "switch.latency" switch_latency: Time = "100 ns", Time::ZERO => SECOND;
    /// The buffer of an input port for one traffic class, divided among its queues.
    "switch.buffer" buffer: Bytes = "256 KiB", Bytes(1) => GIB;
    /// `true`: a queue's packets wait by output port. `false`: each queue is a FIFO.
    "switch.voq" voq: bool = "true";
    /// round-robin or oldest-first; `auto` is `oldest-first` on a torus or a mesh, and else `round-robin`.
    "switch.arbitration" arbitration: Option<Arbitration> = "auto";
    /// credits, pfc, drop or trim: what a switch does when a buffer fills.
    "switch.flow_control" flow_control: FlowControlKind = "credits";
    /// Whether a switch waits for a packet's last byte before it sends on the first.
    "switch.store_and_forward" store_and_forward: bool = "false";
    /// `drop` and `trim`: what an output holds of each class; `auto` is five bandwidth-delay products, or one with `trim`.
    "switch.output_queue" output_queue: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// The ports that a switch has; a topology that needs more is refused. `auto` is as many as needed.
    "switch.ports" switch_ports: Option<u32> = "auto", 1 => 16_384;
    /// The routers that have failed, by name or number. Their nodes take no jobs.
    "switch.failed.list" failed_routers: NameList = "[]";
    /// The share of routers, drawn by the seed, that have failed.
    "switch.failed.share" failed_router_share: f64 = "0", 0.0 => 1.0;

    /// The most data in one packet.
    "packet.payload" payload: Bytes = "4 KiB", Bytes(1) => Bytes(1 << 20);
    /// The bytes that each packet adds on the wire.
    "packet.header" header: Bytes = "32 B", Bytes(0) => Bytes(1 << 16);

    /// Ranks on each node.
    "node.ranks" node_ranks: u32 = "1", 1 => 8192;
    /// NICs on each node, each with its own port on a router.
    "node.nics" nics: u32 = "1", 1 => 64;
    /// block or round-robin: which NIC each of a node's ranks uses.
    "node.binding" binding: Binding = "block";
    /// A longer message is spread over several NICs; with `none` no message is.
    "node.stripe_above" stripe_above: Limit<Bytes> = "64 KiB";
    /// The NICs that such a message of MPI's uses; `auto` is all that its two ranks have to themselves.
    "node.stripes" stripes: Option<u32> = "auto", 1 => 64;
    /// The CPU time to send or to receive a message, or to issue a one-sided operation.
    "node.overhead" overhead: Time = "400 ns", Time::ZERO => SECOND;
    /// The speed of a rank, for traces that count flops.
    "node.speed" speed: super::Speed = "1 Gflop/s";
    /// The rate at which a rank combines a reduction's data; `auto` is that of `mpi.library`.
    "node.sum_bandwidth" sum_bandwidth: Option<Bandwidth> = "auto", SLOWEST => Bandwidth::INFINITE;
    /// The rate at which a rank copies a collective's data between its own buffers.
    "node.copy_bandwidth" copy_bandwidth: Bandwidth = "10 GB/s", SLOWEST => Bandwidth::INFINITE;
    /// The CPU time of a message within a node, in place of `node.overhead` and the eager and rendezvous costs; `auto` keeps those.
    "node.memory.overhead" memory_overhead: Option<Time> = "auto", Time::ZERO => SECOND;
    /// The latency of a message within a node.
    "node.memory.latency" memory_latency: Time = "100 ns", Time::ZERO => SECOND;
    /// By size, what a message within a node takes on top of that, while it occupies nothing.
    "node.memory.delay" memory_delay: Costs = "[]", Time::ZERO => SECOND;
    /// The rate that all messages within a node share, and likewise its ranks' sums and copies.
    "node.memory.bandwidth" memory_bandwidth: Bandwidth = "100 GB/s", SLOWEST => Bandwidth::INFINITE;
    /// The bytes of a rank's sum or copy that stay in its cache, and so need no share of that rate.
    "node.memory.cache" cache: Bytes = "1 MiB";
    /// The rate at which one rank copies its messages within a node, one after another.
    "node.memory.rank_bandwidth" rank_bandwidth: Bandwidth = "15 GB/s", SLOWEST => Bandwidth::INFINITE;
    /// By size, how long after the start of a send within a node its rank can take in a message again.
    "node.memory.turnaround" turnaround: Costs = "[]", Time::ZERO => SECOND;
    /// By size, what the two hosts add to a message between nodes, while it occupies nothing.
    "nic.delay" nic_delay: Costs = "[]", Time::ZERO => SECOND;
    /// What is added to the latency of every message between nodes, handshakes too, in every model.
    "nic.added_latency" added_latency: Time = "0 ns", Time::ZERO => SECOND;
    /// The most messages that a NIC starts in a second; `auto` is no limit.
    "nic.message_rate" message_rate: Option<f64> = "auto", 1.0 => 1e12;
    /// The time that a NIC is busy before each message that it sends.
    "nic.message_cost" message_cost: Time = "0 ns", Time::ZERO => MS;
    /// Overload model: messages in flight beyond which a NIC slows down; `auto` is off.
    "nic.overload.messages" overload_messages: Option<u32> = "auto", 1 => u32::MAX;
    /// Overload model: the slowdown for each further multiple of `nic.overload.messages`.
    "nic.overload.alpha" overload_alpha: f64 = "1", 0.0 => 1e3;
    /// Overload model: ranks with messages in flight beyond which a NIC slows down; `auto` is off.
    "nic.overload.ranks" overload_ranks: Option<u32> = "auto", 1 => u32::MAX;
    /// Overload model: the slowdown for each further multiple of `nic.overload.ranks`.
    "nic.overload.beta" overload_beta: f64 = "1", 0.0 => 1e3;

    /// What joins a node's ranks if each is a GPU: switched, direct, or none for shared memory.
    "gpu.fabric" gpu_fabric: GpuFabric = "none";
    /// The data that a GPU can send on that fabric, and receive at the same time. Direct links divide it among its peers.
    "gpu.bandwidth" gpu_bandwidth: Bandwidth = "370 GB/s", SLOWEST => Bandwidth::INFINITE;
    /// The latency of that fabric.
    "gpu.latency" gpu_latency: Time = "600 ns", Time::ZERO => SECOND;
    /// The nodes in a row that one such fabric spans.
    "gpu.domain_nodes" gpu_domain_nodes: u32 = "1", 1 => 4096;
    /// Whether a message changes rail within its sender's node, as with NCCL's PXN; `auto` is only under `nccl`.
    "gpu.relay" gpu_relay: Option<bool> = "auto";
    /// The speed of a GPU, for kernels without a duration.
    "gpu.speed" gpu_speed: super::Speed = "989 Tflop/s";
    /// The rate of its memory, likewise.
    "gpu.memory_bandwidth" gpu_memory_bandwidth: Bandwidth = "3350 GB/s", SLOWEST => Bandwidth::INFINITE;
    /// The time for which each slice or chunk that NCCL sends between nodes occupies a proxy thread at either end.
    "nccl.overhead" nccl_overhead: Time = "1 us", Time::ZERO => SECOND;
    /// What each of them takes beyond NCCL's own figures, while it occupies nothing.
    "nccl.delay" nccl_delay: Time = "0 ns", Time::ZERO => SECOND;
    /// Whether NCCL may use the protocol LL128.
    "nccl.ll128" nccl_ll128: bool = "true";

    /// A factor on all computation; 0 leaves only the communication.
    "compute.scale" compute_scale: f64 = "1", 0.0 => 1e9;
    /// The largest message that is sent without a handshake.
    "mpi.eager_limit" eager_limit: Bytes = "64 KiB";
    /// A longer eager send between nodes ends only once the receiver's NIC has acknowledged it; `none` ends all at once.
    "mpi.inject_limit" inject_limit: Limit<Bytes> = "none";
    /// By size, as `["0 B: 0 ns", "8 KiB: 1 us"]`, the CPU time of an eager send on top of `node.overhead`.
    "mpi.eager_cost" eager_cost: Costs = "[]", Time::ZERO => SECOND;
    /// The CPU time to enter a collective.
    "mpi.collective_cost" collective_cost: Time = "0 ns", Time::ZERO => SECOND;
    /// By size, what a rank's own block of an all-to-all takes on top of its copy.
    "mpi.own_block_cost" own_block_cost: Costs = "[]", Time::ZERO => SECOND;
    /// The time between a handshake's match and its clear-to-send, as for pinning memory. A rank does one at a time.
    "mpi.rendezvous_cost" rendezvous_cost: Time = "0 ns", Time::ZERO => SECOND;
    /// In VEF, whether a send above the eager limit holds its sender until the last byte has left.
    "mpi.hold_large_sends" hold_large_sends: bool = "true";
    /// The fast model simulates at least so many packets of a message whose rate varies. Fewer are quicker, and less exact.
    "fast.packets" fast_packets: u32 = "800", 16 => u32::MAX;
    /// The share of a job's time in which the fast model may take rates on contended links from their loads, without packets.
    "fast.rough_share" fast_rough_share: f64 = "0.17", 0.0 => 1.0;
    /// With `ideal.bandwidth`, makes the ideal model latency + bytes / bandwidth, with nothing shared.
    "ideal.latency" ideal_latency: Option<Time> = "auto", Time::ZERO => SECOND;
    /// See `ideal.latency`; `inf` is allowed.
    "ideal.bandwidth" ideal_bandwidth: Option<Bandwidth> = "auto";

    /// How many packets lighter a detour must be for `adaptive` to take it.
    "adaptive.bias" adaptive_bias: f64 = "2", 0.0 => 1e6;
    /// How many packets lighter a detour must be for `ugal`, `par`, `piggyback` and `clos-ad` to take it.
    "ugal.bias" ugal_bias: f64 = "8", 0.0 => 1e6;
    /// A global link is flagged above this multiple of the mean load of its router's global links...
    "piggyback.factor" piggyback_factor: f64 = "2", 0.0 => 1e3;
    /// ...plus this many packets.
    "piggyback.bias" piggyback_bias: f64 = "5", 0.0 => 1e6;
    /// `olm` looks for a detour when the minimal output's load is at least this many packets.
    "olm.threshold" olm_threshold: f64 = "4", 0.0 => 1e6;
    /// An `olm` detour's load must be below this fraction of the minimal output's.
    "olm.fraction" olm_fraction: f64 = "0.5", 0.0 => 1.0;
    /// The packets added to the load of a deroute in `dimwar` and `omniwar`.
    "war.bias" war_bias: f64 = "2", 0.0 => 1e6;
    /// The most deroutes of an `omniwar` packet; `auto` is one per dimension.
    "omniwar.deroutes" omniwar_deroutes: Option<u32> = "auto", 0 => 16;
    /// The period over which the leaves of `pattern-aware` look for a hot spot.
    "detector.period" detector_period: Time = "10 us", Time::from_ns(1) => SECOND;
    /// A backlogged node is hot when it has lately received this multiple of its siblings' mean.
    "detector.ratio" detector_ratio: f64 = "4", 1.0 => 1e6;
    /// A hot node also hears from at least this many senders in a period.
    "detector.senders" detector_senders: u32 = "12", 1 => 32;
    /// The periods in a row that raise or clear a leaf's bit.
    "detector.periods" detector_periods: u32 = "5", 1 => 1000;

    /// `ecn` and `pairwise`: an output marks packets while more than this many, or half a queue's buffer, wait for it.
    "ecn.threshold" ecn_threshold: f64 = "8", 0.0 => 1e6;
    /// The share of such packets that are marked.
    "ecn.marking" ecn_marking: f64 = "1", 0.0 => 1.0;
    /// A notification is one step; after n steps a flow's rate is divided by exp(n x step).
    "ecn.step" ecn_step: f64 = "0.004", 1e-6 => 1.0;
    /// The most steps by which a flow is slowed.
    "ecn.limit" ecn_limit: u32 = "1800", 1 => 1_000_000;
    /// The steps that a flow recovers with each packet that follows no notification.
    "ecn.recovery" ecn_recovery: u32 = "8", 1 => 1_000_000;
    /// A flow that neither sends nor is notified for this long recovers half its steps.
    "ecn.timer" ecn_timer: Time = "150 us", Time::from_ns(1) => SECOND;
    /// `dcqcn`, `nscc` and your own control: the queue from which an output begins to mark; `auto` is the policy's own.
    "ecn.min_queue" ecn_min_queue: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// `dcqcn`, `nscc` and your own control: the queue at which it marks the share `ecn.marking`, and beyond which it marks all.
    "ecn.max_queue" ecn_max_queue: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// The weight of each mark, and of each period without one, in a sender's estimate of congestion.
    "dcqcn.gain" dcqcn_gain: f64 = "0.00390625", 0.0 => 1.0;
    /// The least time between two cuts of a sender's rate.
    "dcqcn.interval" dcqcn_interval: Time = "50 us", Time::ZERO => SECOND;
    /// The period after which a sender that has had no mark speeds up.
    "dcqcn.period" dcqcn_period: Time = "55 us", Time::from_ns(100) => SECOND;
    /// The share of its link's rate that a sender then adds, once it has recovered.
    "dcqcn.step" dcqcn_step: f64 = "0.001", 1e-5 => 1.0;
    /// The queueing delay that `nscc` aims for; `auto` is one idle round trip, or three quarters of it with `trim`.
    "nscc.target" nscc_target: Option<Time> = "auto", Time::from_ns(1) => SECOND;

    /// An input pauses a queue that holds more than this; `auto` is its share of `switch.buffer`, less the headroom.
    "pfc.xoff" pfc_xoff: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// It resumes when the queue is down to this; `auto` is three packets less.
    "pfc.xon" pfc_xon: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// The room for what comes after a pause; `auto` is enough to lose nothing.
    "pfc.headroom" pfc_headroom: Option<Bytes> = "auto", Bytes(0) => GIB;
    /// selective or go-back-n; `auto` is go-back-n under `pfc` and `drop` if the routing keeps packets in order, except with `nscc`.
    "transport.recovery" recovery: Option<Recovery> = "auto";
    /// A packet that goes unanswered for this long is sent again; `auto` is longer than full queues can hold it.
    "transport.timeout" timeout: Option<Time> = "auto", Time::from_ns(1) => SECOND;
    /// A receiver acknowledges after so many bytes at the latest.
    "transport.acknowledge_every" acknowledge_every: Bytes = "16 KiB", Bytes(0) => GIB;
    /// Traffic classes by priority. A higher one always goes first, and a class that is not named has 0.
    "class.priority" class_priority: ByClass = "[high: 1, low: -1]", -1e6 => 1e6;
    /// Traffic classes by weight, as ["gold: 3"]. Those of one priority share a link so; a class that is not named has 1.
    "class.weight" class_weight: ByClass = "[]", 1e-3 => 1e6;
    /// `flowlet`: the pause after which a flow may take another path.
    "flowlet.gap" flowlet_gap: Time = "10 us", Time::ZERO => SECOND;

    /// `throttle` and `proxy`: messages in flight from one rank; `auto` is no limit.
    "throttle.per_rank" per_rank: Option<u32> = "4", 1 => u32::MAX;
    /// `throttle` and `proxy`: messages in flight from one node; `auto` is no limit.
    "throttle.per_node" per_node: Option<u32> = "64", 1 => u32::MAX;
    /// `throttle` and `proxy`: ranks of one node with messages in flight; `auto` is no limit.
    "throttle.active_ranks" active_ranks: Option<u32> = "auto", 1 => u32::MAX;
    /// The time to hand a message to the proxy.
    "proxy.handoff" proxy_handoff: Time = "200 ns", Time::ZERO => SECOND;

    /// Whether to keep link load over time by class, and message latencies.
    "statistics.load" load_statistics: bool = "true";
    /// Whether to keep load over time for every link, at 1 KiB of memory each.
    "statistics.link_series" link_series: bool = "false";
    /// Whether to break down the critical path.
    "statistics.critical_path" critical_path: bool = "true";
}

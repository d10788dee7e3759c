//! The machines that have names.

mod systems;

use tracewind_workload::named_enum;

use super::Settings;

named_enum! {
    /// A machine that has a name.
    pub enum Preset as "machine" {
        /// The smallest balanced Dragonfly that holds the job.
        Dragonfly = "dragonfly",
        /// The smallest full fat-tree that holds the job.
        FatTree = "fat-tree",
        /// The smallest balanced HyperX that holds the job.
        HyperX = "hyperx",
        /// The smallest balanced Dragonfly+ that holds the job.
        DragonflyPlus = "dragonfly-plus" | "dragonfly+",
        /// The smallest fat-tree that holds the job, with two links down from a leaf for each one up.
        TaperedFatTree = "tapered-fat-tree",
        /// The smallest torus of three dimensions that holds the job.
        Torus = "torus",
        /// The same without the links that close its rings.
        Mesh = "mesh",
        /// The smallest Slim Fly that holds the job.
        SlimFly = "slim-fly",
        /// A self-sizing Dragonfly of 32-rank nodes whose one NIC slows down under overload.
        Manycore = "manycore",
        /// 2,304 nodes in the manner of Cray Aries, with each group fully connected. Fitted to Piz Daint.
        AriesLike = "aries-like",
        /// 9,472 nodes of four NICs in the manner of Slingshot-11 on Frontier. Fitted to LUMI.
        SlingshotLike = "slingshot-like",
        /// 11,664 nodes on three levels of 36-port InfiniBand EDR switches. Fitted to CSD3.
        EdrFatTree = "edr-fat-tree",
        /// 800 nodes on two levels of 40-port InfiniBand HDR switches. Fitted to Leonardo.
        HdrFatTree = "hdr-fat-tree",
        /// 2,048 nodes on two levels of 64-port InfiniBand NDR switches. Fitted to MareNostrum 5 up to 4 KiB.
        NdrFatTree = "ndr-fat-tree",
        /// The smallest full fat-tree of 400 Gb/s RoCE that holds the job: `pfc`, `dcqcn` and `ecmp`. Estimated.
        RoceFatTree = "roce-fat-tree",
        /// The same of Ultra Ethernet: `trim`, `nscc` and `reps`. Estimated.
        UecFatTree = "uec-fat-tree",
        /// 9,472 nodes of 8 ranks on Slingshot. Published: sizes and rates. Estimated: rails, latencies, buffers and the GPUs.
        FrontierLike = "frontier-like" | "frontier",
        /// 10,624 nodes of 12 ranks on Slingshot. Published: sizes and rates. Estimated: rails, latencies, buffers and the GPUs.
        AuroraLike = "aurora-like" | "aurora",
        /// LUMI-G: 3,072 nodes of 8 ranks on Slingshot. Published: groups, rails and rates. Estimated: global links, latencies, buffers and the GPUs.
        LumiLike = "lumi-like" | "lumi",
        /// Its Booster: 3,420 nodes of 4 ranks on a Dragonfly+. Published: groups and rates. Estimated: rails, global links, latencies, buffers and the GPUs.
        LeonardoLike = "leonardo-like" | "leonardo",
        /// Its Booster: 6,000 nodes of 4 ranks on a Dragonfly+. Published: groups and NICs. Estimated: links, latencies, buffers and the GPUs.
        JupiterLike = "jupiter-like" | "jupiter",
        /// 3,456 nodes of 64 ranks on Aries, in groups of 16 x 6. Published: sizes and links. Estimated: rates, latencies and buffers.
        ThetaLike = "theta-like" | "theta",
        /// 158,976 nodes of 4 ranks on a torus of six dimensions. Published: the nodes. Estimated: all else.
        FugakuLike = "fugaku-like" | "fugaku",
        /// As many nodes as needed, each of 8 H100 GPUs on NVSwitch, on an NDR fat-tree of 8 rails. Published: rates. Estimated: latencies and buffers.
        DgxH100 = "dgx-h100" | "dgx",
        /// 128 of those nodes on an NDR fat-tree of 8 rails. Published: sizes, rails and rates. Estimated: latencies and buffers.
        DgxSuperpodLike = "dgx-superpod-like" | "dgx-superpod" | "superpod",
    }
}

impl Preset {
    /// The preset's settings, for the user's own to be laid over.
    pub fn settings(self) -> Settings {
        let mut settings = self.base().map_or_else(Settings::default, Self::settings);
        for (key, value) in self.differences().lines().filter_map(|line| line.split_once('=')) {
            settings.set(key, value).expect("a preset is valid");
        }
        // What a preset says of all classes of link is listed with each of them.
        settings.named.clear();
        settings.link_bandwidth = None;
        settings.link_latency = None;
        settings
    }

    /// The preset that it is laid over.
    fn base(self) -> Option<Self> {
        match self {
            Self::FrontierLike | Self::AuroraLike => Some(Self::SlingshotLike),
            Self::LumiLike => Some(Self::FrontierLike),
            Self::LeonardoLike => Some(Self::HdrFatTree),
            Self::JupiterLike | Self::DgxH100 | Self::RoceFatTree => Some(Self::NdrFatTree),
            Self::DgxSuperpodLike => Some(Self::DgxH100),
            Self::UecFatTree => Some(Self::RoceFatTree),
            Self::ThetaLike => Some(Self::AriesLike),
            _ => None,
        }
    }

    fn differences(self) -> &'static str {
        match self {
            Self::Dragonfly => "",
            Self::FatTree => "topology.kind = fat-tree",
            Self::HyperX => "topology.kind = hyperx",
            Self::DragonflyPlus => "topology.kind = dragonfly-plus",
            Self::TaperedFatTree => "topology.kind = fat-tree\ntopology.taper = 2",
            Self::Torus => "topology.kind = torus",
            Self::Mesh => "topology.kind = torus\ntopology.wrap = false",
            Self::SlimFly => "topology.kind = slim-fly",
            Self::FrontierLike => systems::FRONTIER,
            Self::AuroraLike => systems::AURORA,
            Self::LumiLike => systems::LUMI,
            Self::LeonardoLike => systems::LEONARDO,
            Self::JupiterLike => systems::JUPITER,
            Self::ThetaLike => systems::THETA,
            Self::FugakuLike => systems::FUGAKU,
            Self::DgxH100 => systems::DGX_H100,
            Self::DgxSuperpodLike => systems::DGX_SUPERPOD,
            Self::Manycore => {
                "node.ranks = 32
                 nic.message_rate = 50e6
                 nic.overload.messages = 64
                 nic.overload.alpha = 0.05
                 nic.overload.ranks = 16
                 nic.overload.beta = 0.4"
            }
            Self::AriesLike => {
                "topology.nodes_per_router = 4
                 topology.routers_per_group = 96
                 topology.global_links_per_router = 10
                 topology.groups = 6
                 link.node.bandwidth = 12.2 GB/s
                 link.local.bandwidth = 5.25 GB/s
                 link.global.bandwidth = 4.7 GB/s
                 link.latency = 10 ns
                 link.global.latency = 150 ns
                 switch.buffer = 32 KiB
                 packet.payload = 64 B
                 packet.header = 20 B
                 node.overhead = 550 ns
                 node.memory.overhead = 140 ns
                 node.memory.bandwidth = 45 GB/s
                 node.memory.rank_bandwidth = 10 GB/s
                 mpi.eager_limit = 4 KiB
                 nic.delay = 16 B: 600 ns, 32 B: 850 ns, 512 B: 850 ns, 4 KiB: 1 us, \
                     4097 B: 1.6 us, 16 KiB: 1.8 us, 256 KiB: 4.6 us, 1 MiB: 13 us"
            }
            Self::SlingshotLike => {
                "topology.nodes_per_router = 4
                 topology.routers_per_group = 32
                 topology.global_links_per_router = 10
                 topology.groups = 74
                 congestion = pairwise
                 node.nics = 4
                 link.bandwidth = 200 Gb/s
                 link.latency = 10 ns
                 link.global.latency = 560 ns
                 switch.latency = 350 ns
                 switch.buffer = 512 KiB
                 packet.payload = 2 KiB
                 packet.header = 60 B
                 node.overhead = 750 ns
                 node.memory.overhead = 140 ns
                 node.memory.bandwidth = 68 GB/s
                 node.memory.rank_bandwidth = 25 GB/s
                 mpi.eager_limit = 16 KiB
                 mpi.inject_limit = 192 B
                 nic.delay = 64 B: 0 ns, 512 B: 920 ns, 4 KiB: 1.14 us, 16 KiB: 1.14 us, \
                     16385 B: 2.59 us, 32 KiB: 2.59 us, 256 KiB: 3.24 us, 2 MiB: 8.7 us"
            }
            Self::EdrFatTree => {
                "topology.kind = fat-tree
                 topology.down = 18x18x36
                 link.node.latency = 10 ns
                 link.local.latency = 50 ns
                 switch.latency = 90 ns
                 switch.buffer = 128 KiB
                 packet.header = 30 B
                 node.overhead = 122 ns
                 node.memory.bandwidth = 94 GB/s
                 node.memory.rank_bandwidth = 12 GB/s
                 mpi.eager_limit = 16 KiB
                 mpi.eager_cost = 32 B: 0 ns, 1 KiB: 62 ns, 8 KiB: 592 ns
                 nic.delay = 16 B: 610 ns, 128 B: 740 ns, 256 B: 950 ns, 1 KiB: 1.1 us, \
                     2 KiB: 1.53 us, 4 KiB: 2.06 us, 8 KiB: 2.65 us, 16 KiB: 3.62 us, \
                     16385 B: 3.73 us, 32 KiB: 3.73 us, 128 KiB: 5 us, 256 KiB: 4.4 us, \
                     1 MiB: 5.4 us"
            }
            Self::HdrFatTree => {
                "topology.kind = fat-tree
                 topology.down = 20x40
                 link.bandwidth = 200 Gb/s
                 link.node.latency = 10 ns
                 link.local.latency = 50 ns
                 switch.latency = 130 ns
                 packet.header = 30 B
                 node.overhead = 125 ns
                 mpi.eager_limit = 16 KiB
                 nic.delay = 8 B: 610 ns, 64 B: 740 ns, 512 B: 1.01 us, 4 KiB: 2.28 us, \
                     16 KiB: 2.28 us, 16385 B: 3.55 us, 32 KiB: 3.55 us, 256 KiB: 2.8 us, \
                     2 MiB: 3.95 us"
            }
            Self::RoceFatTree => {
                "topology.down = auto
                 routing = ecmp
                 congestion = dcqcn
                 switch.flow_control = pfc
                 switch.latency = 500 ns
                 switch.buffer = 2 MiB
                 packet.header = 82 B"
            }
            Self::UecFatTree => {
                "routing = reps
                 congestion = nscc
                 switch.flow_control = trim
                 switch.store_and_forward = true
                 packet.header = 64 B"
            }
            Self::NdrFatTree => {
                "topology.kind = fat-tree
                 topology.down = 32x64
                 link.bandwidth = 400 Gb/s
                 link.node.latency = 10 ns
                 link.local.latency = 50 ns
                 switch.latency = 130 ns
                 switch.buffer = 512 KiB
                 packet.header = 30 B
                 node.overhead = 200 ns
                 node.memory.bandwidth = 200 GB/s
                 mpi.eager_limit = 16 KiB
                 nic.delay = 8 B: 1.02 us, 64 B: 1.15 us, 512 B: 1.66 us, 4 KiB: 2.78 us, \
                     16 KiB: 2.78 us, 16385 B: 3.55 us, 32 KiB: 3.55 us, 256 KiB: 2.8 us, \
                     2 MiB: 3.95 us"
            }
        }
    }
}

//! The machines that have names.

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
        /// A self-sizing Dragonfly of 32-rank nodes whose one NIC slows down under overload.
        Manycore = "manycore",
        /// 2,304 nodes in the manner of Cray Aries, with each group fully connected.
        AriesLike = "aries-like",
        /// 9,472 nodes of four NICs in the manner of Slingshot-11 on Frontier.
        SlingshotLike = "slingshot-like",
        /// 11,664 nodes on three levels of 36-port InfiniBand EDR switches.
        EdrFatTree = "edr-fat-tree",
        /// 800 nodes on two levels of 40-port InfiniBand HDR switches.
        HdrFatTree = "hdr-fat-tree",
    }
}

impl Preset {
    /// The preset's settings, for the user's own to be laid over.
    pub fn settings(self) -> Settings {
        let mut settings = Settings::default();
        for (key, value) in self.differences().lines().filter_map(|line| line.split_once('=')) {
            settings.set(key, value).expect("a preset is valid");
        }
        // What a preset says of all classes of link is listed with each of them.
        settings.named.clear();
        settings.link_bandwidth = None;
        settings.link_latency = None;
        settings
    }

    fn differences(self) -> &'static str {
        match self {
            Self::Dragonfly => "",
            Self::FatTree => "topology.kind = fat-tree",
            Self::HyperX => "topology.kind = hyperx",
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
                 link.node.bandwidth = 10 GB/s
                 link.local.bandwidth = 5.25 GB/s
                 link.global.bandwidth = 4.7 GB/s
                 link.latency = 10 ns
                 link.global.latency = 150 ns
                 switch.buffer = 32 KiB
                 packet.payload = 64 B
                 packet.header = 20 B
                 node.overhead = 550 ns
                 node.memory.bandwidth = 80 GB/s
                 node.memory.rank_bandwidth = 10 GB/s"
            }
            Self::SlingshotLike => {
                "topology.nodes_per_router = 4
                 topology.routers_per_group = 32
                 topology.global_links_per_router = 10
                 topology.groups = 74
                 node.nics = 4
                 link.bandwidth = 200 Gb/s
                 link.latency = 10 ns
                 link.global.latency = 150 ns
                 switch.latency = 350 ns
                 packet.payload = 2 KiB
                 packet.header = 60 B
                 node.overhead = 750 ns
                 node.memory.rank_bandwidth = 25 GB/s"
            }
            Self::EdrFatTree => {
                "topology.kind = fat-tree
                 topology.down = 18x18x36
                 link.node.latency = 10 ns
                 link.local.latency = 50 ns
                 switch.latency = 90 ns
                 switch.buffer = 128 KiB
                 packet.header = 30 B
                 node.overhead = 450 ns
                 node.memory.bandwidth = 120 GB/s
                 node.memory.rank_bandwidth = 12 GB/s"
            }
            Self::HdrFatTree => {
                "topology.kind = fat-tree
                 topology.down = 20x40
                 link.bandwidth = 200 Gb/s
                 link.node.latency = 10 ns
                 link.local.latency = 50 ns
                 switch.latency = 130 ns
                 packet.header = 30 B
                 node.overhead = 450 ns"
            }
        }
    }
}

//! Today's systems. Each is laid over a like system, or over the preset of its kind of network, which has the latencies
//! and the hosts' costs.

/// The links between its GPUs are uneven, and stand here as a switch.
pub(super) const FRONTIER: &str = "
    topology.rails = 4
    node.ranks = 8
    gpu.fabric = switched
    gpu.bandwidth = 120 GB/s
    gpu.speed = 191 Tflop/s
    gpu.memory_bandwidth = 1600 GB/s";

pub(super) const AURORA: &str = "
    topology.nodes_per_router = 2
    topology.global_links_per_router = 11
    topology.groups = 166
    topology.rails = 2
    node.nics = 8
    node.ranks = 12
    gpu.fabric = switched
    gpu.bandwidth = 80 GB/s
    gpu.speed = 300 Tflop/s
    gpu.memory_bandwidth = 1600 GB/s";

pub(super) const LUMI: &str = "
    topology.global_links_per_router = 15
    topology.groups = 24";

pub(super) const LEONARDO: &str = "
    topology.kind = dragonfly-plus
    topology.down = auto
    topology.nodes_per_router = 10
    topology.leaves_per_group = 18
    topology.spines_per_group = 18
    topology.global_links_per_router = 18
    topology.groups = 19
    topology.rails = 2
    link.node.bandwidth = 100 Gb/s
    link.global.latency = 150 ns
    node.nics = 4
    node.ranks = 4
    gpu.fabric = direct
    gpu.bandwidth = 240 GB/s
    gpu.speed = 312 Tflop/s
    gpu.memory_bandwidth = 1600 GB/s";

pub(super) const JUPITER: &str = "
    topology.kind = dragonfly-plus
    topology.down = auto
    topology.nodes_per_router = 16
    topology.leaves_per_group = 15
    topology.spines_per_group = 16
    topology.parallel_links = 2
    topology.global_links_per_router = 24
    topology.groups = 25
    link.node.bandwidth = 200 Gb/s
    link.global.latency = 150 ns
    node.nics = 4
    node.ranks = 4
    gpu.fabric = direct
    gpu.bandwidth = 360 GB/s
    gpu.memory_bandwidth = 4000 GB/s";

pub(super) const THETA: &str = "
    topology.group_widths = 16x6
    topology.parallel_links = 1x3
    topology.global_links_per_router = 4
    topology.groups = 9
    node.ranks = 64";

/// The short dimensions come first, so that a job fills whole units of twelve nodes.
pub(super) const FUGAKU: &str = "
    topology.kind = torus
    topology.widths = 2x3x2x24x23x24
    link.node.bandwidth = 40.8 GB/s
    link.local.bandwidth = 6.8 GB/s
    link.latency = 20 ns
    switch.latency = 60 ns
    switch.buffer = 128 KiB
    packet.payload = 1920 B
    packet.header = 64 B
    node.ranks = 4";

pub(super) const DGX_H100: &str = "
    topology.down = auto
    topology.rails = 8
    routing = adaptive
    node.nics = 8
    node.ranks = 8
    gpu.fabric = switched";

pub(super) const DGX_SUPERPOD: &str = "
    topology.down = 4x32
    topology.parallel_links = 2";

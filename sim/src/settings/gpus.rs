//! What follows from the settings of GPU nodes.

use tracewind_workload::{Bandwidth, Bytes, Hardware, Time};

use super::{Binding, GpuFabric, Model, Settings};
use crate::NodeId;

impl Settings {
    /// Whether each rank is a GPU on an inner fabric.
    pub(crate) fn has_gpus(&self) -> bool {
        self.gpu_fabric != GpuFabric::None
    }

    pub(crate) fn has_domains(&self) -> bool {
        self.has_gpus() && self.gpu_domain_nodes > 1
    }

    /// A number that the nodes of one inner fabric have in common.
    pub(crate) fn domain(&self, node: NodeId) -> u32 {
        if self.has_domains() { node.0 / self.gpu_domain_nodes } else { node.0 }
    }

    /// The time of a kernel by the roofline: that of its arithmetic or of its memory traffic, whichever is longer.
    pub(crate) fn roofline(&self, flops: u64, bytes: Bytes) -> Time {
        let arithmetic = Time((flops as f64 * 1e3 / self.gpu_speed.0) as u64);
        arithmetic
            .max(self.gpu_memory_bandwidth.time_for(bytes))
            .min(Time::LIMIT)
            .scaled(self.compute_scale)
    }

    /// What NCCL plans with on nodes that have so many NICs of this rate.
    pub(crate) fn hardware(&self, count: u32, rate: Bandwidth) -> Hardware {
        let nics = |count: f64| Bandwidth::from_bytes_per_second(count * rate.bytes_per_second());
        let nodes = if self.has_domains() { self.gpu_domain_nodes } else { 1 };
        Hardware {
            inner: if self.has_gpus() { self.gpu_bandwidth } else { self.rank_bandwidth },
            network: nics((count / self.node_ranks).max(1).into()),
            node_network: nics(f64::from(count) * f64::from(nodes)),
            nics: count * nodes,
            ranks: self.node_ranks * nodes,
            shares_nics_in_blocks: self.binding == Binding::Block,
            has_ll128: self.nccl_ll128,
            // The fast model gains only on long messages, and a ring takes as long in few as in many.
            has_unlimited_buffers: self.model == Model::Fast,
        }
    }
}

//! What a run will cost, worked out without running it.

use tracewind_workload::{Access, Bytes, CollectiveKind, Op, Rank, SendMode};

use super::{Placed, Simulation};
use crate::protocol::Site;

/// The most members of an all-to-all whose messages are counted.
const SAMPLE: u32 = 64;

/// The size of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// About the packets of one pass of every job, without those of congestion control.
    pub packets: u64,
    /// A rough bound on the memory that the run needs, beside the loaded workloads.
    pub memory: Bytes,
}

impl Simulation<'_> {
    /// What the run will cost. This reads every operation once.
    pub fn estimate(&self) -> Estimate {
        let (machine, settings) = (&self.config.machine, self.settings());
        let ports =
            machine.routers().map(|router| u64::from(machine.wiring().ports(router))).sum::<u64>()
                + u64::from(machine.nodes() * (settings.nics + 1));
        let lanes =
            u64::from(self.config.queues.per_class().unwrap_or(4) * self.config.channels.local);
        let per_port = 200 + 8 * lanes + if settings.link_series { 2048 } else { 0 };
        let programs = self.jobs.iter().flat_map(|job| job.workload.programs());
        let ranks: u64 = programs
            .map(|program| {
                1024 + program.ops.len() as u64 * if program.graph.is_some() { 5 } else { 1 }
            })
            .sum();
        // Even a saturated network leaves most buffers far from full.
        let buffered = (ports * settings.buffer.0 / u64::from(self.config.full_packet) / 4)
            .min(self.packets());
        Estimate {
            packets: self.packets(),
            memory: Bytes((1 << 20) + ports * per_port + ranks + buffered * 64),
        }
    }

    pub(super) fn packets(&self) -> u64 {
        *self.packets.get_or_init(|| {
            self.jobs.iter().map(|job| self.packets_of(job)).fold(0, u64::saturating_add)
        })
    }

    fn packets_of(&self, job: &Placed) -> u64 {
        let settings = self.settings();
        if settings.ideal_latency.is_some() {
            return 0;
        }
        let data = |bytes: Bytes| {
            if bytes <= settings.payload { 1 } else { bytes.0.div_ceil(settings.payload.0) }
        };
        let send =
            |bytes: Bytes, mode| data(bytes) + 2 * u64::from(settings.needs_handshake(bytes, mode));
        let mut packets = 0u64;
        for (program, &Site { node, .. }) in job.workload.programs().iter().zip(&job.sites) {
            let mut add = |to: Rank, count: u64| {
                packets = packets.saturating_add(if job.sites[to.index()].node == node {
                    0
                } else {
                    count
                });
            };
            for op in &program.ops {
                match *op {
                    Op::Send { to, bytes, mode, .. } => add(to, send(bytes, mode)),
                    Op::Remote { access: Access::Put | Access::Get, target, bytes, .. } => {
                        add(target, data(bytes) + 1)
                    }
                    Op::Remote { access: Access::Atomic, target, bytes, .. } => {
                        add(target, 2 * data(bytes))
                    }
                    Op::Remote { target, bytes, .. } => add(target, data(bytes)),
                    Op::Collective { id, member, .. } => {
                        let collective = &job.workload.collectives()[id.index()];
                        let members = job.workload.members(collective.comm);
                        let count = members.len() as u32;
                        // Where each member sends to all, a large collective is judged by a sample of them.
                        let stands_for = if collective.kind == CollectiveKind::Alltoall {
                            count.div_ceil(SAMPLE)
                        } else {
                            1
                        };
                        if !member.is_multiple_of(stands_for) {
                            continue;
                        }
                        for transfer in job.schedules.sends(id, member) {
                            let senders = u64::from(stands_for.min(count - member));
                            add(
                                transfer.to,
                                send(transfer.bytes, SendMode::Standard).saturating_mul(senders),
                            );
                        }
                    }
                    _ => {}
                }
            }
        }
        packets
    }
}

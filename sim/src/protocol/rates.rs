//! What a rank's sums and copies in a collective take.

use tracewind_workload::{Bandwidth, Bytes, Copies, Library, Time, Work};

use crate::Settings;

/// `MPI_Reduce_local` on data that is not in the cache. Open MPI has vector instructions for it from 4.1 on.
const OPEN_MPI_SUMS: Bandwidth = Bandwidth::from_bytes_per_second(11e9);
const MPICH_SUMS: Bandwidth = Bandwidth::from_bytes_per_second(3.5e9);
/// `MPI_Pack` of a short block, or packing and unpacking it as part of a new datatype.
const SINGLE_BLOCK: Time = Time::from_ns(20);

/// The rates are in picoseconds for a byte.
pub(super) struct Rates {
    /// What a block takes beyond its bytes, if it is handled by itself.
    block: Time,
    sum: f64,
    copy: f64,
    /// Whether a GPU copies, in its own memory.
    is_copied_on_gpu: bool,
    /// That of the memory which a node's ranks share.
    memory: f64,
    /// The bytes of a sum or a copy that do not reach that memory.
    cache: Bytes,
}

impl Rates {
    pub(super) fn new(settings: &Settings, is_memory_shared: bool) -> Self {
        let per_byte = |rate: Bandwidth| 1e12 / rate.bytes_per_second();
        let is_open_mpi = settings.algorithms.library() == Library::OpenMpi;
        let usual = if is_open_mpi { OPEN_MPI_SUMS } else { MPICH_SUMS };
        let is_copying_free = settings.copy_bandwidth == Bandwidth::INFINITE;
        let is_copied_on_gpu = settings.has_gpus() && !is_copying_free;
        // A copy reads each byte, and writes it.
        let on_gpu = 2.0 * per_byte(settings.gpu_memory_bandwidth);
        Self {
            block: if is_copying_free { Time::ZERO } else { SINGLE_BLOCK },
            sum: per_byte(settings.sum_bandwidth.unwrap_or(usual)),
            copy: if is_copied_on_gpu { on_gpu } else { per_byte(settings.copy_bandwidth) },
            is_copied_on_gpu,
            memory: if is_memory_shared { per_byte(settings.memory_bandwidth) } else { 0.0 },
            cache: settings.cache,
        }
    }

    /// Copies that `sharers` ranks of a node make at once.
    #[inline(always)]
    pub(super) fn copies(&self, copies: Copies, sharers: u16) -> Time {
        self.copy_time(copies.bytes, sharers) + self.block * copies.blocks.into()
    }

    /// The work on a round's `bytes`, on a node that has `sharers` ranks.
    #[inline(always)]
    pub(super) fn work(&self, work: Work, bytes: Bytes, sharers: u16) -> Time {
        match work {
            Work::Nothing => Time::ZERO,
            Work::SumAlone => self.time(self.sum, bytes, 1),
            Work::Sum => self.time(self.sum, bytes, sharers),
            Work::Shuffle => self.copy_time(bytes, sharers) * 2,
        }
    }

    #[inline(always)]
    fn copy_time(&self, bytes: Bytes, sharers: u16) -> Time {
        self.time(self.copy, bytes, if self.is_copied_on_gpu { 0 } else { sharers })
    }

    /// What is free for one rank is free for all.
    #[inline(always)]
    fn time(&self, own: f64, bytes: Bytes, sharers: u16) -> Time {
        if own == 0.0 {
            return Time::ZERO;
        }
        let shared = bytes.0.saturating_sub(self.cache.0) as f64 * self.memory * f64::from(sharers);
        Time(((bytes.0 as f64 * own).max(shared) + 0.5) as u64)
    }
}

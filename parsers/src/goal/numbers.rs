//! Tags and CPUs that are larger than a workload's, as ATLAHS writes them. Only their equality counts.

use ahash::AHashMap;

/// The tags of a whole schedule.
#[derive(Default)]
pub(super) struct Tags(AHashMap<u64, u32>);

impl Tags {
    /// Tags from here on are numbered in order of first use.
    const LARGE: u32 = 1 << 31;

    #[inline]
    pub(super) fn number(&mut self, tag: u64) -> u32 {
        let next = Self::LARGE.saturating_add(self.0.len() as u32);
        if tag < u64::from(Self::LARGE) { tag as u32 } else { *self.0.entry(tag).or_insert(next) }
    }
}

/// The CPUs of one rank.
pub(super) struct Cpus {
    /// Per CPU of the workload, the schedule's CPU that has it.
    owners: [Option<u64>; 256],
    moved: AHashMap<u64, u8>,
    /// How many found none free, and share one as they do in LogGOPSim.
    pub(super) sharing: u64,
}

impl Default for Cpus {
    fn default() -> Self {
        Self { owners: [None; 256], moved: AHashMap::new(), sharing: 0 }
    }
}

impl Cpus {
    #[inline]
    pub(super) fn number(&mut self, cpu: u64) -> u8 {
        if self.owners.get_mut(cpu as usize).is_some_and(|owner| *owner.get_or_insert(cpu) == cpu) {
            return cpu as u8;
        }
        *self.moved.entry(cpu).or_insert_with(|| {
            let Some(free) = self.owners.iter().position(Option::is_none) else {
                self.sharing += 1;
                return cpu as u8;
            };
            self.owners[free] = Some(cpu);
            free as u8
        })
    }
}

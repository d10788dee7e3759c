//! The overload model: a NIC that slows down with too many messages in flight, or too many ranks using it.

use ahash::AHashMap;

use super::LocalRank;
use crate::Settings;
use crate::ids::Address;

#[derive(Clone, Copy, Default)]
struct Usage {
    messages: u32,
    ranks: u32,
}

pub(super) struct Overload {
    /// Each a knee, and the slope beyond it.
    messages: (f64, f64),
    ranks: (f64, f64),
    /// A proxy is the NIC's only user.
    proxied: bool,
    nics: AHashMap<Address, Usage>,
    /// Per rank, its messages in flight.
    in_flight: Vec<u32>,
}

impl Overload {
    pub(super) fn new(settings: &Settings, ranks: usize, proxied: bool) -> Option<Self> {
        let knee = |knee: Option<u32>| knee.map_or(f64::INFINITY, f64::from);
        settings.overload_messages.or(settings.overload_ranks).map(|_| Self {
            messages: (knee(settings.overload_messages), settings.overload_alpha),
            ranks: (knee(settings.overload_ranks), settings.overload_beta),
            proxied,
            nics: AHashMap::new(),
            in_flight: vec![0; ranks],
        })
    }

    /// Counts `change` more messages in flight from `rank`, and returns the factor on the NIC's service time.
    pub(super) fn count(&mut self, nic: Address, rank: LocalRank, change: i32) -> f64 {
        let (usage, own) = (self.nics.entry(nic).or_default(), &mut self.in_flight[rank.index()]);
        usage.ranks -= u32::from(*own > 0);
        *own = own.saturating_add_signed(change);
        usage.ranks += u32::from(*own > 0);
        usage.messages = usage.messages.saturating_add_signed(change);
        let factor = |count: u32, (knee, slope): (f64, f64)| {
            1.0 + slope * (f64::from(count) / knee - 1.0).max(0.0)
        };
        factor(usage.messages, self.messages)
            * factor(if self.proxied { 1 } else { usage.ranks }, self.ranks)
    }
}

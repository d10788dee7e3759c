//! SADP, with a switch to SAOP while any leaf reports a hot spot.

use std::sync::Arc;

use tracewind_workload::Time;

use super::{Descent, down_or, first_free};
use crate::policy::{Channels, Move, Route, Routing, Survey, View};
use crate::topology::{FatTree, Formula, Wiring};
use crate::{LinkClass, RouterId, RoutingSwitch, Settings};

/// What a leaf counts for one NIC.
#[derive(Clone, Copy, Default)]
struct Count {
    /// An eighth fades each period, so that the last node to finish a uniform exchange does not look hot.
    bytes: u64,
    /// A hashed bit for each sender of this period.
    senders: u64,
}

#[derive(Clone, Copy, Default)]
struct Leaf {
    raised: bool,
    /// Periods in a row that speak for changing the bit.
    streak: u32,
    /// Whether it is among the `active`.
    listed: bool,
}

struct PatternAware {
    wiring: Arc<FatTree>,
    period: Time,
    ratio: f64,
    senders: u32,
    periods: u32,
    /// The time for a bit to go up the tree and come down.
    delay: Time,
    counts: Vec<Count>,
    leaves: Vec<Leaf>,
    /// The leaves that have counted something in this period, or have a streak or their bit up.
    active: Vec<RouterId>,
    period_end: Time,
    raised: bool,
    switches: Vec<RoutingSwitch>,
}

pub(crate) fn pattern_aware(wiring: Arc<FatTree>, settings: &Settings) -> Box<dyn Routing> {
    let nics = wiring.leaves() * wiring.terminals();
    Box::new(PatternAware {
        period: settings.detector_period,
        ratio: settings.detector_ratio,
        senders: settings.detector_senders.min(nics / 2),
        periods: settings.detector_periods,
        delay: (settings.latency(LinkClass::Local) + settings.switch_latency)
            * wiring.diameter().into(),
        counts: vec![Count::default(); nics as usize],
        leaves: vec![Leaf::default(); wiring.leaves() as usize],
        active: Vec::new(),
        period_end: settings.detector_period,
        raised: false,
        switches: Vec::new(),
        wiring,
    })
}

impl PatternAware {
    /// Whether one of the leaf's NICs was hot in the period that has ended. Starts the next count.
    fn is_hot(&mut self, survey: &Survey, leaf: RouterId) -> bool {
        let terminals = self.wiring.terminals() as usize;
        let counts = &mut self.counts[leaf.index() * terminals..][..terminals];
        let total: u64 = counts.iter().map(|count| count.bytes).sum();
        // Less keeps the bit up than raises it, so that it does not flutter.
        let raised = self.leaves[leaf.index()].raised;
        let (ratio, senders) = if raised {
            ((1.0 + self.ratio) / 2.0, self.senders / 2)
        } else {
            (self.ratio, self.senders)
        };
        let hot = counts.iter().zip(0..).any(|(count, port)| {
            let siblings = (total - count.bytes) as f64 / (terminals - 1).max(1) as f64;
            count.senders.count_ones() >= senders
                && count.bytes as f64 > ratio * siblings
                && survey.port(leaf, port).is_some_and(|port| port.waiting > 0)
        });
        counts
            .iter_mut()
            .for_each(|count| *count = Count { bytes: count.bytes - count.bytes / 8, senders: 0 });
        hot
    }
}

impl Routing for PatternAware {
    fn channels(&self) -> Channels {
        Channels::local(1)
    }

    fn senses(&self) -> bool {
        false
    }

    fn hop_bound(&self) -> u32 {
        self.wiring.diameter()
    }

    #[inline(always)]
    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let hot_spot = self
            .switches
            .iter()
            .rev()
            .find(|switch| switch.at <= view.now())
            .is_some_and(|switch| switch.hot_spot);
        let key = if hot_spot { route.source_nic() } else { route.destination_nic() };
        down_or(&self.wiring, view, route, Descent::ByDestination, |wiring, view, route| {
            first_free(wiring, view, route, key)
        })
    }

    #[inline]
    fn arrived(&mut self, route: &Route, bytes: u32, now: Time) {
        if self.active.is_empty() {
            self.period_end = self.period * (now.0 / self.period.0 + 1);
        }
        let terminals = self.wiring.terminals();
        let count = &mut self.counts[route.destination_nic().number(terminals) as usize];
        count.bytes += u64::from(bytes);
        count.senders |=
            1 << (route.source_nic().number(terminals).wrapping_mul(0x9e37_79b9) >> 26);
        if !std::mem::replace(&mut self.leaves[route.destination().index()].listed, true) {
            self.active.push(route.destination());
        }
    }

    fn observes(&self) -> bool {
        true
    }

    fn alarm(&self) -> Option<Time> {
        (!self.active.is_empty()).then(|| self.period_end - Time(1))
    }

    fn end_window(&mut self, survey: &Survey) -> bool {
        let end = survey.now();
        if end < self.period_end {
            return self.raised;
        }
        self.period_end = self.period * (end.0 / self.period.0 + 1);
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&id| {
            let hot = self.is_hot(survey, id);
            let leaf = &mut self.leaves[id.index()];
            leaf.streak = if hot == leaf.raised { 0 } else { leaf.streak + 1 };
            if leaf.streak >= self.periods {
                leaf.raised = hot;
                leaf.streak = 0;
            }
            leaf.listed = leaf.raised || leaf.streak > 0;
            leaf.listed
        });
        self.raised = active.iter().any(|leaf| self.leaves[leaf.index()].raised);
        self.active = active;
        self.raised
    }

    fn signal(&mut self, raised: bool, at: Time) {
        self.switches.push(RoutingSwitch { at: at + self.delay, hot_spot: raised });
    }

    fn switches(&self) -> &[RoutingSwitch] {
        &self.switches
    }
}

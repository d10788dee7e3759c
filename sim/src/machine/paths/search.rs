//! Bellman and Ford's search, for many destinations at once. Each has a lane of the processor's vectors.
//!
//! It runs over *states*. A state is a router, or under up-down routing a router and whether the packet has gone down.

use super::{Edge, Remainder, SHORT_PATH, UNREACHABLE};
use crate::{RouterId, SetupError};

pub(super) const LANES: usize = 64;
/// A search settles in as many passes as its longest path has links, and a packet counts no more than this.
const MAX_PASSES: u32 = 256;

/// A link that leaves a state.
#[derive(Clone, Copy)]
struct Step {
    to: u32,
    /// Its position among its router's links.
    link: u16,
    cost: u8,
    is_down: bool,
}

/// The most that any best path from a state takes.
#[derive(Clone, Copy, PartialEq)]
struct Worst {
    hops: [u8; LANES],
    /// For a packet that is going up, and one that is going down.
    stages: [[u8; LANES]; 2],
}

const NOTHING: Worst = Worst { hops: [0; LANES], stages: [[0; LANES]; 2] };

pub(super) struct Search {
    /// By state.
    steps: Vec<Vec<Step>>,
    costs: Vec<[u16; LANES]>,
    worst: Vec<Worst>,
    states_per_router: usize,
    has_equal_costs: bool,
}

impl Search {
    /// Takes each router's links.
    pub(super) fn new<'a>(routers: impl Iterator<Item = &'a [Edge]>, up_down: bool) -> Self {
        let states_per_router = if up_down { 2 } else { 1 };
        let mut steps = Vec::new();
        for edges in routers {
            for has_gone_down in [false, true].into_iter().take(states_per_router) {
                let links = edges.iter().zip(0..);
                let allowed = links.filter(|(it, _)| it.cost > 0 && (it.is_down || !has_gone_down));
                let step = |(&Edge { next, cost, is_down, .. }, link)| {
                    let to = if up_down { 2 * next.0 + u32::from(is_down) } else { next.0 };
                    Step { to, link, cost, is_down }
                };
                steps.push(allowed.map(step).collect());
            }
        }
        let (costs, worst) = (vec![[0; LANES]; steps.len()], vec![NOTHING; steps.len()]);
        let has_equal_costs = steps.iter().flatten().all(|step: &Step| step.cost == 1);
        Self { steps, costs, worst, states_per_router, has_equal_costs }
    }

    /// Unless `counts_stages`, every link of a short path may be taken to begin a stage.
    pub(super) fn run(
        &mut self,
        destinations: &[RouterId],
        counts_stages: bool,
    ) -> Result<(), SetupError> {
        self.costs.fill([UNREACHABLE; LANES]);
        for (lane, router) in destinations.iter().enumerate() {
            let states = &mut self.costs[router.index() * self.states_per_router..];
            states[..self.states_per_router].iter_mut().for_each(|costs| costs[lane] = 0);
        }
        let costs = &mut self.costs;
        settle(&self.steps, |state, steps| {
            let mut best = costs[state];
            for step in steps {
                for (best, onward) in best.iter_mut().zip(&costs[step.to as usize]) {
                    *best = (*best).min(onward.saturating_add(step.cost.into()));
                }
            }
            std::mem::replace(&mut costs[state], best) != best
        })?;

        if self.has_equal_costs {
            let most_stages = if self.states_per_router == 2 { 1 } else { u8::MAX };
            for (worst, costs) in self.worst.iter_mut().zip(&self.costs) {
                let hops =
                    costs.map(|cost| if cost == UNREACHABLE { 0 } else { cost.min(255) as u8 });
                *worst = Worst { hops, stages: [hops.map(|hops| hops.min(most_stages)); 2] };
            }
            let is_short = |state| u32::from(self.longest(state)) <= SHORT_PATH;
            if most_stages == 1 || !counts_stages && (0..self.worst.len()).all(is_short) {
                return Ok(());
            }
        }
        self.count_hops_and_stages()
    }

    fn count_hops_and_stages(&mut self) -> Result<(), SetupError> {
        self.worst.fill(NOTHING);
        let (costs, worst) = (&self.costs, &mut self.worst);
        settle(&self.steps, |state, steps| {
            let mut most = worst[state];
            for step in steps {
                let (is_best, onward) = (best_lanes(costs, state, step), &worst[step.to as usize]);
                let raise = |most: &mut [u8; LANES], onward: &[u8; LANES], added: u8| {
                    for lane in 0..LANES {
                        let candidate = onward[lane].saturating_add(added) & is_best[lane];
                        most[lane] = most[lane].max(candidate);
                    }
                };
                let stages = &onward.stages[usize::from(step.is_down)];
                raise(&mut most.hops, &onward.hops, 1);
                raise(&mut most.stages[0], stages, step.is_down.into());
                raise(&mut most.stages[1], stages, (!step.is_down).into());
            }
            std::mem::replace(&mut worst[state], most) != most
        })
    }

    /// Tells, for every 32 links of a state, which begin a best path in each lane.
    pub(super) fn best_ports(&self, state: usize, mut take: impl FnMut(usize, &[u32; LANES])) {
        for steps in self.steps[state].chunk_by(|a, b| a.link / 32 == b.link / 32) {
            // Bytes fill the vectors best.
            let mut bytes = [[0; LANES]; 4];
            for step in steps {
                let (own, bit) = (&mut bytes[usize::from(step.link / 8 % 4)], 1 << (step.link % 8));
                let is_best = best_lanes(&self.costs, state, step);
                own.iter_mut().zip(is_best).for_each(|(own, is_best)| *own |= is_best & bit);
            }
            let word = |lane: usize| u32::from_le_bytes(std::array::from_fn(|it| bytes[it][lane]));
            take(usize::from(steps[0].link / 32), &std::array::from_fn(word));
        }
    }

    /// The most links of a best path from a state, in any lane.
    pub(super) fn longest(&self, state: usize) -> u8 {
        self.worst[state].hops.into_iter().fold(0, u8::max)
    }

    /// By lane.
    pub(super) fn remainders(&self, state: usize) -> impl Iterator<Item = Remainder> {
        let (costs, Worst { hops, stages: [up, down] }) = (&self.costs[state], &self.worst[state]);
        (0..LANES).map(|lane| Remainder {
            cost: costs[lane],
            hops: hops[lane],
            stages: [up[lane], down[lane]],
        })
    }
}

/// All ones in the lanes in which a step begins a best path.
#[inline(always)]
fn best_lanes(costs: &[[u16; LANES]], state: usize, step: &Step) -> [u8; LANES] {
    let (own, onward) = (&costs[state], &costs[step.to as usize]);
    let mut is_best = [0; LANES];
    for lane in 0..LANES {
        // Between two states that have no path the difference is 0, which no link costs.
        let saved = own[lane].saturating_sub(onward[lane]);
        is_best[lane] = if saved == step.cost.into() { u8::MAX } else { 0 };
    }
    is_best
}

/// Calls `update` on the states, forth and back, until it changes none. It gets the steps to states that have changed.
fn settle(
    steps: &[Vec<Step>],
    mut update: impl FnMut(usize, &[Step]) -> bool,
) -> Result<(), SetupError> {
    // By state, the counts of updates when it last changed, and when it last looked.
    let (mut changed, mut looked) = (vec![1u32; steps.len()], vec![0; steps.len()]);
    let (mut clock, mut news) = (1, Vec::<Step>::new());
    for pass in 0..MAX_PASSES {
        let before = clock;
        for turn in 0..steps.len() {
            let state = if pass % 2 == 0 { turn } else { steps.len() - 1 - turn };
            news.clear();
            news.extend(steps[state].iter().filter(|it| changed[it.to as usize] > looked[state]));
            looked[state] = clock;
            if !news.is_empty() && update(state, &news) {
                clock += 1;
                changed[state] = clock;
            }
        }
        if clock == before {
            return Ok(());
        }
    }
    Err(SetupError::Machine(format!(
        "some routers are more than {} links apart, which is the limit",
        MAX_PASSES - 2
    )))
}

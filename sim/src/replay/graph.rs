//! Runs a rank whose operations are ordered by a graph of dependencies, and take turns on its CPUs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracewind_workload::{Graph, Op, OpId, Time};

use super::ledger::Strand;
use super::{DONE, Event, POSTED, Replay};
use crate::Activity;

#[derive(Default)]
struct Cpu {
    /// What the CPU is busy with, and the chain to the end of that.
    work: Option<(Activity, Strand)>,
    /// Operations by the time at which they became ready, and then in the trace's order.
    ready: BinaryHeap<Reverse<(Time, OpId)>>,
}

pub(super) struct GraphState<'a> {
    graph: &'a Graph,
    /// Per operation, the dependencies that it still waits for.
    needs: Vec<u32>,
    cpus: Vec<Cpu>,
    /// Operations that wait for no more, and have not been looked at.
    freed: Vec<OpId>,
}

impl<'a> GraphState<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        let cpus = (0..=graph.last_cpu()).map(|_| Cpu::default()).collect();
        Self { graph, needs: Vec::new(), cpus, freed: Vec::new() }
    }

    fn cpu(&mut self, op: OpId) -> &mut Cpu {
        &mut self.cpus[usize::from(self.graph.cpu(op))]
    }

    /// Lets go the operations that wait for the start, or the end, of `op`.
    fn pass(&mut self, op: OpId, start: bool) {
        for edge in self.graph.successors(op).filter(|edge| edge.on_start == start) {
            self.needs[edge.to.index()] -= 1;
            if self.needs[edge.to.index()] == 0 {
                self.freed.push(edge.to);
            }
        }
    }
}

impl<'a> Replay<'a> {
    fn graph(&mut self, rank: u32) -> &mut GraphState<'a> {
        self.ranks[rank as usize].graph.as_mut().expect("the rank has a graph")
    }

    pub(super) fn start_graph(&mut self, rank: u32) {
        let state = self.graph(rank);
        state.needs = state.graph.in_degrees();
        state.freed.extend(
            (0..state.needs.len() as u32).rev().map(OpId).filter(|op| state.needs[op.index()] == 0),
        );
        self.dispatch(rank, self.ranks[rank as usize].strand);
    }

    /// A send has ended, or a receive's data has come.
    pub(super) fn complete_in_graph(&mut self, rank: u32, op: OpId, cause: Strand) {
        let state = &mut self.ranks[rank as usize];
        if matches!(state.ops[op.index()], Op::Send { .. }) {
            self.catch_up(rank, cause, Activity::Send);
            self.end_op(rank, op);
        } else {
            state.states[op.index()] |= DONE;
            if state.states[op.index()] & POSTED == 0 {
                return;
            }
            self.catch_up(rank, cause, Activity::Receive);
            self.graph(rank).cpu(op).ready.push(Reverse((cause.clock, op)));
        }
        self.dispatch(rank, cause);
    }

    /// An operation has had its turn on the CPU.
    pub(super) fn end_work(&mut self, rank: u32, op: OpId) {
        let (_, cause) = self.graph(rank).cpu(op).work.expect("the CPU is at work");
        self.catch_up(rank, cause, Activity::Idle);
        self.graph(rank).cpu(op).work = None;
        let issued = self.issue_op(rank, op, cause);
        if issued.ended && !issued.held {
            self.end_op(rank, op);
        }
        self.dispatch(rank, cause);
    }

    fn end_op(&mut self, rank: u32, op: OpId) {
        let state = &mut self.ranks[rank as usize];
        state.states[op.index()] |= DONE;
        state.next_op += 1;
        self.graph(rank).pass(op, false);
    }

    /// Accounts for the time since the rank's last event: as work if any CPU had some, else as `waiting`.
    fn catch_up(&mut self, rank: u32, cause: Strand, waiting: Activity) {
        let work = self
            .graph(rank)
            .cpus
            .iter()
            .filter_map(|cpu| cpu.work)
            .map(|(activity, _)| activity)
            .min();
        self.wait_for(rank, cause, work.unwrap_or(waiting));
    }

    /// Starts everything that can start now, as a consequence of `cause`.
    fn dispatch(&mut self, rank: u32, cause: Strand) {
        let ops = self.ranks[rank as usize].ops;
        loop {
            while let Some(op) = self.graph(rank).freed.pop() {
                // A receive is posted at once, and needs its CPU only when the data has come.
                let is_receive = matches!(ops[op.index()], Op::Recv { .. });
                if is_receive {
                    self.graph(rank).pass(op, true);
                }
                if !is_receive || self.post_receive(rank, op, cause) {
                    self.graph(rank).cpu(op).ready.push(Reverse((cause.clock, op)));
                }
            }
            let mut idle = self.graph(rank).cpus.iter_mut().filter(|cpu| cpu.work.is_none());
            let Some(Reverse((_, op))) = idle.find_map(|cpu| cpu.ready.pop()) else { break };
            let mut end = cause;
            let activity = match ops[op.index()] {
                send @ Op::Send { .. } => {
                    end.pay(self.cost(send));
                    Activity::Overhead
                }
                Op::Recv { .. } => {
                    end.pay(self.receive_cost(rank, end.clock, 1));
                    Activity::Overhead
                }
                work => {
                    let time = self.compute_time(work);
                    end.clock += time;
                    end.path.compute += time;
                    Activity::Compute
                }
            };
            self.graph(rank).cpu(op).work = Some((activity, end));
            self.timer(rank, end.clock, Event::Worked(rank, op));
            if !matches!(ops[op.index()], Op::Recv { .. }) {
                self.ranks[rank as usize].states[op.index()] |= POSTED;
                self.graph(rank).pass(op, true);
            }
        }
        let state = &self.ranks[rank as usize];
        if state.next_op as usize == ops.len() && !state.finished {
            self.finish(rank);
        }
    }
}

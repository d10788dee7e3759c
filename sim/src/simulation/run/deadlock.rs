//! Tells when a network has deadlocked, and why.

use tracewind_workload::Time;

use super::Run;
use crate::fabric::Fabric;
use crate::protocol::Message;
use crate::{FlowControlKind, RunError};

/// A link that is paused for so long without a break never resumes. The watchdogs of switches take the same view.
const LONGEST_PAUSE: Time = Time::from_ns(200_000_000);

/// The same for a packet that waits for credits, in the times of a packet.
const LONGEST_WAIT: u64 = 1_000_000;

impl<F: Fabric<Message>> Run<'_, F> {
    pub(super) fn deadlock(&self) -> RunError {
        if !self.simulation.config.may_deadlock() {
            return RunError::Deadlock(self.engine.now());
        }
        let name = self.simulation.settings().routing.as_deref().unwrap_or_default();
        let cycle = self.simulation.walk().err().map(|cycle| format!("; {cycle}"));
        RunError::Policy(format!(
            "the network deadlocked at {:.3} under routing `{name}`{}",
            self.engine.now(),
            cycle.unwrap_or_default()
        ))
    }

    pub(super) fn pauses(&self) -> bool {
        self.simulation.settings().flow_control == FlowControlKind::Pfc
    }

    /// Beside a background job a deadlock never lets the run fall quiet. A lower class may be paused for any time.
    pub(super) fn watch_pauses(&mut self) -> Result<(), RunError> {
        if !self.pauses() || !self.directory.watched || self.simulation.config.classes.of_jobs() > 1
        {
            return Ok(());
        }
        let now = self.engine.now();
        let outputs =
            self.engine.shards.iter_mut().filter_map(|shard| shard.protocol.fabric.outputs());
        match outputs.filter_map(|outputs| outputs.oldest_stall()).min() {
            Some(since) if now - since > LONGEST_PAUSE => Err(RunError::PauseDeadlock(since)),
            _ => Ok(()),
        }
    }

    /// The same for a user's routing, whose cycles of channels the walks before the run may have missed.
    pub(super) fn watch_credits(&mut self) -> Result<(), RunError> {
        let (config, now) = (&self.simulation.config, self.now());
        let limit = config.longest_packet_time() * LONGEST_WAIT;
        if !config.may_deadlock() || !self.directory.watched || now < self.next_watch {
            return Ok(());
        }
        self.next_watch = now + Time(limit.0 / 4);
        match self.protocols().filter_map(|it| it.fabric.oldest_waiting()).min() {
            Some(born) if now - born > limit && config.classes.of_jobs() == 1 => {
                Err(RunError::Policy(format!(
                    "under routing `{}` a packet has waited since {born:.3}, for the time of a million others; \
                     the network has deadlocked, or starves it",
                    self.simulation.settings().routing.as_deref().unwrap_or_default()
                )))
            }
            _ => Ok(()),
        }
    }
}

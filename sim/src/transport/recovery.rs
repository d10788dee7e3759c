//! The time that lost packets cost each NIC, for the critical path.

use tracewind_workload::Time;

use crate::ids::{NicId, TransferId};

pub(super) struct RecoveryTimes {
    /// By NIC, all its time on packets that it has sent again, and in waiting to.
    spent: Vec<Time>,
    /// By transfer, its NIC's total when it came.
    before: Vec<Time>,
}

impl RecoveryTimes {
    pub(super) fn new(nics: usize) -> Self {
        Self { spent: vec![Time::ZERO; nics], before: Vec::new() }
    }

    pub(super) fn spend(&mut self, nic: NicId, time: Time) {
        self.spent[nic.index()] += time;
    }

    pub(super) fn begin(&mut self, nic: NicId, transfer: TransferId) {
        self.before.resize(self.before.len().max(transfer.index() + 1), Time::ZERO);
        self.before[transfer.index()] = self.spent[nic.index()];
    }

    /// What a NIC has spent since a transfer [began](Self::begin).
    pub(super) fn since(&self, nic: NicId, transfer: TransferId) -> Time {
        self.spent[nic.index()] - self.before[transfer.index()]
    }
}

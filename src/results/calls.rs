//! What a run's calls cost: the `calls` table, and the short list that is printed and compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewind_sim::CallRecord;
use tracewind_workload::Time;

use super::{Rows, table};

/// How many of a run's calls count as those that cost most.
const COSTLIEST: usize = 5;

/// Rows of the `calls` table, without the `run` column.
pub(super) fn calls_table(calls: &[CallRecord]) -> Rows {
    let is_used = |call: &&CallRecord| {
        call.count > 0 || call.time_ns > 0.0 || call.critical > Some(Time::ZERO)
    };
    let mut calls: Vec<_> = calls.iter().filter(is_used).collect();
    calls.sort_by(|a, b| a.job.cmp(&b.job).then(b.time_ns.total_cmp(&a.time_ns)));
    table!(call in calls =>
        "job": call.job.0,
        "operation": call.name.operation.to_string(),
        "site": call.name.site.as_deref().map(str::to_owned),
        "phase": call.name.phase.as_deref().map(str::to_owned),
        "count": call.count,
        "bytes": call.bytes,
        "time_ns": call.time_ns,
        "late_peer_ns": call.late_peer_ns,
        "network_ns": call.network_ns,
        "critical_ns": call.critical,
    )
}

/// A job, an operation and a site.
pub(crate) type CallKey = (u32, String, Option<String>);

/// A call over all its phases, and over all the blocks of a text trace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CallFigures {
    pub(crate) key: CallKey,
    pub(crate) critical: Option<f64>,
    count: u64,
    time: f64,
    late_peer: f64,
    network: f64,
}

impl CallFigures {
    /// The calls of the library that cost most, in order, and then the others that lie on the critical path.
    pub(super) fn condense(calls: &[CallRecord]) -> Vec<Self> {
        let mut merged = BTreeMap::<_, Self>::new();
        for call in calls.iter().filter(|call| call.name.communicates()) {
            let site = call.name.site.as_deref().filter(|_| !call.name.is_block);
            let sum = merged.entry((call.job.0, &*call.name.operation, site)).or_default();
            sum.critical =
                call.critical.map(|time| time.as_ns() + sum.critical.unwrap_or_default());
            sum.count += call.count;
            sum.time += call.time_ns;
            sum.late_peer += call.late_peer_ns;
            sum.network += call.network_ns;
        }
        let named = merged.into_iter().map(|((job, operation, site), sum)| Self {
            key: (job, operation.to_owned(), site.map(str::to_owned)),
            ..sum
        });
        let mut all: Vec<_> =
            named.filter(|call| call.time > 0.0 || call.critical > Some(0.0)).collect();
        all.sort_by(|a, b| b.time.total_cmp(&a.time));
        let mut places = 0..;
        all.retain(|call| places.next() < Some(COSTLIEST) || call.critical > Some(0.0));
        all
    }

    /// For each run, the first of its condensed calls.
    pub(crate) fn costliest<'a>(runs: impl Iterator<Item = (u32, &'a [Self])>) -> Rows {
        let rows =
            runs.flat_map(|(run, calls)| calls.iter().take(COSTLIEST).map(move |call| (run, call)));
        let rows: Vec<_> = rows.collect();
        table!(&(run, call) in rows =>
            "run": run,
            "job": call.key.0,
            "operation": call.key.1.clone(),
            "site": call.key.2.clone(),
            "count": call.count,
            "time_ns": call.time,
            "late_peer_ns": call.late_peer,
            "network_ns": call.network,
            "critical_ns": call.critical,
        )
    }
}

//! One run's ranks, links, load and messages as tables.

use serde::{Deserialize, Serialize};
use tracewind_sim::{Activity, CallRecord, LinkEnd, LinkRecord, Load, MessageRecord, Outcome};
use tracewind_workload::Time;

use super::calls::calls_table;
use super::figures::share;
use super::{Rows, table};

/// One run's rows of the tables in [`Details::NAMES`], without the `run` column.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details(pub(crate) [Rows; Details::NAMES.len()]);

impl Details {
    pub(crate) const NAMES: [&str; 7] =
        ["ranks", "links", "load", "latency", "switches", "link_load", "calls"];

    pub(crate) fn new(outcome: &Outcome) -> Self {
        let end = outcome.completion_time;
        let mut ranks = table!(rank in outcome.ranks =>
            "job": rank.job.0, "rank": rank.rank.0, "node": rank.node.0, "finish_ns": rank.finish,
        );
        for &activity in Activity::ALL {
            let times = outcome.ranks.iter().map(|rank| rank.activities[activity as usize]);
            ranks.push(format!("{activity}_ns"), times);
        }
        let latency = table!(&(quantile, time) in outcome.latency.quantiles =>
            "quantile": quantile, "latency_ns": time,
        );
        let switches =
            table!(switch in outcome.switches => "time_ns": switch.at, "hot_spot": switch.hot_spot);

        let count = |class| outcome.links.iter().filter(|link| link.class == class).count() as u32;
        let classes = outcome
            .load
            .classes
            .iter()
            .map(|(class, series)| (class.name(), count(*class), &**series));
        let links = (0u32..).zip(&outcome.load.links).map(|(link, series)| (link, 1, &**series));
        let interval = outcome.load.interval;
        let (load, link_load) =
            (load("class", classes, interval, end), load("link", links, interval, end));
        Self([
            ranks,
            links_table(&outcome.links, end),
            load,
            latency,
            switches,
            link_load,
            calls_table(&outcome.calls),
        ])
    }
}

fn links_table(links: &[LinkRecord], end: Time) -> Rows {
    let node = |end| if let LinkEnd::Node(node) = end { Some(node.0) } else { None };
    let router = |end| if let LinkEnd::Router(router) = end { Some(router.0) } else { None };
    let mut numbers = Rows::default();
    numbers.push("link", 0..links.len() as u32);
    numbers.beside(table!(link in links =>
        "from_node": node(link.from),
        "from_router": router(link.from),
        "port": link.port,
        "to_node": node(link.to),
        "to_router": router(link.to),
        "class": link.class.name(),
        "slow": link.slow,
        "bytes": link.bytes.0,
        "busy_ns": link.busy,
        "stalled_ns": link.stalled,
        "utilisation": share(link.busy, end),
    ))
}

/// A row for each interval of each series. A series has a key, and is the sum over some links.
fn load<'a, Key: super::rows::Cell + Copy>(
    key: &'static str,
    series: impl Iterator<Item = (Key, u32, &'a [Load])>,
    interval: Time,
    end: Time,
) -> Rows {
    let mut rows = Vec::new();
    for (key, links, loads) in series {
        for (index, load) in (0..).zip(loads).take_while(|&(index, _)| interval * index < end) {
            let (start, end) = (interval * index, end.min(interval * (index + 1)));
            rows.push((key, start, end, f64::from(links.max(1)), load));
        }
    }
    let mut keys = Rows::default();
    keys.push(key, rows.iter().map(|row| row.0));
    keys.beside(table!(&(_, start, end, links, load) in rows =>
        "start_ns": start,
        "end_ns": end,
        "utilisation": share(load.busy, end - start) / links,
        "stalled_share": share(load.stalled, end - start) / links,
    ))
}

/// Rows of the `messages` table, without the `run` column.
pub(crate) fn messages_table(messages: &[MessageRecord], calls: &[CallRecord]) -> Rows {
    table!(message in messages =>
        "message": message.id.0,
        "cause": message.cause.map(|cause| cause.0),
        "job": message.job.0,
        "from_rank": message.from.0,
        "to_rank": message.to.0,
        "kind": message.kind.name(),
        "operation": calls[message.call.index()].name.operation.to_string(),
        "site": calls[message.call.index()].name.site.as_deref().map(str::to_owned),
        "bytes": message.bytes.0,
        "issued_ns": message.issued,
        "sent_ns": message.sent,
        "delivered_ns": message.delivered,
    )
}

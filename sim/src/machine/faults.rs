//! The links that are slow, and the links and routers that have failed.

use rand::seq::SliceRandom;
use tracewind_workload::UnknownName;

use super::{Names, PortGraph, RouterPort};
use crate::random::{Purpose, Stream};
use crate::{RouterId, Settings, SetupError};

type Ends = [RouterPort; 2];

/// What has failed.
#[derive(Default)]
pub(crate) struct Failures {
    /// The cables that are gone, with those of failed routers.
    pub(crate) links: u64,
    /// In rising order.
    pub(crate) routers: Vec<RouterId>,
}

impl Failures {
    pub(crate) fn is_empty(&self) -> bool {
        self.links == 0 && self.routers.is_empty()
    }
}

/// Slows and removes the cables that the settings name or draw.
pub(super) fn apply(
    graph: &mut PortGraph,
    names: &Names,
    settings: &Settings,
) -> Result<Failures, SetupError> {
    let whole = &*graph;
    let cables = |key, between: &[String], share, purpose| {
        let mut cables = draw(|| whole.cables().collect(), share, settings.seed, purpose);
        for pair in between {
            cables.extend(named_cables(whole, names, key, pair)?);
        }
        Ok::<Vec<Ends>, SetupError>(cables)
    };
    let Settings { slow_between, failed_between, slow_share, failed_share, .. } = settings;
    let slow = cables("link.slow.between", &slow_between.0, *slow_share, Purpose::SlowLinks)?;
    let mut failed =
        cables("link.failed.between", &failed_between.0, *failed_share, Purpose::FailedLinks)?;
    let (all, share) = (|| whole.routers().collect(), settings.failed_router_share);
    let mut routers = draw(all, share, settings.seed, Purpose::FailedRouters);
    for name in &settings.failed_routers.0 {
        let unknown = || unknown_router(names, "switch.failed.list", name);
        routers.push(names.router(name).ok_or_else(unknown)?);
    }
    routers.sort_unstable();
    routers.dedup();
    failed.extend(routers.iter().flat_map(|&router| whole.cables_of(router)));

    slow.into_iter().flatten().for_each(|port| graph.slow_down(port));
    let links = failed.into_iter().filter(|&ends| graph.remove(ends)).count() as u64;
    Ok(Failures { links, routers })
}

/// A share of `all`, and at least one. With the same seed, a larger share has all of a smaller one.
fn draw<T>(all: impl Fn() -> Vec<T>, share: f64, seed: u64, purpose: Purpose) -> Vec<T> {
    if share == 0.0 {
        return Vec::new();
    }
    let mut drawn = all();
    drawn.shuffle(Stream::new(seed, purpose, 0).generator());
    drawn.truncate(((drawn.len() as f64 * share).round() as usize).max(1));
    drawn
}

/// All cables between two routers, as in `3-17`. Their names may have hyphens of their own.
fn named_cables(
    graph: &PortGraph,
    names: &Names,
    key: &str,
    pair: &str,
) -> Result<Vec<Ends>, SetupError> {
    let splits = pair.match_indices('-').map(|(at, _)| [pair[..at].trim(), pair[at + 1..].trim()]);
    let known = splits.clone().filter_map(|[a, b]| names.router(a).zip(names.router(b)));
    let between = |(a, b)| graph.cables_of(a).filter(move |[_, far]| far.router == b);
    let refuse = |cause| Err(SetupError::Machine(format!("{key} names {pair}, {cause}")));
    let mut linked = known.clone().filter(|&pair| between(pair).next().is_some());
    match (linked.next(), linked.next(), known.clone().next()) {
        (Some(pair), None, _) => Ok(between(pair).collect()),
        (Some(_), Some(_), _) => refuse("which can be read in two ways; use numbers".to_owned()),
        (None, _, Some((a, _))) => {
            let neighbours = graph.cables_of(a).map(|[_, far]| names.of_router(far.router));
            let neighbours = neighbours.take(64).collect::<Vec<_>>().join(", ");
            let a = names.of_router(a);
            refuse(format!("which no link joins; router {a} is linked to [{neighbours}]"))
        }
        (None, _, None) => {
            let beside_known = splits.clone().find_map(|[a, b]| {
                names.router(a).map(|_| b).or_else(|| names.router(b).map(|_| a))
            });
            match beside_known.or(splits.clone().next().map(|[a, _]| a)) {
                Some(name) => Err(unknown_router(names, key, name)),
                None => refuse("which is not a pair of routers such as `3-17`".to_owned()),
            }
        }
    }
}

fn unknown_router(names: &Names, key: &str, name: &str) -> SetupError {
    let near =
        UnknownName::nearest(name, names.routers()).map(|it| format!("; did you mean `{it}`?"));
    SetupError::Machine(format!(
        "{key} names `{name}`, which is no router; they are numbered from 0 to {}{}",
        names.router_count - 1,
        near.unwrap_or_default()
    ))
}

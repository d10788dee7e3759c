//! Partitioned transfers. Each is one message, which leaves when its last partition is ready.

use std::collections::BTreeMap;

use ahash::AHashMap;
use tracewind_workload::{Bytes, Rank, SendMode};

use super::Job;
use super::process::Process;
use super::record::{Kind, MISSHAPEN, natural, size};
use crate::error::Parsed;
use crate::mpi::{Action, Handle, Log, NEIGHBOUR_TAG, Scope};
use crate::waits::{Event, Link};

/// A communicator, a sender, a receiver and a tag.
type Envelope = (Scope, Rank, Rank, i64);

/// A pair of requests, by the tag that its messages are given, and how often it has been started.
type Pass = (u32, u64);

/// The partitioned transfers of a job.
#[derive(Default)]
pub(super) struct Transfers {
    /// Requests with one envelope pair up in the order in which they are made.
    tags: AHashMap<(Envelope, u32), u32>,
    /// The calls that made bytes ready, by the end of those.
    ready: BTreeMap<(Pass, u64), (u64, Event)>,
    /// The calls that found bytes arrived, with their start and end.
    arrivals: Vec<(Pass, u64, u64, Event)>,
}

impl Transfers {
    /// A partition that has arrived waited for those that hold its bytes at the sender.
    pub(super) fn resolve(self) -> Vec<Link> {
        let causes = |&(pass, start, end, wait): &(Pass, u64, u64, Event)| {
            let later = self.ready.range((pass, start.saturating_add(1))..=(pass, u64::MAX));
            let overlapping = later.take_while(move |(_, ready)| ready.0 < end);
            overlapping.map(move |(_, &(_, cause))| Link::new(cause, wait))
        };
        self.arrivals.iter().flat_map(causes).collect()
    }
}

struct Request {
    message: Action,
    pass: Pass,
    partitions: u64,
    each: u64,
    unready: u64,
}

/// One rank's partitioned requests.
#[derive(Default)]
pub(super) struct Partitions {
    requests: AHashMap<i64, Request>,
    /// How many it has made, by envelope and whether they send.
    made: AHashMap<(Envelope, bool), u32>,
}

impl Partitions {
    /// Returns whether the request is partitioned.
    pub(super) fn start(&mut self, handle: i64, log: &mut Log) -> bool {
        let Some(request) = self.requests.get_mut(&handle) else { return false };
        request.pass.1 += 1;
        request.unready = request.partitions;
        if request.partitions == 0 || !matches!(request.message, Action::Send { .. }) {
            log.post(handle as Handle, request.message.clone());
        }
        true
    }

    pub(super) fn free(&mut self, handle: i64) {
        self.requests.remove(&handle);
    }
}

impl Process {
    pub(super) fn partitioned(&mut self, kind: Kind, numbers: &[i64], job: &mut Job) -> Parsed<()> {
        let unknown = "no recorded call made the partitioned request";
        match (kind, numbers) {
            (Kind::Partitioned, &[handle, comm, sends, peer, tag, partitions, each]) => {
                let (view, sends) = (self.view(comm)?, sends != 0);
                let (scope, peer, partitions, each) =
                    (view.scope, view.peer(peer), natural(partitions)?, size(each)?.0);
                let other = peer
                    .and_then(|peer| job.recording.rank_of(self.rank, scope, peer))
                    .unwrap_or(self.rank);
                let envelope = if sends {
                    (scope, self.rank, other, tag)
                } else {
                    (scope, other, self.rank, tag)
                };
                let made = self.partitions.made.entry((envelope, sends)).or_default();
                *made += 1;
                let next = NEIGHBOUR_TAG + 1 + job.transfers.tags.len() as u32;
                let tag = *job.transfers.tags.entry((envelope, *made)).or_insert(next);
                let (bytes, mode) = (Bytes(each.saturating_mul(partitions)), SendMode::Standard);
                let message = match peer {
                    None => Action::Nothing,
                    Some(to) if sends => Action::Send { scope, to, tag, bytes, mode },
                    from => Action::Recv { scope, from, tag: Some(tag) },
                };
                self.partitions.requests.insert(
                    handle,
                    Request { message, pass: (tag, 0), partitions, each, unready: 0 },
                );
            }
            (Kind::Ready, &[handle, first, count]) => {
                let (event, first, count): (_, u64, u64) =
                    (self.mark(), natural(first)?, natural(count)?);
                let request = self.partitions.requests.get_mut(&handle).ok_or(unknown)?;
                let [start, end] =
                    [first, first + count].map(|edge| edge.saturating_mul(request.each));
                job.transfers.ready.insert((request.pass, end), (start, event));
                request.unready =
                    request.unready.checked_sub(count).ok_or("too many partitions are ready")?;
                if request.unready == 0 && count > 0 {
                    self.log.post(handle as Handle, request.message.clone());
                    let what =
                        "the partitions of a transfer travel together, once the last is ready";
                    job.recording.job.assume(what, (request.partitions > count).into());
                }
            }
            (Kind::Arrived, &[handle, partition]) => {
                let (event, partition): (_, u64) = (self.mark(), natural(partition)?);
                // A null or an inactive request has always arrived.
                if let Some(request) = self.partitions.requests.get(&handle) {
                    let [start, end] =
                        [partition, partition + 1].map(|edge| edge.saturating_mul(request.each));
                    job.transfers.arrivals.push((request.pass, start, end, event));
                }
            }
            _ => return Err(MISSHAPEN.into()),
        }
        Ok(())
    }
}

//! What each recorded call means.

use std::sync::Arc;

use ahash::AHashMap;
use tracewind_workload::{Access, Builder, Call, CollectiveKind, SendMode, Share};

use super::layouts::LAYOUTS;
use super::record::{RankFile, Record};
use super::types::Types;
use crate::error::Parsed;
use crate::mpi::{Action, Creation, GroupOp, Handle, Log, Scope};

const ANY: i64 = -1;
const COMM_NULL: i64 = 1;
const TYPE_NULL: i64 = 1;
/// The ids of the sends, receives and waits, and of the collectives.
const COMMUNICATION: [std::ops::Range<usize>; 5] = [0..2, 3..6, 8..14, 33..35, 52..63];

pub(super) fn read(mut file: RankFile, name: Arc<str>, job: &mut Builder) -> Parsed<Log> {
    let types = Types::new(std::mem::take(&mut file.type_sizes));
    let mut rank = Rank { log: Log::new(name), types, epochs: AHashMap::new(), ranks: job.ranks() };
    let is_partial =
        COMMUNICATION.into_iter().flatten().any(|id| file.unrecorded.get(id) > Some(&0));
    let mut is_waiting_for_phase = is_partial;
    let mut ignored = [0; LAYOUTS.len()];
    let (mut untimed, mut threaded) = (false, false);
    let mut record = Record::default();
    loop {
        let step = file.next(&mut record).and_then(|more| {
            let name = LAYOUTS[record.id].0;
            if !more || name.starts_with("Function_") {
                return Ok(more);
            }
            (untimed, threaded) = (untimed || record.span.is_none(), threaded || record.thread > 0);
            let (start, stop) = record.span.unwrap_or_default();
            if name.starts_with("Init") && name != "Initialized" {
                rank.log.start(Some(stop));
                return Ok(true);
            }
            if is_waiting_for_phase {
                rank.log.start(None);
                is_waiting_for_phase = !COMMUNICATION.iter().any(|ids| ids.contains(&record.id));
            }
            rank.log.enter(file.position, start);
            ignored[record.id] += u64::from(
                !rank.call(name, &record).map_err(|cause| format!("MPI_{name}: {cause}"))?,
            );
            // File access is not modelled, so its time stays.
            if !name.starts_with("File_") {
                rank.log.leave(stop);
            }
            Ok(name != "Finalize")
        });
        if !step.map_err(|cause| format!("record {}: {cause}", file.position))? {
            break;
        }
    }
    for ((name, _), count) in LAYOUTS.iter().zip(ignored).filter(|(_, count)| *count > 0) {
        job.ignore(&format!("MPI_{name}"), count);
    }
    job.ignore(
        "calls made while recording was off",
        file.unrecorded.iter().map(|&count| u64::from(count)).sum(),
    );
    job.assume(
        "only a phase was recorded: a rank begins with its first message",
        is_partial.into(),
    );
    job.assume("calls have no times, so the rank does not compute", untimed.into());
    job.assume("the calls of a rank's threads run in the order of the file", threaded.into());
    Ok(rank.log)
}

struct Rank {
    log: Log,
    types: Types,
    /// Per window, the group that it accesses (`true`) or is exposed to.
    epochs: AHashMap<(Handle, bool), Handle>,
    ranks: u32,
}

fn scope(comm: i64) -> Scope {
    match comm {
        2 => Scope::World,
        3 => Scope::Own,
        _ => Scope::Comm(comm as Handle),
    }
}

fn recv(source: i64, tag: i64, comm: i64, record: &Record) -> Action {
    let status = record.statuses.first().copied();
    if source < ANY {
        return Action::Nothing;
    }
    let mut action =
        Action::Recv { scope: scope(comm), from: source.try_into().ok(), tag: tag.try_into().ok() };
    status.into_iter().for_each(|status| action.pin(status));
    action
}

impl Rank {
    /// Returns whether the call is modelled.
    fn call(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        Ok(self.message(name, record)?
            || self.completion(name, record)
            || self.collective(name, record)?
            || self.management(name, record)?
            || self.one_sided(name, record)?
            || self.types.construct(name, record))
    }

    fn send(&self, name: &str, [count, datatype, to, tag, comm]: [i64; 5]) -> Parsed<Action> {
        let Ok(to) = to.try_into() else { return Ok(Action::Nothing) };
        let mode = match name {
            "Ssend" | "Issend" | "Ssend_init" => SendMode::Synchronous,
            "Bsend" | "Ibsend" | "Bsend_init" => SendMode::Buffered,
            _ => SendMode::Standard,
        };
        let tag = tag.try_into().map_err(|_| format!("the tag {tag} is negative"))?;
        Ok(Action::Send {
            scope: scope(comm),
            to,
            tag,
            bytes: self.types.bytes(count, datatype)?,
            mode,
        })
    }

    fn message(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        match (name, &record.numbers[..]) {
            ("Send" | "Ssend" | "Bsend" | "Rsend", &[count, datatype, to, tag, comm]) => {
                self.log.call(self.send(name, [count, datatype, to, tag, comm])?);
            }
            (
                "Isend" | "Issend" | "Ibsend" | "Irsend",
                &[count, datatype, to, tag, comm, request],
            ) => {
                self.log
                    .post(request as Handle, self.send(name, [count, datatype, to, tag, comm])?);
            }
            (
                "Send_init" | "Ssend_init" | "Bsend_init" | "Rsend_init",
                &[count, datatype, to, tag, comm, request],
            ) => {
                self.log
                    .prepare(request as Handle, self.send(name, [count, datatype, to, tag, comm])?);
            }
            ("Recv", &[_, _, from, tag, comm]) => self.log.call(recv(from, tag, comm, record)),
            ("Irecv", &[_, _, from, tag, comm, request]) => {
                self.log.post(request as Handle, recv(from, tag, comm, record))
            }
            ("Recv_init", &[_, _, from, tag, comm, request]) => {
                self.log.prepare(request as Handle, recv(from, tag, comm, record));
            }
            ("Sendrecv", &[count, datatype, to, tag, _, _, from, back, comm])
            | ("Sendrecv_replace", &[count, datatype, to, tag, from, back, comm]) => {
                self.log.exchange(
                    self.send(name, [count, datatype, to, tag, comm])?,
                    recv(from, back, comm, record),
                );
            }
            ("Start" | "Startall", numbers) => {
                let requests = record.lists.first().map_or(numbers, |list| list);
                if let Some(request) =
                    requests.iter().find(|&&request| !self.log.activate(request as Handle))
                {
                    return Err(format!("no recorded call made the persistent request {request}"));
                }
            }
            ("Finalize", _) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn completion(&mut self, name: &str, record: &Record) -> bool {
        let listed = record.lists.first().map_or(&[][..], |list| list);
        let at = |index: i64| listed.get(index as usize).copied();
        let (success, requests): (Option<bool>, Vec<i64>) = match (name, &record.numbers[..]) {
            ("Wait", &[request]) => (None, vec![request]),
            ("Waitall", _) => (None, listed.to_vec()),
            ("Waitany", &[_, index]) => (None, at(index).into_iter().collect()),
            ("Test", &[request, flag]) => (Some(flag != 0), vec![request]),
            ("Testall", &[_, flag]) => (Some(flag != 0), listed.to_vec()),
            ("Testany", &[_, index, flag]) => (Some(flag != 0), at(index).into_iter().collect()),
            ("Waitsome" | "Testsome", &[_, count]) => {
                let indices = record.lists[1].iter().take(count.max(0) as usize);
                (
                    (name == "Testsome").then_some(count != 0),
                    indices.filter_map(|&index| at(index)).collect(),
                )
            }
            ("Iprobe" | "Request_get_status", &[.., flag]) => (Some(flag != 0), Vec::new()),
            ("Cancel", &[request]) => {
                self.log.cancel(request as Handle);
                return true;
            }
            ("Request_free", &[request]) => {
                self.log.free(request as Handle);
                return true;
            }
            _ => return false,
        };
        success.into_iter().for_each(|success| self.log.poll(success));
        for (at, request) in requests.into_iter().enumerate().filter(|_| success != Some(false)) {
            self.log.complete(request as Handle, record.statuses.get(at).copied());
        }
        true
    }

    fn collective(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        use CollectiveKind::*;
        let same = |count, datatype| self.types.bytes(count, datatype).map(Share::Same);
        let each = |counts: &[i64], types: &mut dyn Iterator<Item = i64>| {
            let sizes = counts
                .iter()
                .zip(types)
                .map(|(&count, datatype)| self.types.bytes(count, datatype));
            sizes.collect::<Parsed<_>>().map(Share::Each)
        };
        let list = |counts: &[i64], datatype| each(counts, &mut std::iter::repeat(datatype));
        // Sizes come from the side that MPI_IN_PLACE leaves meaningful.
        let (kind, share, root, comm) = match (name, &record.numbers[..], &record.lists[..]) {
            ("Barrier", &[comm], _) => (Barrier, Share::Unknown, 0, comm),
            ("Bcast", &[count, datatype, root, comm], _) => {
                (Broadcast, same(count, datatype)?, root, comm)
            }
            ("Reduce", &[count, datatype, _, root, comm], _) => {
                (Reduce, same(count, datatype)?, root, comm)
            }
            ("Allreduce", &[count, datatype, _, comm], _) => {
                (Allreduce, same(count, datatype)?, 0, comm)
            }
            ("Scan" | "Exscan", &[count, datatype, _, comm], _) => {
                (Scan, same(count, datatype)?, 0, comm)
            }
            (
                "Gather" | "Scatter",
                &[me, count, datatype, root, comm, root_count, root_type],
                _,
            ) => {
                let share =
                    if me == root { same(root_count, root_type) } else { same(count, datatype) };
                (if name == "Gather" { Gather } else { Scatter }, share?, root, comm)
            }
            ("Gatherv", &[me, _, _, _, root, comm, datatype], [counts, _])
            | ("Scatterv", &[me, _, datatype, _, _, root, comm], [counts, _]) => {
                let share = if me == root { list(counts, datatype)? } else { Share::Unknown };
                (if name == "Gatherv" { Gather } else { Scatter }, share, root, comm)
            }
            ("Allgather", &[_, _, count, datatype, comm], _) => {
                (Allgather, same(count, datatype)?, 0, comm)
            }
            ("Alltoall", &[_, _, count, datatype, comm], _) => {
                (Alltoall, same(count, datatype)?, 0, comm)
            }
            ("Allgatherv", &[.., datatype, comm], [counts, _]) => {
                (Allgather, list(counts, datatype)?, 0, comm)
            }
            ("Alltoallv", &[_, send_type, recv_type, comm], [sent, _, received, _]) => {
                let in_place = sent.is_empty() || send_type <= TYPE_NULL;
                (
                    Alltoall,
                    if in_place { list(received, recv_type) } else { list(sent, send_type) }?,
                    0,
                    comm,
                )
            }
            ("Alltoallw", &[_, comm], [sent, _, send_types, received, _, recv_types]) => {
                let (counts, types) =
                    if sent.is_empty() { (received, recv_types) } else { (sent, send_types) };
                (Alltoall, each(counts, &mut types.iter().copied())?, 0, comm)
            }
            ("Reduce_scatter", &[_, datatype, _, comm], [counts]) => {
                (ReduceScatter, list(counts, datatype)?, 0, comm)
            }
            _ => return Ok(false),
        };
        let root = root
            .try_into()
            .map_err(|_| "a collective on an inter-communicator is not supported")?;
        self.log.call(Action::Collective(scope(comm), Call::new(kind, share).root(root).into()));
        Ok(true)
    }

    fn management(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        let create = |parent, new: i64, how: Creation| Action::Create {
            parent: scope(parent),
            new: (new > COMM_NULL).then_some(new as Handle),
            how: how.into(),
        };
        let group = |new: i64, op: GroupOp| Action::Group(new as Handle, op.into());
        let action = match (name, &record.numbers[..], &record.lists[..]) {
            ("Comm_size", &[2, size], _) if size != i64::from(self.ranks) => {
                return Err(format!(
                    "the job had {size} ranks, but there are files of {}",
                    self.ranks
                ));
            }
            ("Comm_dup" | "Graph_create", &[.., new], _) => {
                create(record.numbers[usize::from(name != "Comm_dup")], new, Creation::Duplicate)
            }
            ("Comm_split", &[parent, colour, key, new], _) => {
                create(parent, new, Creation::Split { colour, key })
            }
            ("Comm_create", &[parent, members, new], _) => {
                create(parent, new, Creation::Group(members as Handle))
            }
            ("Cart_create", &[parent, .., new], [widths, _]) => create(
                parent,
                new,
                Creation::Cartesian(widths.iter().map(|&width| width as u32).collect()),
            ),
            ("Cart_sub", &[_, parent, new], [kept]) => {
                create(parent, new, Creation::Slice(kept.iter().map(|&kept| kept != 0).collect()))
            }
            ("Comm_group", &[comm, new], _) => group(new, GroupOp::Of(scope(comm))),
            ("Win_get_group", &[window, new], _) => {
                group(new, GroupOp::Of(Scope::Window(window as Handle)))
            }
            ("Group_union", &[a, b, new], _) => {
                group(new, GroupOp::Union(a as Handle, b as Handle))
            }
            ("Group_intersection", &[a, b, new], _) => {
                group(new, GroupOp::Intersection(a as Handle, b as Handle))
            }
            ("Group_difference", &[a, b, new], _) => {
                group(new, GroupOp::Difference(a as Handle, b as Handle))
            }
            (
                "Group_incl" | "Group_excl" | "Group_range_incl" | "Group_range_excl",
                &[old, _, new],
                [members],
            ) => {
                let runs = if name.contains("range") {
                    members.as_chunks().0.to_vec()
                } else {
                    members.iter().map(|&member| [member, member, 1]).collect()
                };
                group(
                    new,
                    if name.ends_with("incl") { GroupOp::Include } else { GroupOp::Exclude }(
                        old as Handle,
                        runs,
                    ),
                )
            }
            (
                "Intercomm_create"
                | "Comm_spawn"
                | "Comm_spawn_multiple"
                | "Comm_accept"
                | "Comm_connect"
                | "Comm_join",
                ..,
            ) => {
                return Err("inter-communicators are not supported".into());
            }
            _ => return Ok(false),
        };
        self.log.call(action);
        Ok(true)
    }

    fn one_sided(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        let window = match (name, &record.numbers[..]) {
            ("Win_test", &[window, _]) | (_, &[.., window]) => window as Handle,
            _ => return Ok(false),
        };
        let within = Scope::Window(window);
        let barrier = || Action::Collective(within, Call::barrier().into());
        match (name, &record.numbers[..]) {
            ("Put" | "Get" | "Accumulate", &[count, datatype, target, ..]) => {
                // An accumulate brings nothing back, so it travels as a put does.
                let access = if name == "Get" { Access::Get } else { Access::Put };
                if let Ok(target) = target.try_into() {
                    let bytes = self.types.bytes(count, datatype)?;
                    self.log.access(None, Action::Remote { scope: within, access, target, bytes });
                }
            }
            ("Win_create", &[.., comm, _]) => {
                self.log.call(Action::Expose { comm: scope(comm), window });
                self.log.call(barrier());
            }
            ("Win_fence" | "Win_free", _) => {
                self.log.flush(Some(within), None);
                self.log.call(barrier());
            }
            ("Win_unlock", &[target, _]) => self.log.flush(Some(within), Some(target as u32)),
            ("Win_post" | "Win_start", &[group, ..]) => {
                let (group, is_origin) = (group as Handle, name == "Win_start");
                self.epochs.insert((window, is_origin), group);
                self.log.call(if is_origin {
                    Action::Await { window, group, opens: true }
                } else {
                    Action::Signal { window, group, opens: true }
                });
            }
            ("Win_complete", _) => {
                self.log.flush(Some(within), None);
                let group =
                    self.epochs.remove(&(window, true)).ok_or("no MPI_Win_start precedes it")?;
                self.log.call(Action::Signal { window, group, opens: false });
            }
            ("Win_test", &[_, 0]) => self.log.poll(false),
            ("Win_wait" | "Win_test", _) => {
                if name == "Win_test" {
                    self.log.poll(true);
                }
                let group =
                    self.epochs.remove(&(window, false)).ok_or("no MPI_Win_post precedes it")?;
                self.log.call(Action::Await { window, group, opens: false });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

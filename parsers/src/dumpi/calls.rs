//! What each recorded call means.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{Access, Builder, Call, SendMode};

use super::layouts::LAYOUTS;
use super::record::{RankFile, Record};
use super::types::Types;
use crate::error::Parsed;
use crate::mpi::{self, Action, Handle, Log, Scope};

const ANY: i64 = -1;
const REQUEST_NULL: i64 = 1;
const LOCK_EXCLUSIVE: i64 = 2;
/// The ids of the sends, receives and waits, and of the collectives.
pub(super) const COMMUNICATION: [std::ops::Range<usize>; 5] = [0..2, 3..6, 8..14, 33..35, 52..63];

pub(super) struct Rank {
    pub(super) log: Log,
    pub(super) types: Types,
    /// The communicators that recorded calls made, and whether each is an inter-communicator.
    pub(super) comms: AHashMap<Handle, bool>,
    pub(super) ranks: u32,
    /// Per window, the group that it accesses (`true`) or is exposed to.
    epochs: AHashMap<(Handle, bool), Handle>,
    /// The scope, source and tag of each message that a probe has found, and no receive has asked for yet.
    probed: Vec<(Scope, Option<u32>, Option<u32>)>,
    /// The pending requests of file access, and whether the present call has waited for one.
    file_requests: AHashSet<Handle>,
    awaits_file: bool,
    is_waiting_for_phase: bool,
    /// By function id.
    ignored: Vec<u64>,
    untimed: bool,
    unknown_requests: u64,
    exclusive_locks: u64,
}

pub(super) fn scope(comm: i64) -> Scope {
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
    pub(super) fn new(file: &RankFile, name: Arc<str>, ranks: u32, is_partial: bool) -> Self {
        Self {
            log: Log::new(name),
            types: Types::new(file.type_sizes.clone()),
            comms: AHashMap::new(),
            ranks,
            epochs: AHashMap::new(),
            probed: Vec::new(),
            file_requests: AHashSet::new(),
            awaits_file: false,
            is_waiting_for_phase: is_partial,
            ignored: vec![0; LAYOUTS.len()],
            untimed: false,
            unknown_requests: 0,
            exclusive_locks: 0,
        }
    }

    /// Tells the job what was assumed and left out.
    pub(super) fn report(&self, job: &mut Builder) {
        for ((name, _), &count) in
            LAYOUTS.iter().zip(&self.ignored).filter(|(_, count)| **count > 0)
        {
            job.ignore(&format!("MPI_{name}"), count);
        }
        for (what, count) in [
            (
                "no recorded call made a request that is waited for, so its messages are missing; DUMPI records no call of MPI-3",
                self.unknown_requests,
            ),
            (
                "no recorded call gave a reused datatype its size, which is unknown; the file's one size for its id is taken",
                self.types.guesses.get(),
            ),
            (
                "the ranks' clocks are not known to agree, so exclusive locks hold nobody up",
                self.exclusive_locks,
            ),
        ] {
            job.assume(what, count);
        }
        job.assume("calls have no times, so the rank does not compute", self.untimed.into());
    }

    /// Returns whether the program goes on.
    pub(super) fn read(&mut self, position: u32, record: &Record) -> Parsed<bool> {
        let name = LAYOUTS[record.id].0;
        if name.starts_with("Function_") {
            return Ok(true);
        }
        self.untimed |= record.span.is_none();
        let (start, stop) = record.span.unwrap_or_default();
        if name.starts_with("Init") && name != "Initialized" {
            self.log.start(Some(stop));
            return Ok(true);
        }
        if self.is_waiting_for_phase {
            self.log.start(None);
            self.is_waiting_for_phase = !COMMUNICATION.iter().any(|ids| ids.contains(&record.id));
        }
        self.log.enter(position, start);
        let is_modelled = self
            .call(name, record)
            .map_err(|cause| format!("record {position}: MPI_{name}: {cause}"))?;
        self.ignored[record.id] += u64::from(!is_modelled);
        if !std::mem::take(&mut self.awaits_file) && !mpi::is_work(name) {
            self.log.leave(stop);
        }
        Ok(name != "Finalize")
    }

    /// A probe waits for its message by receiving it, since who sent it is known only with the communicators.
    fn probe(&mut self, receive: Action) {
        if let Action::Recv { scope, from, tag } = receive
            && self.find_probed(&receive).is_none()
        {
            self.probed.push((scope, from, tag));
            self.log.call(receive);
        }
    }

    fn find_probed(&self, receive: &Action) -> Option<usize> {
        let &Action::Recv { scope, from, tag } = receive else { return None };
        let fits = |one: Option<u32>, other| one.zip(other).is_none_or(|(one, other)| one == other);
        self.probed.iter().position(|it| it.0 == scope && fits(it.1, from) && fits(it.2, tag))
    }

    /// A receive, or nothing if a probe has taken its message.
    fn unless_probed(&mut self, receive: Action) -> Action {
        self.find_probed(&receive)
            .map(|at| self.probed.remove(at))
            .map_or(receive, |_| Action::Nothing)
    }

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
            ("Recv", &[_, _, from, tag, comm]) => {
                let receive = self.unless_probed(recv(from, tag, comm, record));
                self.log.call(receive);
            }
            ("Irecv", &[_, _, from, tag, comm, request]) => {
                let receive = self.unless_probed(recv(from, tag, comm, record));
                self.log.post(request as Handle, receive);
            }
            ("Probe", &[from, tag, comm]) => self.probe(recv(from, tag, comm, record)),
            ("Iprobe", &[from, tag, comm, flag]) => {
                self.log.poll(flag != 0);
                if flag != 0 {
                    self.probe(recv(from, tag, comm, record));
                }
            }
            ("Recv_init", &[_, _, from, tag, comm, request]) => {
                self.log.prepare(request as Handle, recv(from, tag, comm, record));
            }
            ("Sendrecv", &[count, datatype, to, tag, _, _, from, back, comm])
            | ("Sendrecv_replace", &[count, datatype, to, tag, from, back, comm]) => {
                let receive = self.unless_probed(recv(from, back, comm, record));
                self.log.exchange(self.send(name, [count, datatype, to, tag, comm])?, receive);
            }
            ("Start" | "Startall", numbers) => {
                let requests = record.lists.first().map_or(numbers, |list| list);
                for &request in requests {
                    let unknown =
                        || format!("no recorded call made the persistent request {request}");
                    let action =
                        self.log.prepared(request as Handle).cloned().ok_or_else(unknown)?;
                    let action = self.unless_probed(action);
                    self.log.post(request as Handle, action);
                }
            }
            ("Buffer_detach", _) => self.log.detach(None),
            (_, &[.., request]) if name.starts_with("File_i") => {
                self.log.post(request as Handle, Action::Nothing);
                self.file_requests.insert(request as Handle);
                return Ok(false);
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
            ("Request_get_status", &[request, flag]) => (Some(flag != 0), vec![request]),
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
        let ended = if success == Some(false) { &[] } else { &requests[..] };
        let of_files =
            ended.iter().filter(|&&it| self.file_requests.remove(&(it as Handle))).count();
        self.awaits_file = of_files > 0 && of_files == ended.len();
        for (at, &request) in ended.iter().enumerate() {
            self.unknown_requests +=
                u64::from(request > REQUEST_NULL && !self.log.knows(request as Handle));
            self.log.complete(request as Handle, record.statuses.get(at).copied());
            // That call leaves the request for a wait to free.
            if name == "Request_get_status" && request > REQUEST_NULL {
                self.log.post(request as Handle, Action::Nothing);
            }
        }
        true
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
            ("Win_lock", &[mode, ..]) => self.exclusive_locks += u64::from(mode == LOCK_EXCLUSIVE),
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

//! What one rank can do.

use super::envelope::{ANY, Envelope, Envelopes, Request};
use super::{Builder, Call, Message, Selector};
use crate::compact;
use crate::dag::{Access, Op, Partner, SendMode, UNBOUND};
use crate::ids::{CollectiveId, OpId, Rank};
use crate::units::{Bytes, Time};

/// Appends to one rank's program. Calls whose names begin with `i` do not block, as in MPI.
#[derive(Debug)]
pub struct RankBuilder<'a> {
    pub(super) job: &'a mut Builder,
    pub(super) rank: Rank,
    line: u32,
}

impl<'a> RankBuilder<'a> {
    #[inline]
    pub(super) fn new(job: &'a mut Builder, rank: Rank) -> Self {
        if rank.0 < job.ranks() {
            return Self { job, rank, line: 0 };
        }
        job.fail(job.workload.origin.invalid(
            rank,
            0,
            format!("the job has {} ranks", job.ranks()),
        ));
        // The job is refused, so it no longer matters whose operations these become.
        job.grow(1);
        Self { job, rank: Rank(0), line: 0 }
    }

    /// Says where the trace has the operations that follow, for messages.
    #[inline]
    pub fn at(self, line: u32) -> Self {
        Self { line, ..self }
    }

    /// Makes room for this many more operations.
    pub(crate) fn reserve(&mut self, operations: usize) {
        self.ops().reserve_exact(operations);
    }

    /// Computes for a recorded time.
    #[inline]
    pub fn compute(&mut self, time: Time) {
        match self.ops().last_mut() {
            Some(Op::Compute(before)) => *before += time,
            _ => self.pause(Op::Compute, time),
        }
    }

    /// Computes for as long as takes `time` at 1 Gflop/s.
    #[inline]
    pub fn flops(&mut self, time: Time) {
        match self.ops().last_mut() {
            Some(Op::Flops(before)) if *before + time <= Time::LIMIT => *before += time,
            _ => self.pause(Op::Flops, time),
        }
    }

    /// Does nothing for a while.
    pub fn sleep(&mut self, time: Time) {
        self.pause(Op::Sleep, time);
    }

    /// Does nothing until `time` after the job's start.
    pub fn until(&mut self, time: Time) {
        self.pause(Op::Until, time);
    }

    /// A blocking send.
    #[inline]
    pub fn send(&mut self, message: Message) -> Request {
        self.start_send(message, true)
    }

    /// A non-blocking send.
    #[inline]
    pub fn isend(&mut self, message: Message) -> Request {
        self.start_send(message, false)
    }

    /// A blocking receive.
    #[inline]
    pub fn recv(&mut self, selector: Selector) -> Request {
        self.start_recv(selector, true)
    }

    /// A non-blocking receive.
    #[inline]
    pub fn irecv(&mut self, selector: Selector) -> Request {
        self.start_recv(selector, false)
    }

    /// A blocking one-sided operation.
    #[inline]
    pub fn remote(&mut self, access: Access, target: Rank, bytes: Bytes) -> Request {
        self.start_remote(access, target, bytes, true)
    }

    /// A non-blocking one-sided operation.
    #[inline]
    pub fn iremote(&mut self, access: Access, target: Rank, bytes: Bytes) -> Request {
        self.start_remote(access, target, bytes, false)
    }

    /// Blocks until the one-sided operation that [`Builder::link`] names has been delivered here.
    pub fn watch(&mut self) -> Request {
        self.job.has_links = true;
        self.push(Op::Watch { from: self.rank, write: UNBOUND, line: self.line })
    }

    /// Blocks until the message that [`Builder::link`] names has arrived.
    #[inline]
    pub fn arrival(&mut self) -> Request {
        self.job.has_links = true;
        self.push(Op::Recv { from: self.rank, send: UNBOUND, blocking: true, line: self.line })
    }

    /// This rank's part in the communicator's next collective.
    pub fn collective(&mut self, call: Call) -> Request {
        self.start_collective(call, true)
    }

    /// The same without blocking.
    pub fn icollective(&mut self, call: Call) -> Request {
        self.start_collective(call, false)
    }

    /// Blocks until a non-blocking operation of this rank has ended.
    #[inline(always)]
    pub fn wait(&mut self, request: Request) {
        if request.rank != self.rank {
            return self.refuse(format!("it waits for a request of rank {}", request.rank));
        }
        match self.ops().last_mut() {
            Some(Op::Wait { first, count: count @ 1.., .. })
                if first.0 + *count == request.op.0 =>
            {
                *count += 1
            }
            _ => drop(self.push(Op::Wait { first: request.op, count: 1, line: self.line })),
        }
    }

    /// A call that does nothing, but that the computation before it belongs to, as at the end of a phase.
    pub fn boundary(&mut self) {
        self.push(Op::Wait { first: OpId(0), count: 0, line: self.line });
    }

    /// Blocks until all of them have ended.
    pub fn wait_all(&mut self, requests: impl IntoIterator<Item = Request>) {
        requests.into_iter().for_each(|request| self.wait(request));
    }

    #[inline]
    fn start_send(&mut self, message: Message, blocking: bool) -> Request {
        let Message { to, bytes, tag, comm, mode } = message;
        self.check_message(to, bytes);
        let line = self.line;
        let request = self.push(Op::Send { to, recv: Partner::NONE, bytes, mode, blocking, line });
        if mode == SendMode::Unposted || to.0 >= Rank::LIMIT {
            return request;
        }
        if tag == ANY {
            self.refuse("a send cannot have a wildcard for its tag".into());
        }
        if to.index() >= self.job.sends.len() {
            self.job.sends.resize_with(to.index() + 1, Envelopes::default);
        }
        let envelope = Envelope { from: self.rank.0, comm, tag, op: request.op };
        self.job.sends[to.index()].push(envelope);
        compact::push(&mut self.job.workload.origin.tags[self.rank.index()], tag);
        request
    }

    #[inline]
    fn start_recv(&mut self, Selector { from, tag, comm }: Selector, blocking: bool) -> Request {
        let peer = if from == ANY { self.rank } else { Rank(from) };
        let request = self.push(Op::Recv { from: peer, send: UNBOUND, blocking, line: self.line });
        let envelope = Envelope { from, comm, tag, op: request.op };
        self.job.receives[self.rank.index()].push(envelope);
        request
    }

    #[inline]
    fn start_remote(
        &mut self,
        access: Access,
        target: Rank,
        bytes: Bytes,
        blocking: bool,
    ) -> Request {
        self.check_message(target, bytes);
        let (watcher, line) = (Partner::NONE, self.line);
        self.push(Op::Remote { access, target, watcher, bytes, blocking, line })
    }

    fn start_collective(&mut self, call: Call, blocking: bool) -> Request {
        let line = self.line;
        if self.job.deferred_calls.is_some() {
            let request =
                self.push(Op::Collective { id: CollectiveId(0), member: 0, blocking, line });
            self.job.deferred_calls.get_or_insert_default().push((request, call));
            return request;
        }
        match self.job.calls.enter(self.rank, line, call, &self.job.workload.origin) {
            Ok((id, member)) => self.push(Op::Collective { id, member, blocking, line }),
            Err(error) => {
                self.job.fail(error);
                self.push(Op::Sleep(Time::ZERO))
            }
        }
    }

    /// Refuses at once what passes a limit, so that a reader need not reach the end of its file.
    #[inline]
    fn check_message(&mut self, peer: Rank, bytes: Bytes) {
        if let Err(cause) = crate::validate::check_message(peer, Rank::LIMIT, bytes) {
            self.refuse(cause);
        }
    }

    #[inline(always)]
    fn pause(&mut self, op: fn(Time) -> Op, time: Time) {
        if time > Time::ZERO {
            self.push(op(time));
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, op: Op) -> Request {
        if let Op::Compute(time) | Op::Flops(time) | Op::Sleep(time) | Op::Until(time) = op
            && time > Time::LIMIT
        {
            self.refuse(crate::validate::TOO_LONG.into());
        }
        let ops = &mut self.job.workload.programs[self.rank.index()].ops;
        if ops.capacity() == 0 {
            std::mem::swap(ops, &mut self.job.spare);
        }
        compact::push(ops, op);
        let op = OpId(ops.len() as u32 - 1);
        Request { rank: self.rank, op }
    }

    #[inline]
    fn ops(&mut self) -> &mut Vec<Op> {
        &mut self.job.workload.programs[self.rank.index()].ops
    }

    #[cold]
    pub(super) fn refuse(&mut self, cause: String) {
        let error = self.job.workload.origin.invalid(self.rank, self.line, cause);
        self.job.fail(error);
    }
}

//! What a line of a trace does.

use tracewind_workload::{Bytes, Message, Rank, Request, Selector, Time};

/// How a wait names its request: source, destination and tag. The old syntax has none.
pub(super) type Key = Option<[i32; 3]>;

/// The operations behind a request. A send to the null process has none, and only an `isendRecv` has two.
pub(super) type Posted = [Option<Request>; 2];

/// Stand for the keys of the requests whose own line does not tell them. A wait for a collective
/// has a negative tag for each kind.
pub(super) const EXCHANGE: Key = Some([i32::MIN, i32::MIN, 0]);
pub(super) const BARRIER: Key = Some([i32::MIN, i32::MIN, -779]);
pub(super) const ALLREDUCE: Key = Some([i32::MIN, i32::MIN, -4446]);
pub(super) const OTHER_COLLECTIVE: Key = Some([i32::MIN, i32::MIN, -1]);

#[derive(Clone, Copy)]
pub(super) enum Action {
    Flops(Time),
    Sleep(Time),
    /// `None` goes to the null process.
    Send(Option<Message>),
    Recv(Selector),
    Isend(Option<Message>, Key),
    Irecv(Selector, Key),
    SendRecv(Option<Message>, Selector),
    IsendRecv(Option<Message>, Selector),
    /// A request whose own action has been lowered.
    Posted(Key, Posted),
    /// The receive of a `sendRecv` that has no line, and the wait for the oldest such from that rank.
    PostLost(Rank),
    AwaitLost(Rank),
    Wait(Key),
    Test(Key),
    /// Tests every pending request.
    Poll,
    /// Ends this many requests, or all.
    WaitSome(Option<u32>),
    /// Each of these two makes the next of its rank's calls.
    Collective,
    Icollective(Key),
}

/// A `sendRecv` line.
pub(super) struct Exchange {
    pub(super) rank: Rank,
    /// Its position among the rank's actions.
    pub(super) at: usize,
    pub(super) to: Option<Rank>,
    pub(super) from: Option<Rank>,
    pub(super) received: Bytes,
}

/// What lines add to a reader's sums.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub(super) checksum: u64,
    pub(super) may_be_bytes: u64,
    pub(super) uncertain_collectives: u64,
}

impl Tally {
    pub(super) fn since(self, before: Self) -> Self {
        Self {
            checksum: self.checksum.wrapping_sub(before.checksum),
            may_be_bytes: self.may_be_bytes - before.may_be_bytes,
            uncertain_collectives: self.uncertain_collectives - before.uncertain_collectives,
        }
    }
}

impl Action {
    /// The key of the request that it makes, if it makes one.
    #[inline(always)]
    pub(super) fn posts(&self) -> Option<Key> {
        match *self {
            Self::Isend(_, key)
            | Self::Irecv(_, key)
            | Self::Icollective(key)
            | Self::Posted(key, _) => Some(key),
            Self::IsendRecv(..) => Some(EXCHANGE),
            _ => None,
        }
    }
}

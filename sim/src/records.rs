//! What a run yields: plain records, with no notion of tables or files.

use tracewind_workload::{Bytes, CallId, CallName, Rank, Time, named_enum};

use crate::{JobId, LinkClass, NodeId, RouterId};

/// Everything that one replay measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// When the last job that is not a background job completed.
    pub completion_time: Time,
    /// Messages delivered, those of collectives and within nodes included, control messages not.
    pub messages: u64,
    /// Packets that crossed the fabric, control packets included.
    pub packets: u64,
    /// Routers traversed by those packets.
    pub packet_hops: u64,
    /// Those of the packets that left the shortest path.
    pub nonminimal_packets: u64,
    /// Packets that arrived with a congestion mark; each was answered.
    pub marks: u64,
    /// Packets that switches dropped or trimmed.
    pub drops: u64,
    /// Packets that were sent again.
    pub retransmissions: u64,
    /// Under `pfc`, the time that links were paused while packets waited for them, summed over links.
    pub paused: Time,
    /// The time that admission control or rate control held messages back, summed over messages.
    pub throttled: Time,
    /// The time by which the overload model lengthened the NICs' work. If it is not zero, the result rests on that model.
    pub overloaded: Time,
    /// When `pattern-aware` changed its selection function.
    pub switches: Vec<RoutingSwitch>,
    /// The time from a message's issue to its delivery, unless `statistics.load` is off.
    pub latency: Latencies,
    /// The parts of `completion_time`, unless `statistics.critical_path` is off.
    pub critical_path: Option<CriticalPath>,
    /// One record per job, in the order given.
    pub jobs: Vec<JobRecord>,
    /// One record per rank, by job and rank.
    pub ranks: Vec<RankRecord>,
    /// One record per call, by job.
    pub calls: Vec<CallRecord>,
    /// One record per direction of every link, idle ones too. Empty when `ideal.latency` is set.
    pub links: Vec<LinkRecord>,
    /// Link load over time, unless `statistics.load` is off.
    pub load: LoadSeries,
}

/// A change of `pattern-aware` routing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoutingSwitch {
    /// When the switches learnt of it.
    pub at: Time,
    /// `true` from SADP to SAOP, `false` back.
    pub hot_spot: bool,
}

/// A distribution of latencies. The least and the most are exact, and the rest within 1%.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latencies {
    /// The exact mean.
    pub mean: Time,
    /// Pairs of a quantile and its latency, rising from 0 to 1; 0.5, 0.9, 0.99 and 0.999 are among them.
    /// Empty when nothing was measured.
    pub quantiles: Vec<(f64, Time)>,
}

impl Latencies {
    /// The latency at the first listed quantile that is at least `quantile`.
    pub fn at(&self, quantile: f64) -> Option<Time> {
        self.quantiles.iter().find(|&&(listed, _)| listed >= quantile).map(|&(_, time)| time)
    }
}

/// The chain of computation and messages that set a completion time. The parts add up to it exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CriticalPath {
    /// Computation and pauses.
    pub compute: Time,
    /// Software overhead.
    pub overhead: Time,
    /// Waiting for the NIC: behind other messages, for its per-message work, or held by congestion control.
    pub nic_wait: Time,
    /// The latencies of the paths that messages took, and their packets' time on the slowest link of each.
    pub wire: Time,
    /// Waiting in the fabric, and in the NIC for the fabric's credits.
    pub queueing: Time,
    /// Waiting to learn of a lost packet, after its message had left.
    pub recovery: Time,
    /// Messages within a node: their latency, their copying, and their wait for the memory.
    pub memory: Time,
    /// The time before the job's start.
    pub start: Time,
    /// The last message on the path, if the observer wants messages. [`MessageRecord::cause`] leads back from it.
    pub last_message: Option<MessageId>,
}

/// How a job ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobRecord {
    /// When it started.
    pub start: Time,
    /// How long it had waited for nodes by then.
    pub wait: Time,
    /// How long it took from its start. For a background job, the mean of its completed passes; `None` if there was none.
    pub completion_time: Option<Time>,
    /// How often it ran to its end.
    pub passes: u32,
    /// The rank at which its critical path ends.
    pub last_rank: Rank,
}

named_enum! {
    /// What a rank spends its time on.
    pub enum Activity as "activity" {
        /// Computation.
        Compute = "compute",
        /// Software overhead of messages outside collectives.
        Overhead = "overhead",
        /// Waiting for a send to end.
        Send = "send",
        /// Waiting for a message.
        Receive = "receive",
        /// In a collective.
        Collective = "collective",
        /// Waiting for a one-sided operation or a remotely written value.
        OneSided = "one_sided",
        /// Stopped by the throttle.
        Throttled = "throttled",
        /// Pausing, or waiting for the job to start.
        Idle = "idle",
    }
}

/// One rank's place and time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankRecord {
    /// Its job.
    pub job: JobId,
    /// Its number in the job.
    pub rank: Rank,
    /// Where it ran.
    pub node: NodeId,
    /// When it finished, or was stopped.
    pub finish: Time,
    /// Time by activity, indexed by `Activity as usize`. It adds up to `finish`.
    pub activities: [Time; Activity::ALL.len()],
}

/// The calls of one job that have one operation, site and phase. Times are summed over its ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct CallRecord {
    /// Its job.
    pub job: JobId,
    /// Which call it is.
    pub name: CallName,
    /// How often it is made in one pass of the job.
    pub count: u64,
    /// What it sends, puts or gets in one pass.
    pub bytes: u64,
    /// All the time in it.
    pub time_ns: f64,
    /// The waiting that is explained by longer computation on the chain that ended the wait.
    pub late_peer_ns: f64,
    /// All other waiting.
    pub network_ns: f64,
    /// The part of the critical path that lies in it. That is not kept without `statistics.critical_path`, for
    /// very large runs, or if the observer wants messages.
    pub critical: Option<Time>,
}

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    /// A NIC of this node.
    Node(NodeId),
    /// A port of this router.
    Router(RouterId),
}

/// One direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkRecord {
    /// The sending end.
    pub from: LinkEnd,
    /// The router's port or the node's NIC at the sending end, which tells parallel links apart.
    pub port: u32,
    /// The receiving end.
    pub to: LinkEnd,
    /// Its class.
    pub class: LinkClass,
    /// Whether it runs at `link.slow.rate`.
    pub slow: bool,
    /// Bytes carried, headers included.
    pub bytes: Bytes,
    /// Time spent sending.
    pub busy: Time,
    /// Time spent idle while packets waited for credit.
    pub stalled: Time,
}

/// Busy and stalled time in at most 64 equal intervals, which cover the run from time zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadSeries {
    /// The length of an interval. The last one is cut short by the run's end.
    pub interval: Time,
    /// Per class that the machine has, the sums over its links.
    pub classes: Vec<(LinkClass, Vec<Load>)>,
    /// With `statistics.link_series`, one series for each of [`Outcome::links`].
    pub links: Vec<Vec<Load>>,
}

/// The use of a link, or of a class of links, in one interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Time spent sending.
    pub busy: Time,
    /// Time spent idle while packets waited for credit.
    pub stalled: Time,
}

impl std::ops::AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.busy += other.busy;
        self.stalled += other.stalled;
    }
}

/// A message's number, unique in its run and the same at any thread count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(pub u64);

named_enum! {
    /// Why a message was sent.
    pub enum MessageKind as "kind of message" {
        /// The data of a two-sided send.
        Send = "send",
        /// The data of a collective's step.
        Collective = "collective",
        /// The data of a put.
        Put = "put",
        /// The request of a get.
        Get = "get",
        /// The operand of an atomic.
        Atomic = "atomic",
        /// An active message.
        ActiveMessage = "active_message",
        /// The data that a get or an atomic returns.
        Reply = "reply",
        /// A rendezvous' request to send.
        Request = "request_to_send",
        /// A rendezvous' clear to send.
        Clear = "clear_to_send",
        /// The acknowledgement of a put.
        Ack = "ack",
    }
}

/// One delivered message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageRecord {
    /// Its number.
    pub id: MessageId,
    /// The last message on the chain that led to its issue; `None` if only the sender's own work did.
    /// From that one's delivery to this one's issue, the chain runs on this one's sender.
    pub cause: Option<MessageId>,
    /// Its job.
    pub job: JobId,
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// The call that began its exchange, as a position in [`Outcome::calls`].
    pub call: CallId,
    /// Why it was sent.
    pub kind: MessageKind,
    /// Its size without headers.
    pub bytes: Bytes,
    /// When the sender issued it.
    pub issued: Time,
    /// When its last byte left the sender.
    pub sent: Time,
    /// When its last byte arrived.
    pub delivered: Time,
}

/// A stretch of time that a rank spent on one activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The rank's job.
    pub job: JobId,
    /// The rank.
    pub rank: Rank,
    /// The call that it was in, as a position in [`Outcome::calls`].
    pub call: CallId,
    /// What it did.
    pub activity: Activity,
    /// When it began.
    pub start: Time,
    /// When it ended.
    pub end: Time,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The simulated time.
    pub now: Time,
    /// The share of the work that is done, from 0 to 1.
    pub done: f64,
}

/// Follows a run as it goes. Records come in batches, and in the same overall order at any thread count.
pub trait Observer {
    /// Called every few milliseconds of work. Returning `false` cancels the run.
    fn progress(&mut self, _progress: Progress) -> bool {
        true
    }

    /// Whether [`Outcome::calls`] is wanted. A run without is quicker. Messages and spans bring the calls with them.
    fn wants_calls(&self) -> bool {
        true
    }

    /// Whether [`messages`](Self::messages) is to be called.
    fn wants_messages(&self) -> bool {
        false
    }

    /// Before any messages, what [`Outcome::calls`] will be, without the times.
    fn calls(&mut self, _calls: &[CallRecord]) {}

    /// The next messages, in order of delivery.
    fn messages(&mut self, _messages: &[MessageRecord]) {}

    /// Whether [`spans`](Self::spans) is to be called.
    fn wants_spans(&self) -> bool {
        false
    }

    /// The next spans. Those of one rank come in order, and do not overlap.
    fn spans(&mut self, _spans: &[Span]) {}
}

/// Observes nothing.
impl Observer for () {}

/// One point of an open-loop sweep. Loads are fractions of a NIC's link rate, headers included.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadPoint {
    /// The load that each sender was asked to offer.
    pub offered: f64,
    /// The mean load delivered per sender, after the warm-up.
    pub accepted: f64,
    /// Whether the network failed to keep up, so that latency grows without bound.
    pub saturated: bool,
    /// The time from a packet's creation to the arrival of its last byte.
    pub latency: Latencies,
    /// Packets delivered in the whole run, warm-up included.
    pub packets: u64,
    /// Routers traversed by those packets.
    pub packet_hops: u64,
    /// Those of the packets that left the shortest path.
    pub nonminimal_packets: u64,
}

//! The numbers of OTF2's events.

pub(super) const ATTRIBUTES: u8 = 6;
pub(super) const BUFFER_FLUSH: u8 = 10;
pub(super) const MEASUREMENT: u8 = 11;
pub(super) const ENTER: u8 = 12;
pub(super) const LEAVE: u8 = 13;
pub(super) const SEND: u8 = 14;
pub(super) const ISEND: u8 = 15;
pub(super) const ISEND_COMPLETE: u8 = 16;
pub(super) const IRECV_REQUEST: u8 = 17;
pub(super) const RECV: u8 = 18;
pub(super) const IRECV: u8 = 19;
pub(super) const CANCELLED: u8 = 21;
pub(super) const COLLECTIVE_END: u8 = 23;
pub(super) const RMA_COLLECTIVE_END: u8 = 38;
pub(super) const RMA_GROUP_SYNC: u8 = 39;
pub(super) const RMA_REQUEST_LOCK: u8 = 40;
pub(super) const RMA_ACQUIRE_LOCK: u8 = 41;
pub(super) const RMA_RELEASE_LOCK: u8 = 43;
pub(super) const RMA_WAIT_CHANGE: u8 = 45;
pub(super) const PUT: u8 = 46;
pub(super) const GET: u8 = 47;
pub(super) const ATOMIC: u8 = 48;
pub(super) const RMA_COMPLETE_BLOCKING: u8 = 49;
pub(super) const RMA_COMPLETE_NONBLOCKING: u8 = 50;
pub(super) const RMA_COMPLETE_REMOTE: u8 = 52;
pub(super) const TEAM_BEGIN: u8 = 55;
pub(super) const TEAM_END: u8 = 56;
/// These take the place of `ENTER` and `LEAVE` where Score-P unwinds the stack.
pub(super) const CONTEXT_ENTER: u8 = 66;
pub(super) const CONTEXT_LEAVE: u8 = 67;
pub(super) const COLLECTIVE_REQUEST: u8 = 85;
pub(super) const COLLECTIVE_COMPLETE: u8 = 86;
pub(super) const PROBE: u8 = 89;
pub(super) const MRECV: u8 = 90;
pub(super) const IMRECV_REQUEST: u8 = 91;
pub(super) const IMRECV: u8 = 92;

pub(super) fn is_one_sided(kind: u8) -> bool {
    matches!(kind, RMA_COLLECTIVE_END..=RMA_ACQUIRE_LOCK | RMA_RELEASE_LOCK | PUT..=RMA_COMPLETE_NONBLOCKING | RMA_COMPLETE_REMOTE)
}

pub(super) fn is_two_sided(kind: u8) -> bool {
    matches!(kind, SEND..=IRECV | CANCELLED | COLLECTIVE_END | COLLECTIVE_REQUEST | COLLECTIVE_COMPLETE | PROBE..=IMRECV)
}

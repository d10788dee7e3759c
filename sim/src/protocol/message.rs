//! A message, as sender and receiver know it.

use tracewind_workload::{Awaited, Bytes, CollectiveId, OpId};

use super::{Chain, GlobalRank, MemberId};
use crate::slab::Maybe;
use crate::{MessageId, MessageKind};

/// What an exchange of messages is part of. Handshakes and answers keep that of the first message.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Operation {
        /// The operation that began the exchange, and the one at its far end.
        origin: OpId,
        target: Maybe<OpId>,
        /// For a write that has to be seen in order, its position among those to the same rank, from 1.
        position: u32,
    },
    Round {
        origin: MemberId,
        collective: CollectiveId,
        /// The round in which it is received.
        round: u32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Message {
    /// When it was issued, and what led to that.
    pub(super) issued: Chain,
    /// The size of the data, which a request or a handshake only speaks of.
    pub(super) bytes: Bytes,
    pub(super) purpose: Purpose,
    pub(super) from: GlobalRank,
    pub(super) to: GlobalRank,
    /// Its number among its sender's messages.
    pub(super) serial: u32,
    pub(super) kind: MessageKind,
    /// The NICs that it is spread over.
    pub(super) stripes: u8,
    pub(super) flags: Flags,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags(u8);

impl Flags {
    /// Its sender's CPU has copied it.
    pub(super) const EAGER: Self = Self(1);
    /// Its origin ends when the last byte has left.
    pub(super) const ENDS_ON_LEAVING: Self = Self(2);
    /// It, or the message that it answers, counts as in flight until the answer is in.
    pub(super) const COUNTED: Self = Self(4);
    /// Its sender waits until it is admitted.
    pub(super) const HOLDS_SENDER: Self = Self(8);
    pub(super) const WITHIN_NODE: Self = Self(16);
    /// It is an acknowledgement that only frees a slot, which is the NICs' business and not the job's.
    pub(super) const SILENT: Self = Self(32);
    /// It belongs to one of NCCL's channels, which has its own delays in place of the hosts'.
    pub(super) const IN_CHANNEL: Self = Self(64);
    /// It is an eager send that ends when its acknowledgement is in, or that acknowledgement.
    pub(super) const ENDS_ON_ACK: Self = Self(128);
    /// Either of the reasons for which its receiver's NIC answers a send.
    pub(super) const ACKNOWLEDGED: Self = Self(Self::COUNTED.0 | Self::ENDS_ON_ACK.0);

    #[inline(always)]
    pub(super) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline(always)]
    pub(super) fn set(&mut self, flag: Self, on: bool) {
        self.0 |= if on { flag.0 } else { 0 };
    }
}

impl Message {
    #[inline(always)]
    pub(super) fn id(&self) -> MessageId {
        MessageId(u64::from(self.from.0) << 36 | u64::from(self.serial))
    }

    #[inline(always)]
    pub(super) fn is_control(&self) -> bool {
        matches!(self.kind, MessageKind::Request | MessageKind::Clear | MessageKind::Ack)
    }

    /// The operation at its receiver that waits for it.
    #[inline(always)]
    pub(super) fn awaited(&self) -> Option<OpId> {
        match (self.purpose, self.kind) {
            (Purpose::Operation { origin, .. }, MessageKind::Ack | MessageKind::Reply) => {
                Some(origin)
            }
            (Purpose::Operation { target, .. }, _) => target.get(),
            (Purpose::Round { .. }, _) => None,
        }
    }

    /// What it is to a rank that receives it.
    #[inline(always)]
    pub(super) fn as_received(&self) -> Awaited {
        if self.flags.has(Flags::WITHIN_NODE) {
            Awaited::ReceiveWithinNode
        } else {
            Awaited::Receive
        }
    }

    /// The bytes that it carries.
    #[inline(always)]
    pub(super) fn payload(&self) -> Bytes {
        if self.is_control() || self.kind == MessageKind::Get { Bytes(0) } else { self.bytes }
    }

    /// The message that goes back for this one.
    #[inline(always)]
    pub(super) fn answer(&self, kind: MessageKind, issued: &Chain) -> Self {
        let mut flags = Flags(self.flags.0 & (Flags::ACKNOWLEDGED.0 | Flags::IN_CHANNEL.0));
        flags.set(Flags::ENDS_ON_LEAVING, self.kind == MessageKind::Clear);
        let is_awaited = self.kind == MessageKind::Put || self.flags.has(Flags::ENDS_ON_ACK);
        flags.set(Flags::SILENT, kind == MessageKind::Ack && !is_awaited);
        Self {
            issued: issued.copied(),
            kind,
            from: self.to,
            to: self.from,
            flags,
            stripes: 1,
            ..*self
        }
    }
}

//! Receiving over connections: which packets count, and the answers to them.

use super::connections::{Carried, Pair};
use super::receiver::Verdict;
use super::{Order, Outgoing, Transport};
use crate::ids::{AnswerId, NicId};
use crate::network::{Answer, Content, Header, NodeEvent, Packet, PacketId, Role};

impl Transport<'_> {
    /// Takes in a packet, and returns whether it brings new data.
    #[inline(never)]
    pub(super) fn receive_with_header(&mut self, id: PacketId) -> bool {
        let switches = &self.nics.network.switches;
        let Packet { route, tail, bytes, role, marked, entropy, .. } = switches.packets[id];
        let Header { class, content } = switches.headers[id.index()];
        let pair = Pair { nic: self.layout.nic(route.to), peer: route.from, class };
        let connections = self.connections();
        let segment = match content {
            Content::Data(segment) => segment,
            Content::Answer(answer) => {
                let answer = connections.answers.insert((pair, answer));
                self.nics.schedule(tail, pair.nic, NodeEvent::Answered(answer));
                return false;
            }
        };
        let (receiver, rules) = (connections.receivers.entry(pair).or_default(), connections.rules);
        let senders = &mut connections.active[usize::from(class.0)][pair.nic.index()];
        *senders -= u32::from(receiver.is_active);
        let verdict = match role {
            Role::Trimmed => receiver.take_trimmed(&segment),
            _ => receiver.take(&segment, bytes, rules.recovery, rules.acknowledge_every),
        };
        let others = *senders;
        *senders += u32::from(receiver.is_active);
        let answers = match verdict {
            Verdict::Accepted { answers } | Verdict::Refused { answers } => answers || marked,
            Verdict::Duplicate => true,
        };
        if answers {
            let (cumulative, end, bitmap) = receiver.report();
            // The mark of a packet that is thrown away still counts. Its answer repeats an old number.
            let is_only_mark = verdict == Verdict::Refused { answers: false };
            let answer = Answer {
                sequence: if is_only_mark { cumulative.wrapping_sub(1) } else { segment.sequence },
                sent: segment.sent,
                entropy,
                marked,
                is_negative: verdict == Verdict::Refused { answers: true },
                cumulative,
                end,
                bitmap,
                senders: others + 1,
            };
            let answer = connections.answers.insert((pair, answer));
            self.nics.schedule(tail, pair.nic, NodeEvent::Answer(answer));
        }
        matches!(verdict, Verdict::Accepted { .. })
    }

    /// Hands an answer to its NIC, which it returns.
    #[inline(never)]
    pub(super) fn send_answer(&mut self, id: AnswerId) -> NicId {
        let (Pair { nic, peer, class }, _) = self.connections().answers[id];
        let transfer = self.insert_own(Outgoing::own(nic, peer, class, Order::Answer));
        self.connections().set_carried(transfer, Carried::Answer(id));
        self.offer(transfer)
    }
}

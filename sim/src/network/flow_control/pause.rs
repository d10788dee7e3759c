//! Priority flow control: an input that holds too much of a lane tells the far end to pause it.
//!
//! A pause travels as a debit of all the lane's credits, and a resume as their return. Packets take none.

use tracewind_workload::{Bytes, Time};

use super::{Buffered, FlowControl, Waiting};
use crate::network::{NetworkConfig, PortId, Switches};
use crate::queueing::Lane;
use crate::{LinkClass, SetupError};

/// The credits of a lane that is not paused.
pub(in crate::network) const OPEN: u32 = 1 << 30;
/// The packets between the two thresholds, unless the user sets the lower.
const HYSTERESIS: u64 = 3;

/// The bytes of one lane at an input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thresholds {
    pub(in crate::network) xoff: u64,
    xon: u64,
    /// A packet that would pass this is dropped.
    most: u64,
    /// Whether the headroom holds all that can come after a pause is sent.
    pub(in crate::network) is_lossless: bool,
}

impl Thresholds {
    pub(in crate::network) fn new(
        config: &NetworkConfig,
        class: LinkClass,
    ) -> Result<Self, SetupError> {
        let (settings, packet) = (&config.machine.settings, u64::from(config.full_packet));
        let under_way = config.round_trip(class) + config.ahead;
        let needed =
            config.round_trip_bytes(under_way, config.machine.bandwidth(class)) + 2 * packet;
        let headroom = settings.pfc_headroom.map_or(needed, |bytes| bytes.0);
        let room = u64::from(config.capacity(class)).saturating_sub(headroom);
        let xoff = settings.pfc_xoff.map_or(room, |bytes| bytes.0);
        if xoff < packet {
            return Err(SetupError::Machine(format!(
                "`pfc` would pause a {class} link before it holds one packet: a queue has {} and needs a headroom of {}; \
                 raise switch.buffer, or set pfc.xoff to {} or more",
                Bytes(config.capacity(class).into()),
                Bytes(headroom),
                Bytes(packet)
            )));
        }
        let xon =
            settings.pfc_xon.map_or(xoff.saturating_sub(HYSTERESIS * packet), |bytes| bytes.0);
        if xon > xoff {
            let [xon, xoff] = [xon, xoff].map(Bytes);
            return Err(SetupError::Machine(format!(
                "pfc.xon = {xon} lies above the threshold for a pause, {xoff}"
            )));
        }
        Ok(Self { xoff, xon, most: xoff + headroom, is_lossless: headroom >= needed })
    }
}

/// What waits in one lane of an input.
#[derive(Clone, Copy, Default)]
pub(in crate::network) struct Held {
    bytes: u64,
    has_paused: bool,
}

pub(crate) struct Pauses;

impl FlowControl for Pauses {
    const COUNTS_BY_INPUT: bool = true;

    fn stays(
        switches: &mut Switches,
        Waiting { input, packet: id, lane, now, .. }: Waiting,
    ) -> Option<Lane> {
        let packet = &mut switches.packets[id];
        if switches.classes.is_control(switches.classes.of(&switches.queues, lane)) {
            return Some(lane);
        }
        let limits = switches.thresholds[switches.outputs.ports[input.index()].class as usize];
        let held = &mut switches.held[switches.outputs.fixed_slot(input, packet.lane)];
        // The packet that passes the threshold is part of the headroom.
        let bytes = held.bytes + u64::from(packet.bytes);
        let fits = bytes <= limits.most || !held.has_paused;
        if !fits {
            switches.drop_packet(id);
            return None;
        }
        held.bytes = bytes;
        packet.counted = true;
        if bytes > limits.xoff && !std::mem::replace(&mut held.has_paused, true) {
            let own = packet.lane;
            switches.send_credit(input, now, own, -(OPEN as i32));
        }
        Some(lane)
    }

    #[inline]
    fn leaves(switches: &mut Switches, input: PortId, packet: Buffered, now: Time, _: Time) {
        if packet.counted {
            let limits = switches.thresholds[switches.outputs.ports[input.index()].class as usize];
            let held = &mut switches.held[switches.outputs.fixed_slot(input, packet.lane)];
            held.bytes -= u64::from(packet.bytes);
            if held.bytes <= limits.xon && std::mem::take(&mut held.has_paused) {
                switches.send_credit(input, now, packet.lane, OPEN as i32);
            }
        }
    }
}

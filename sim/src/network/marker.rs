//! The switches' part in congestion control: which packets they mark.

use rand::RngExt;

use super::NetworkConfig;
use crate::Congestion;
use crate::random::Stream;

/// The queues between which `dcqcn` marks, unless they are set or the switch holds less. They are NVIDIA's.
const DCQCN_QUEUES: [u64; 2] = [150_000, 1_500_000];

/// A switch's rule for marking.
#[derive(Clone, Copy)]
pub(crate) enum Marker {
    /// Above a threshold, at an output that is not itself held up.
    Root { threshold: u64, share: f64, full_packet: u32 },
    /// With a probability that rises with the queue, and always beyond the upper length.
    ByLength { least: u64, most: u64, share: f64 },
    /// Above a threshold, at an output that leads to a NIC.
    LastHop { threshold: u64 },
}

/// An output as a packet leaves it.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    /// The bytes that wait behind the packet.
    pub(crate) queued: u64,
    /// What its lane has left.
    pub(crate) credits: u32,
    pub(crate) is_last_hop: bool,
}

impl Marker {
    pub(crate) fn new(config: &NetworkConfig) -> Option<Self> {
        let (settings, full_packet) = (&config.machine.settings, config.full_packet);
        let (queue, packet) = (config.smallest_queue(), u64::from(full_packet));
        let threshold = settings.packets(settings.ecn_threshold).min((queue / 2).max(packet));
        let by_length = |[least, most]: [u64; 2]| {
            let least = settings.ecn_min_queue.map_or(least, |bytes| bytes.0);
            let most = settings.ecn_max_queue.map_or(most, |bytes| bytes.0);
            Self::ByLength { least, most, share: settings.ecn_marking }
        };
        // Under a policy that is not built in, switches mark as they do for `nscc`.
        match settings.congestion.built_in().unwrap_or(Congestion::Nscc) {
            Congestion::Ecn => {
                Some(Self::Root { threshold, share: settings.ecn_marking, full_packet })
            }
            Congestion::Dcqcn => {
                let shrinking = (queue as f64 / DCQCN_QUEUES[1] as f64).min(1.0);
                Some(by_length(DCQCN_QUEUES.map(|bytes| (bytes as f64 * shrinking) as u64)))
            }
            Congestion::Nscc => {
                let packets = config.bandwidth_delay().min(queue).div_ceil(packet) as f64;
                Some(by_length([0.2, 0.8].map(|share| (share * packets).ceil() as u64 * packet)))
            }
            Congestion::Pairwise => Some(Self::LastHop { threshold }),
            Congestion::None | Congestion::Throttle | Congestion::Proxy => None,
        }
    }

    #[inline]
    pub(crate) fn marks(
        self,
        Output { queued, credits, is_last_hop }: Output,
        random: &mut Stream,
    ) -> bool {
        match self {
            // A port without credits is a victim of congestion further on, not its root.
            Self::Root { threshold, share, full_packet } => {
                queued > threshold
                    && credits >= full_packet
                    && random.generator().random_bool(share)
            }
            Self::ByLength { least, most, share } => {
                let rise = || (queued - least) as f64 / (most - least) as f64;
                queued > least && (queued > most || random.generator().random_bool(share * rise()))
            }
            Self::LastHop { threshold } => is_last_hop && queued > threshold,
        }
    }
}

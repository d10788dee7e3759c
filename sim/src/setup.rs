//! Checks that a machine and its policies make sense together.

use crate::network::NetworkConfig;
use crate::{Congestion, Machine, Model, NodeId, Queueing, SetupError, routing};

/// The network's configuration, and warnings for the user. Each job is given by its name and its nodes.
pub(crate) fn configure(
    mut machine: Machine,
    jobs: &[(String, Vec<NodeId>)],
) -> Result<(NetworkConfig, Vec<String>), SetupError> {
    machine.check_joined(jobs)?;
    let routing = routing::resolve(&mut machine, |machine| {
        let nodes = jobs.iter().flat_map(|(_, nodes)| nodes);
        nodes.flat_map(|&node| machine.nodes.nics_of(node)).map(|nic| nic.router()).collect()
    })?;
    let settings = &mut machine.settings;
    if settings.model != Model::Ideal {
        // One machine file can serve every model.
        settings.ideal_latency = None;
        settings.ideal_bandwidth = None;
    } else if settings.ideal_latency.is_some() != settings.ideal_bandwidth.is_some() {
        return Err(SetupError::Machine(
            "ideal.latency and ideal.bandwidth go together; set both, or neither".into(),
        ));
    } else if settings.congestion == Congestion::Ecn || settings.queueing != Queueing::Single {
        return Err(SetupError::Mismatch(
            "the ideal model has no queues in its fabric, so a queueing scheme or `ecn` has nothing to act on; use model `packet`".into(),
        ));
    } else if settings.ideal_latency.is_some() {
        if settings.congestion != Congestion::None {
            return Err(SetupError::Mismatch(format!(
                "with ideal.latency nothing is shared, so congestion `{}` has nothing to protect; use `none`",
                settings.congestion
            )));
        }
        settings.overload_messages = None;
        settings.overload_ranks = None;
    }
    let config = NetworkConfig::new(machine, &*routing)?;
    let warnings = config.warning().into_iter().collect();
    Ok((config, warnings))
}

//! Checks that a machine and its policies make sense together.

use crate::congestion::{Kind, Mechanism};
use crate::network::{NetworkConfig, Share, Spread};
use crate::policy::Named;
use crate::{
    Arbitration, Congestion, Family, FlowControlKind, Machine, Model, NodeId, Queueing, Recovery,
    Settings, SetupError, routing,
};

/// The network's configuration, and warnings for the user. Each job is given by its name and its nodes,
/// and `shares` are those of their traffic classes.
pub(crate) fn configure(
    mut machine: Machine,
    jobs: &[(String, Vec<NodeId>)],
    shares: &[Share],
) -> Result<(NetworkConfig, Vec<String>), SetupError> {
    machine.check_joined(jobs)?;
    if machine.settings.model == Model::Ideal {
        // It bounds what any switch and transport could do, so a machine that has its own can be run ideally too.
        let settings = &mut machine.settings;
        settings.flow_control = FlowControlKind::Credits;
        settings.store_and_forward = false;
        if settings.congestion.kind() == Kind::Control {
            settings.congestion = Named::BuiltIn(Congestion::None);
        }
    }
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
    } else if settings.congestion.kind() == Kind::Pacing || settings.queueing != Queueing::Single {
        return Err(SetupError::Mismatch(
            "the ideal model has no queues in its fabric, so a queueing scheme, or marks as under `ecn`, have nothing to act on; use model `packet`".into(),
        ));
    } else if shares.len() > 1 {
        return Err(SetupError::Mismatch(
            "the ideal model has no queues in its fabric, so traffic classes have nothing to act on; use model `packet`".into(),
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
    if settings.model != Model::Ideal {
        check_transport(settings, routing.spread(), shares.len()).map_err(SetupError::Mismatch)?;
    }
    let config = NetworkConfig::new(machine, &*routing, shares)?;
    Mechanism::new(&config).map(drop).map_err(SetupError::Mismatch)?;
    let settings = &config.machine.settings;
    if settings.has_domains()
        && settings.ideal_latency.is_none()
        && settings.gpu_latency < config.grid.width
    {
        return Err(SetupError::Machine(format!(
            "a GPU fabric that spans nodes cannot be quicker than a hop of the network; set gpu.latency to at least {}",
            config.grid.width
        )));
    }
    let warnings = config.warning().into_iter().collect();
    Ok((config, warnings))
}

/// Fills in the arbitration and the way of recovery, and says why the switches and the transport do not go together if so.
fn check_transport(settings: &mut Settings, spread: Spread, classes: usize) -> Result<(), String> {
    let (flow_control, congestion) = (settings.flow_control, settings.congestion);
    let name = settings.routing.clone().unwrap_or_default();
    let has_credits = flow_control == FlowControlKind::Credits;
    if spread == Spread::Recycled
        && (congestion.kind() != Kind::Control || congestion == Congestion::Pairwise)
    {
        return Err(format!(
            "routing `{name}` follows the marks that acknowledgements echo, so it needs congestion `nscc` or `dcqcn`"
        ));
    }
    if !has_credits && congestion.kind() == Kind::Pacing {
        return Err(format!(
            "congestion `{congestion}` tells a root of congestion by its credits, and `{flow_control}` has none; use `dcqcn`"
        ));
    }
    if !has_credits && settings.queueing != Queueing::Single {
        return Err(format!(
            "queueing `{}` divides a port's credits, and `{flow_control}` has none; use `single`",
            settings.queueing
        ));
    }
    let needs = match () {
        _ if !has_credits => Some(format!("switch.flow_control `{flow_control}`")),
        _ if classes > 1 => Some("a second traffic class".to_owned()),
        _ => None,
    };
    // Along a ring, turns by input would halve a packet's share at each router.
    let is_torus = needs.is_none() && settings.family() == Family::Torus;
    let usual = if is_torus { Arbitration::OldestFirst } else { Arbitration::RoundRobin };
    let arbitration = *settings.arbitration.get_or_insert(usual);
    if let Some(what) = &needs
        && arbitration != Arbitration::RoundRobin
    {
        return Err(format!(
            "{what} decides which packet goes first, so switch.arbitration has to be `round-robin`"
        ));
    }
    if let Some(what) =
        needs.or_else(|| settings.store_and_forward.then(|| "switch.store_and_forward".into()))
        && !settings.voq
    {
        return Err(format!("{what} needs packets to wait by their output; set switch.voq = true"));
    }
    if has_credits {
        return Ok(());
    }
    let may_go_back = spread == Spread::OnePath && flow_control != FlowControlKind::Trim;
    let usual = if may_go_back && congestion != Congestion::Nscc {
        Recovery::GoBackN
    } else {
        Recovery::Selective
    };
    match *settings.recovery.get_or_insert(usual) {
        Recovery::GoBackN if flow_control == FlowControlKind::Trim => {
            Err("`trim` names each lost packet, which `go-back-n` cannot use; set transport.recovery = selective".into())
        }
        Recovery::GoBackN if !may_go_back => Err(format!(
            "routing `{name}` reorders packets, which `go-back-n` takes for loss; use `ecmp`, or transport.recovery = selective"
        )),
        _ => Ok(()),
    }
}

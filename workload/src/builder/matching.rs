//! Binds receives to sends by communicator, source, tag and order, and settles what is left over.

use super::ancestry::Ancestry;
use super::envelope::{ANY, Envelope, Request};
use super::queues::Queues;
use super::race::Race;
use super::repair::{Losses, drop_pending};
use crate::dag::{UNBOUND, note};
use crate::{CollectiveId, CommId, Op, OpId, Rank, SendMode, Stall, Workload};

/// The ends that are not tied yet. Sends and receives are both listed by receiving rank.
pub(super) struct Loose {
    pub(super) sends: Vec<Vec<Envelope>>,
    pub(super) receives: Vec<Vec<Envelope>>,
    pub(super) collectives: Vec<CollectiveId>,
    pub(super) dropped: Vec<Request>,
    pub(super) losses: Losses,
}

pub(super) fn bind(workload: &mut Workload, loose: Loose, lenient: bool) -> Result<(), Stall> {
    let Loose { mut sends, mut receives, collectives, mut dropped, losses } = loose;
    sends.resize_with(receives.len(), Vec::new);
    dropped.sort_unstable();
    if !dropped.is_empty() {
        let kept = |request| dropped.binary_search(&request).is_err();
        for (to, (sends, receives)) in (0..).zip(sends.iter_mut().zip(&mut receives)) {
            sends.retain(|send| kept(send.sender()));
            receives.retain(|recv| kept(Request { rank: Rank(to), op: recv.op }));
        }
    }
    for (to, (sends, receives)) in (0..).map(Rank).zip(sends.iter_mut().zip(&mut receives)) {
        losses.repair(workload, to, sends, receives, &mut dropped);
    }
    dropped.sort_unstable();
    if let (Some(&id), false) = (collectives.first(), lenient) {
        return Err(Stall::never_entered(workload, id));
    }

    let ancestries: Vec<_> =
        workload.programs.iter().map(|program| program.graph.as_ref().map(Ancestry::of)).collect();
    let has_graphs = ancestries.iter().any(Option::is_some);
    let in_order = |rank: u32, earlier: OpId, later: OpId| {
        ancestries[rank as usize].as_ref().is_none_or(|graph| graph.orders(earlier, later))
    };
    let mut race = Race::default();
    let mut queues = Queues::default();
    for (to, (sends, receives)) in (0..).map(Rank).zip(sends.iter_mut().zip(&mut receives)) {
        // A graph's order of issue, like the winner of a wildcard, may show only in a replay.
        let mut is_race = receives.iter().any(Envelope::is_wildcard);
        if !has_graphs && !is_race {
            queues.drain_orderly(workload, to, sends, receives);
        }
        if has_graphs {
            queues.fill(receives);
            is_race |= !queues.neighbours(receives).all(|(a, b)| in_order(to.0, a.op, b.op));
        }
        queues.fill(sends);
        is_race |=
            has_graphs && !queues.neighbours(sends).all(|(a, b)| in_order(a.from, a.op, b.op));
        if is_race {
            race.enter(to, sends, receives);
        } else {
            queues.drain(workload, to, sends, receives);
        }
    }
    drop(ancestries);
    let mut absent = vec![false; workload.collectives.len()];
    collectives.iter().for_each(|id| absent[id.index()] = true);
    let stuck = race.run(workload, &dropped, &absent, lenient, &mut sends, &mut receives);

    if losses.pending_receives {
        for (to, receives) in (0..).map(Rank).zip(&mut receives).filter(|(_, it)| !it.is_empty()) {
            drop_pending(workload, to, receives, &mut dropped);
        }
        dropped.sort_unstable();
    }

    // A replay that got stuck also leaves receives whose sends exist, and those are not the cause.
    for (to, (sends, receives)) in (0..).map(Rank).zip(sends.iter().zip(&receives)) {
        if let Some(&recv) = receives.first().filter(|_| !lenient)
            && !sends.iter().any(|send| recv.accepts(send))
        {
            return Err(no_send(workload, to, recv, sends));
        }
    }
    if !stuck.is_empty() {
        return Err(Stall::new(workload, &stuck));
    }
    let unreceived = sends.iter().flatten().map(Envelope::sender);
    settle(workload, unreceived.collect(), dropped, &absent, lenient)
}

/// Refuses or drops whatever still has no far end, and takes out cancelled operations.
fn settle(
    workload: &mut Workload,
    unreceived: Vec<Request>,
    mut dropped: Vec<Request>,
    absent: &[bool],
    lenient: bool,
) -> Result<(), Stall> {
    let mut unsent = Vec::new();
    for (rank, program) in (0..).map(Rank).zip(&workload.programs) {
        for (op, step) in (0..).map(OpId).zip(&program.ops) {
            if let Op::Recv { send: UNBOUND, .. } | Op::Watch { write: UNBOUND, .. } = step
                && dropped.binary_search(&Request { rank, op }).is_err()
            {
                unsent.push(Request { rank, op });
            }
        }
    }
    if lenient {
        let calls = absent.iter().filter(|&&absent| absent).count();
        for (what, count) in [
            ("lenient: receives without a send dropped", unsent.len()),
            ("lenient: sends without a receive dropped", unreceived.len()),
            ("lenient: collectives that a member never enters dropped", calls),
        ] {
            note(&mut workload.assumed, what, count as u64);
        }
        dropped.extend(unsent.iter().chain(&unreceived));
        dropped.sort_unstable();
    } else {
        let synchronous = |send: &&Request| {
            matches!(workload.op(send.rank, send.op), Op::Send { mode: SendMode::Synchronous, .. })
        };
        if let Some(end) = unsent.first().or(unreceived.iter().find(synchronous)) {
            return Err(Stall::new(workload, &[(end.rank, end.op)]));
        }
        let what = "sends that nobody receives are delivered all the same";
        note(&mut workload.assumed, what, unreceived.len() as u64);
    }
    if !dropped.is_empty() || absent.contains(&true) {
        workload.retain(|rank, op, step| match step {
            Op::Collective { id, .. } => (!absent[id.index()]).then_some(step),
            _ => dropped.binary_search(&Request { rank, op }).is_err().then_some(step),
        });
    }
    Ok(())
}

fn no_send(workload: &Workload, to: Rank, envelope: Envelope, unreceived: &[Envelope]) -> Stall {
    let describe = |Envelope { from, comm, tag, .. }| {
        let from = if from == ANY { "any rank".into() } else { format!("rank {from}") };
        let tag = if tag == ANY { "any tag".into() } else { format!("tag {tag}") };
        let comm =
            if comm == CommId::WORLD { String::new() } else { format!(", communicator {comm}") };
        format!("from {from} ({tag}{comm})")
    };
    let place = workload.place(to, envelope.op);
    let mut steps =
        vec![format!("{place} waits to receive {}, which is never sent", describe(envelope))];
    let near = unreceived.iter().find(|send| send.from == envelope.from).or(unreceived.first());
    if let Some(&send) = near {
        let place = workload.place(Rank(send.from), send.op);
        steps.push(format!("it never receives the message {} of {place}", describe(send)));
    }
    Stall::because("a receive has no send", steps)
}

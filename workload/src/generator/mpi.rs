//! Generators of two-sided traffic.

use std::iter::repeat_n;

use super::{Job, neighbour, random, ranks};
use crate::builder::{Builder, Call, Message, Selector};
use crate::collective::CollectiveKind;
use crate::ids::Rank;
use crate::pattern::{Geometry, Pattern, Rule};
use crate::spec::{GeneratorError, Parameters};
use crate::units::{Bytes, Time};

/// A rank posts all its receives, then all its sends with `gap` between them, and waits for all.
fn exchange(
    builder: &mut Builder,
    rank: u32,
    receives: impl Iterator<Item = Selector>,
    sends: impl Iterator<Item = Message>,
    gap: Time,
) {
    let mut rank = builder.rank(Rank(rank));
    let mut requests: Vec<_> = receives.map(|selector| rank.irecv(selector)).collect();
    for message in sends {
        if gap > Time::ZERO {
            rank.sleep(gap);
        }
        requests.push(rank.isend(message));
    }
    rank.wait_all(requests);
}

pub(super) fn pattern(rule: Rule, parameters: &Parameters) -> Result<Builder, GeneratorError> {
    let grid =
        rule.needs_grid().then(|| parameters.grid("dims", Rank::LIMIT.into())).transpose()?;
    let nodes = match &grid {
        // As on a balanced HyperX, a router has as many ranks as a dimension has routers.
        Some((widths, routers)) if !parameters.is_given("ranks") => {
            (routers * u64::from(widths[0])).min(Rank::LIMIT.into()) as u32
        }
        _ => ranks(parameters)?,
    };
    let group =
        if rule == Rule::Adversarial { parameters.within("group", 1..=nodes)? } else { nodes };
    let pattern =
        Pattern::fit(rule, parameters, &Geometry { nodes, group, grid: grid.map(|grid| grid.0) })?;
    let (bytes, gap, mut random) =
        (parameters.bytes("bytes")?, parameters.get("gap")?, random(parameters)?);
    let messages: u32 = parameters.within("messages", 1..=u32::MAX)?;
    // With a gap, each send has a pause before it and a wait of its own.
    let per_send = if gap > Time::ZERO { 3 } else { 1 };
    let mut job = Job::new(parameters, nodes, u64::from(messages) * (per_send + 1) + 1)?;

    // Drawing the destinations again costs less than keeping them.
    let count = |from: u32| if pattern.sends(from) { messages } else { 0 };
    let senders = || (0..nodes).flat_map(|from| repeat_n(from, count(from) as usize));
    let own = |from| (u64::from(count(from)) * per_send + 1) * u64::from(job.iterations);
    job.operations = (0..nodes).map(own).collect();
    let mut rehearsal = random.clone();
    for _ in 0..job.iterations {
        senders().for_each(|from| {
            job.operations[pattern.destination(from, &mut rehearsal) as usize] += 1
        });
    }

    Ok(job.repeat(|builder| {
        let (mut sources, mut rehearsal) = (vec![Vec::new(); nodes as usize], random.clone());
        senders().for_each(|from| {
            sources[pattern.destination(from, &mut rehearsal) as usize].push(Rank(from))
        });
        for (rank, sources) in (0..).zip(sources) {
            let sends = (0..count(rank))
                .map(|_| Message::to(Rank(pattern.destination(rank, &mut random)), bytes));
            exchange(builder, rank, sources.into_iter().map(Selector::from), sends, gap);
        }
    }))
}

pub(super) fn collective(
    kind: CollectiveKind,
    parameters: &Parameters,
) -> Result<Builder, GeneratorError> {
    let (ranks, bytes) = (ranks(parameters)?, parameters.bytes("bytes")?);
    Ok(Job::new(parameters, ranks, 1)?.repeat(|builder| {
        (0..ranks).for_each(|rank| _ = builder.rank(Rank(rank)).collective(Call::new(kind, bytes)));
    }))
}

pub(super) fn stencil(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    let (sizes, ranks) = parameters.grid("dims", Rank::LIMIT.into())?;
    if sizes.len() > 3 {
        return Err(GeneratorError::value("dims", "a stencil has at most three dimensions"));
    }
    let widths: [u32; 3] =
        std::array::from_fn(|dimension| sizes.get(dimension).copied().unwrap_or(1));
    let (bytes, side) = (parameters.bytes("bytes")?, parameters.within("side", 1..=4096u128)?);
    let barrier: bool = parameters.get("barrier")?;

    let steps = (0..27).map(|step| [step % 3 - 1, step / 3 % 3 - 1, step / 9 - 1]);
    let exists = |step: &[i32; 3]| {
        *step != [0; 3] && step.iter().zip(widths).all(|(&step, width)| step == 0 || width > 1)
    };
    let steps: Vec<_> = steps.filter(exists).collect();
    // A face has side² cells, an edge `side`, and a corner one.
    let cells = |steps: &[[i32; 3]]| -> u128 {
        steps
            .iter()
            .map(|step| side.pow(step.iter().filter(|&&step| step == 0).count() as u32))
            .sum()
    };
    let share =
        |count: usize| (u128::from(bytes.0) * cells(&steps[..count]) / cells(&steps)) as u64;
    let halo: Vec<_> = (0..steps.len()).map(|nth| Bytes(share(nth + 1) - share(nth))).collect();

    Ok(Job::new(parameters, ranks as u32, 2 * halo.len() as u64 + 1 + u64::from(barrier))?.repeat(
        |builder| {
            for rank in 0..ranks as u32 {
                let peers: Vec<_> =
                    steps.iter().map(|&step| neighbour(rank, widths, step)).collect();
                // Read backwards, the steps are their own opposites.
                let receives =
                    (0..).zip(peers.iter().rev()).map(|(tag, &from)| Selector::from(from).tag(tag));
                let sends = (0..)
                    .zip(peers.iter().zip(&halo))
                    .map(|(tag, (&to, &bytes))| Message::to(to, bytes).tag(tag));
                exchange(builder, rank, receives, sends, Time::ZERO);
                if barrier {
                    builder.rank(Rank(rank)).collective(Call::barrier());
                }
            }
        },
    ))
}

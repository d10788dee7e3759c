//! Generators of two-sided traffic.

use super::{Job, neighbour, random, ranks};
use crate::pattern::Rule;
use crate::spec::Parameters;
use crate::{
    Builder, Bytes, Call, CollectiveKind, GeneratorError, Geometry, Message, Pattern, Rank,
    Selector, Time,
};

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

pub(super) fn pattern(rule: Rule, parameters: &Parameters) -> Result<Job, GeneratorError> {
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
    let operations = u64::from(messages) * if gap > Time::ZERO { 4 } else { 2 };

    Ok(Job::new(parameters, nodes, operations)?.repeat(|builder| {
        let mut sources = vec![Vec::new(); nodes as usize];
        let mut targets = sources.clone();
        for from in (0..nodes).filter(|&rank| pattern.sends(rank)) {
            for _ in 0..messages {
                let to = pattern.destination(from, &mut random);
                targets[from as usize].push(Rank(to));
                sources[to as usize].push(Rank(from));
            }
        }
        for (rank, (sources, targets)) in (0..).zip(sources.into_iter().zip(targets)) {
            let sends = targets.into_iter().map(|to| Message::to(to, bytes));
            exchange(builder, rank, sources.into_iter().map(Selector::from), sends, gap);
        }
    }))
}

pub(super) fn collective(
    kind: CollectiveKind,
    parameters: &Parameters,
) -> Result<Job, GeneratorError> {
    let (ranks, bytes) = (ranks(parameters)?, parameters.bytes("bytes")?);
    Ok(Job::new(parameters, ranks, 1)?.repeat(|builder| {
        (0..ranks).for_each(|rank| _ = builder.rank(Rank(rank)).collective(Call::new(kind, bytes)));
    }))
}

pub(super) fn stencil(parameters: &Parameters) -> Result<Job, GeneratorError> {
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
    let halo: Vec<_> = (0..steps.len())
        .map(|nth| (nth as u32, steps[nth], Bytes(share(nth + 1) - share(nth))))
        .collect();

    Ok(Job::new(parameters, ranks as u32, 2 * halo.len() as u64 + 2)?.repeat(|builder| {
        for rank in 0..ranks as u32 {
            let receives = halo.iter().map(|&(tag, step, _)| {
                Selector::from(neighbour(rank, widths, step.map(|step| -step))).tag(tag)
            });
            let sends = halo.iter().map(|&(tag, step, bytes)| {
                Message::to(neighbour(rank, widths, step), bytes).tag(tag)
            });
            exchange(builder, rank, receives, sends, Time::ZERO);
            if barrier {
                builder.rank(Rank(rank)).collective(Call::barrier());
            }
        }
    }))
}

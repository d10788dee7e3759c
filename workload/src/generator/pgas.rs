//! Generators of one-sided traffic, in the manner of UPC programs.

use rand::RngExt;

use super::{Job, neighbour, random, ranks};
use crate::builder::{Builder, Call, RankBuilder};
use crate::collective::CollectiveKind;
use crate::dag::Access;
use crate::ids::Rank;
use crate::spec::{GeneratorError, Parameters};
use crate::units::{Bytes, Time};

/// Starts every transfer, then waits for all.
fn transfer(
    rank: &mut RankBuilder,
    access: Access,
    transfers: impl Iterator<Item = (Rank, Bytes)>,
) {
    let requests: Vec<_> =
        transfers.map(|(target, bytes)| rank.iremote(access, target, bytes)).collect();
    rank.wait_all(requests);
}

/// Every rank, from the one after `own` round to `own` itself.
fn peers(own: u32, ranks: u32) -> impl Iterator<Item = Rank> {
    (own + 1..ranks).chain(0..=own).map(Rank)
}

/// Part `nth` of `total` things that are cut into `parts` as evenly as can be.
fn part(total: u64, parts: u32, nth: u32) -> u64 {
    total / u64::from(parts) + u64::from(u64::from(nth) < total % u64::from(parts))
}

pub(super) fn alltoall(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    let (ranks, bytes) = (ranks(parameters)?, parameters.bytes("bytes")?);
    Ok(Job::new(parameters, ranks, u64::from(ranks) + 1)?.repeat(|builder| {
        for own in 0..ranks {
            let mut rank = builder.rank(Rank(own));
            transfer(
                &mut rank,
                Access::Put,
                peers(own, ranks).take(ranks as usize - 1).map(|peer| (peer, bytes)),
            );
            rank.collective(Call::barrier());
        }
    }))
}

pub(super) fn ft(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    const COMPLEX: u64 = 16;
    let (ranks, (_, points)) =
        (ranks(parameters)?, parameters.grid("grid", Bytes::LIMIT.0 / COMPLEX)?);
    // An FFT of n points takes 5 n log2 n flops.
    let flops =
        Time::from_ns(1).scaled(5.0 * points as f64 * (points as f64).log2() / f64::from(ranks));
    Ok(Job::new(parameters, ranks, u64::from(ranks) + 4)?.repeat(|builder| {
        for own in 0..ranks {
            let (mut rank, slab) = (builder.rank(Rank(own)), part(points, ranks, own));
            rank.flops(flops);
            transfer(
                &mut rank,
                Access::Put,
                peers(own, ranks).map(|peer| (peer, Bytes(COMPLEX * part(slab, ranks, peer.0)))),
            );
            rank.collective(Call::barrier());
            rank.collective(Call::new(CollectiveKind::Allreduce, Bytes(COMPLEX)));
        }
    }))
}

pub(super) fn is(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    const KEY: u64 = 4;
    const BUCKETS: u64 = 1024;
    let (ranks, keys) = (ranks(parameters)?, parameters.within("keys", 1..=Bytes::LIMIT.0 / KEY)?);
    let mut random = random(parameters)?;
    Ok(Job::new(parameters, ranks, u64::from(ranks) + 4)?.repeat(|builder| {
        for own in 0..ranks {
            let (mut rank, share) = (builder.rank(Rank(own)), part(keys, ranks, own));
            // Counting, bucketing and ranking take some ten steps for each key.
            rank.flops(Time::from_ns(10 * share));
            rank.collective(Call::new(CollectiveKind::Allreduce, Bytes(KEY * BUCKETS)));
            // Each boundary between two peers' blocks moves by up to a quarter of a block.
            let mut start = 0u64;
            let blocks = peers(own, ranks).zip(1u32..).map(|(peer, nth)| {
                let blur: f64 = if nth < ranks { random.random_range(-0.25..0.25) } else { 0.0 };
                let end =
                    (share as f64 * (f64::from(nth) + blur) / f64::from(ranks)).round() as u64;
                (peer, Bytes(KEY * (end - std::mem::replace(&mut start, end))))
            });
            transfer(&mut rank, Access::Get, blocks);
            rank.collective(Call::barrier());
        }
    }))
}

pub(super) fn halo(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    let (ranks, bytes) = (ranks(parameters)?, parameters.bytes("bytes")?);
    // The grid is as near to a cube as the number of ranks allows.
    let divisor = |count: u32, dimensions| {
        (1..=count)
            .take_while(|&width| u64::from(width).pow(dimensions) <= u64::from(count))
            .filter(|&width| count.is_multiple_of(width))
            .last()
    };
    let z = divisor(ranks, 3).unwrap_or(1);
    let y = divisor(ranks / z, 2).unwrap_or(1);
    let widths = [ranks / z / y, y, z];
    let faces = (0..3).filter(|&axis| widths[axis] > 1).flat_map(|axis| {
        [-1, 1].map(|step| std::array::from_fn(|other| if other == axis { step } else { 0 }))
    });
    Ok(Job::new(parameters, ranks, 8)?.repeat(|builder| {
        for own in 0..ranks {
            let mut rank = builder.rank(Rank(own));
            transfer(
                &mut rank,
                Access::Put,
                faces.clone().map(|step| (neighbour(own, widths, step), bytes)),
            );
            rank.collective(Call::barrier());
        }
    }))
}

pub(super) fn random_access(parameters: &Parameters) -> Result<Builder, GeneratorError> {
    let (ranks, mut random) = (ranks(parameters)?, random(parameters)?);
    let (updates, window) =
        (parameters.within("updates", 1..=u32::MAX)?, parameters.within("window", 1..=u32::MAX)?);
    Ok(Job::new(parameters, ranks, u64::from(updates) + u64::from(updates.div_ceil(window)) + 1)?
        .repeat(|builder| {
            for own in 0..ranks {
                let mut rank = builder.rank(Rank(own));
                for done in (0..updates).step_by(window as usize) {
                    let batch = (0..window.min(updates - done))
                        .map(|_| (Rank(random.random_range(0..ranks)), Bytes(8)));
                    transfer(&mut rank, Access::Atomic, batch);
                }
                rank.collective(Call::barrier());
            }
        }))
}

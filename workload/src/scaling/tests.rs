//! A scaled program against the same program written out at the larger size.

use proptest::prelude::*;

use super::grid::{DIMENSIONS, Grid, Offset};
use crate::{
    Builder, Bytes, Call, CollectiveKind, Message, Op, OpId, Rank, Selector, Time, Workload,
};

/// A halo exchange along each dimension, with or without the diagonals, and a broadcast in each row.
fn halo(grid: Grid, diagonals: bool) -> Workload {
    let steps = (0..3i32.pow(DIMENSIONS as u32))
        .map(|step| -> Offset { std::array::from_fn(|axis| step / 3i32.pow(axis as u32) % 3 - 1) });
    let axes = |step: &Offset| step.iter().filter(|&&distance| distance != 0).count();
    let fits = |step: &Offset| {
        step.iter().zip(grid.widths).all(|(&distance, width)| distance == 0 || width > 1)
    };
    let steps: Vec<_> = steps
        .filter(|step| fits(step) && (axes(step) == 1 || diagonals && axes(step) > 1))
        .collect();
    let mut job = Builder::new(grid.ranks());
    let rows = (0..grid.ranks() / grid.widths[0]).map(|row| {
        job.communicator((0..grid.widths[0]).map(|at| Rank(row * grid.widths[0] + at)).collect())
    });
    let rows: Vec<_> = rows.collect();
    for own in (0..grid.ranks()).map(Rank) {
        let mut rank = job.rank(own);
        for round in 1..=2 {
            let mut requests = Vec::new();
            for (tag, step) in (0..).zip(&steps) {
                let from = grid.neighbour(own, step.map(|distance| -distance));
                requests.extend(from.map(|from| rank.irecv(Selector::from(from).tag(tag))));
                let message = |to| Message::to(to, Bytes(u64::from(100 * round + tag))).tag(tag);
                requests.extend(grid.neighbour(own, *step).map(|to| rank.isend(message(to))));
            }
            rank.compute(Time::from_ns(5));
            rank.wait_all(requests);
            let row = rows[(own.0 / grid.widths[0]) as usize];
            rank.collective(Call::new(CollectiveKind::Broadcast, Bytes(8)).comm(row).root(0));
            rank.collective(Call::new(CollectiveKind::Allreduce, Bytes(16)));
        }
    }
    job.finish().unwrap()
}

/// Every rank's operations, with each collective as what it is rather than by its number.
fn spelt_out(workload: &Workload) -> Vec<Vec<String>> {
    let spell = |op| match op {
        Op::Collective { id, member, .. } => {
            let call = &workload.collectives()[id.index()];
            format!(
                "{member} {:?}",
                (call.kind, call.root, &call.sizes, workload.members(call.comm))
            )
        }
        op => format!("{op:?}"),
    };
    workload.all_ranks().map(|rank| workload.ops(rank).map(spell).collect()).collect()
}

fn cube(width: u32, dimensions: usize, periodic: [bool; DIMENSIONS]) -> Grid {
    let widths = std::array::from_fn(|axis| if axis < dimensions { width } else { 1 });
    Grid { widths, periodic, reach: 1 }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_scaled_halo_is_the_larger_halo(
        dimensions in 1..=4usize, from in 3..=4u32, to in 3..=7u32, periodic: [bool; 4], diagonals: bool,
    ) {
        let to = if dimensions == 4 { to.min(5) } else { to };
        let diagonals = diagonals && dimensions < 4;
        let large = halo(cube(to, dimensions, periodic), diagonals);
        let scaled = halo(cube(from, dimensions, periodic), diagonals).scaled(large.ranks()).unwrap();
        prop_assert!(spelt_out(&scaled) == spelt_out(&large));
        prop_assert_eq!(scaled.collectives().len(), large.collectives().len());
        prop_assert_eq!(scaled.check(), Ok(()));
    }
}

#[test]
fn a_size_that_does_not_fit_names_the_nearest_that_do() {
    let error = halo(cube(4, 3, [false; 4]), true).scaled(211).unwrap_err().to_string();
    assert!(error.contains("grid of 4x4x4 (open)"), "{error}");
    assert!(error.ends_with("210 (5x6x7) and 216 (6x6x6)"), "{error}");
}

#[test]
fn a_grid_without_an_inner_rank_or_a_job_without_a_grid_is_refused() {
    let error = halo(cube(2, 3, [false; 4]), true).scaled(64).unwrap_err().to_string();
    assert!(error.contains("grid of 2x2x2") && error.contains("at least 3 ranks"), "{error}");
    for spec in ["incast,ranks=27", "uniform,ranks=64", "allreduce,ranks=8"] {
        let error = crate::generate(spec).unwrap().scaled(216).unwrap_err().to_string();
        assert!(error.starts_with("it cannot be scaled"), "{spec}: {error}");
    }
}

#[test]
fn ranks_that_differ_in_their_messages_repeat_only_in_whole_periods() {
    let mut job = Builder::new(4);
    for own in 0..4 {
        let mut rank = job.rank(Rank(own));
        (0..=own).for_each(|_| _ = rank.send(Message::to(Rank((own + 1) % 4), Bytes(8))));
        (0..=(own + 3) % 4).for_each(|_| _ = rank.recv(Rank((own + 3) % 4).into()));
    }
    let ring = job.finish().unwrap();
    assert!(ring.clone().scaled(10).unwrap_err().to_string().ends_with("8 (8) and 12 (12)"));
    let scaled = ring.scaled(12).unwrap();
    assert_eq!(scaled.summary().p2p_messages, 3 * (1 + 2 + 3 + 4));
    assert!(matches!(scaled.op(Rank(7), OpId(3)), Op::Send { to: Rank(8), .. }));
    assert_eq!(scaled.check(), Ok(()));
}

/// A row of ranks that each pass a message to the right with blocking calls. Those that `send_first` do so.
fn row(ranks: u32, periodic: bool, sends_first: fn(u32) -> bool) -> Workload {
    let (mut job, grid) = (Builder::new(ranks), cube(ranks, 1, [periodic; 4]));
    for own in (0..ranks).map(Rank) {
        let (mut rank, first) = (job.rank(own), sends_first(own.0));
        for sends in [first, !first] {
            match grid.neighbour(own, [if sends { 1 } else { -1 }, 0, 0, 0]) {
                Some(to) if sends => _ = rank.send(Message::to(to, Bytes(1 << 20))),
                Some(from) => _ = rank.recv(from.into()),
                None => {}
            }
        }
    }
    job.finish().unwrap()
}

#[test]
fn even_and_odd_ranks_stay_in_turn_and_a_pipeline_stays_one() {
    let by_turns: fn(u32) -> bool = |rank| rank % 2 == 0;
    let pipeline: fn(u32) -> bool = |_| false;
    for (from, to, periodic, rule) in [
        (4, 12, false, by_turns),
        (5, 13, false, by_turns),
        (4, 10, true, by_turns),
        (4, 13, false, pipeline),
    ] {
        let scaled = row(from, periodic, rule).scaled(to).unwrap();
        assert_eq!(spelt_out(&scaled), spelt_out(&row(to, periodic, rule)));
    }
    let error = |workload: Workload| workload.scaled(12).unwrap_err().to_string();
    assert!(error(row(5, false, by_turns)).ends_with("11 (11) and 13 (13)"));
    assert!(
        error(row(3, false, by_turns)).ends_with("record it with 4 ranks along each dimension")
    );
    assert!(error(row(4, true, |rank| rank == 0)).contains("as when a token goes round"));
    assert!(error(row(3, true, by_turns)).ends_with("record it with even widths"));
}

#[test]
fn what_may_be_an_all_to_all_or_a_loop_round_a_ring_is_refused_or_doubted() {
    let scaled = |spec, ranks| crate::generate(spec).unwrap().scaled(ranks);
    let error = scaled("upc-alltoall,ranks=24", 48).unwrap_err().to_string();
    assert!(error.contains("every rank sends to every other"), "{error}");
    for (spec, words, is_doubted) in [
        ("upc-alltoall,ranks=27", "all-to-all", true),
        ("stencil,dims=4x4x4", "all-to-all", false),
        ("shift,ranks=8,iterations=8", "round a ring", true),
        ("shift,ranks=8,iterations=9", "round a ring", false),
    ] {
        let workload = scaled(spec, 216).unwrap();
        assert_eq!(workload.assumed().keys().any(|it| it.contains(words)), is_doubted, "{spec}");
    }
}

#[test]
fn steps_that_go_all_the_way_round_a_ring_are_refused() {
    let shift = |steps| crate::generate(&format!("shift,ranks=8,iterations={steps}")).unwrap();
    for steps in [7, 14] {
        assert!(shift(steps).scaled(64).unwrap_err().to_string().contains("ring allreduce"));
    }
    assert_eq!(shift(10).scaled(64).unwrap().summary().p2p_messages, 640);
}

/// A periodic grid whose ranks swap a message in each of these directions, one after another.
fn swaps(width: u32, dimensions: usize, steps: &[[i32; 2]]) -> Workload {
    let grid = cube(width, dimensions, [true; 4]);
    let mut job = Builder::new(grid.ranks());
    for own in (0..grid.ranks()).map(Rank) {
        let mut rank = job.rank(own);
        for &[x, y] in steps {
            let [to, from] =
                [1, -1].map(|way| grid.neighbour(own, [way * x, way * y, 0, 0]).unwrap());
            let send = rank.isend(Message::to(to, Bytes(8)));
            rank.recv(from.into());
            rank.wait(send);
        }
    }
    job.finish().unwrap()
}

#[test]
fn sweeps_are_refused_and_what_may_go_round_or_fill_a_row_is_doubted() {
    let faces = [[1, 0], [-1, 0], [0, 1], [0, -1]];
    let sweeps = |width: u32| {
        let steps: Vec<_> = faces.iter().flat_map(|&way| vec![way; width as usize - 1]).collect();
        swaps(width, 2, &steps)
    };
    assert!(sweeps(8).scaled(256).unwrap_err().to_string().contains("sweeps"));
    let two_away = [faces, faces.map(|way| way.map(|it| 2 * it))].concat();
    for (workload, words, is_doubted) in [
        (sweeps(4), "round a ring", true),
        (swaps(4, 2, &faces.repeat(3)), "round a ring", false),
        (swaps(16, 1, &faces[..2].repeat(15)), "round a ring", true),
        (swaps(16, 1, &faces[..2].repeat(10)), "round a ring", false),
        (swaps(5, 2, &two_away), "whole row", true),
        (swaps(7, 2, &two_away), "whole row", false),
    ] {
        let assumed = workload.scaled(256).unwrap().assumed().clone();
        assert_eq!(assumed.keys().any(|it| it.contains(words)), is_doubted, "{assumed:?}");
    }
    let scaled = swaps(8, 2, &two_away).scaled(225).unwrap();
    assert!(spelt_out(&scaled) == spelt_out(&swaps(15, 2, &two_away)));
}

#[test]
fn an_all_to_all_in_each_row_is_no_halo_of_more_dimensions() {
    let steps: Vec<_> = (1..6).flat_map(|distance| [[distance, 0], [0, distance]]).collect();
    let error = swaps(6, 2, &steps).scaled(144).unwrap_err().to_string();
    assert!(error.contains("whole longer row"), "{error}");
    let mut job = Builder::new(81);
    for (own, distance) in (0..81).flat_map(|own| (1..9).map(move |distance| (own, distance))) {
        for peer in [own / 9 * 9 + (own + distance) % 9, (own + 9 * distance) % 81] {
            job.rank(Rank(own)).isend(Message::to(Rank(peer), Bytes(8)));
            job.rank(Rank(peer)).irecv(Rank(own).into());
        }
    }
    let scaled = job.finish().unwrap().scaled(256).unwrap();
    assert!(scaled.assumed().keys().any(|it| it.contains("whole row")));
    let slab =
        |length| halo(Grid { widths: [length, 2, length, 1], ..cube(1, 3, [false; 4]) }, true);
    assert!(spelt_out(&slab(4).scaled(72).unwrap()) == spelt_out(&slab(6)));
}

fn exchange_in_ring_of_four(job: &mut Builder, own: u32) {
    let mut rank = job.rank(Rank(own));
    for way in [1, 3] {
        let send = rank.isend(Message::to(Rank((own + way) % 4), Bytes(8)));
        rank.recv(Rank((own + 4 - way) % 4).into());
        rank.wait(send);
    }
}

#[test]
fn uneven_blocks_round_a_ring_and_members_out_of_order_are_doubted() {
    let doubts = |members: [u32; 4], first_block| {
        let mut job = Builder::new(4);
        let comm = job.communicator(members.map(Rank).into());
        for own in 0..4 {
            exchange_in_ring_of_four(&mut job, own);
            let mut rank = job.rank(Rank(own));
            let block = crate::Share::Own(Bytes(if own == 0 { first_block } else { 8 }));
            rank.collective(Call::new(CollectiveKind::Allgather, block).comm(comm));
        }
        let scaled = job.finish().unwrap().scaled(12).unwrap();
        ["uneven blocks", "order of their ranks"]
            .map(|it| scaled.assumed().keys().any(|what| what.contains(it)))
    };
    assert_eq!(doubts([0, 1, 2, 3], 8), [false, false]);
    assert_eq!(doubts([0, 1, 2, 3], 800), [true, false]);
    assert_eq!(doubts([0, 2, 1, 3], 8), [false, true]);
}

#[test]
fn roots_that_go_through_all_members_in_turn_are_refused() {
    let with_roots = |roots: &[u32]| {
        let mut job = Builder::new(4);
        for own in 0..4 {
            exchange_in_ring_of_four(&mut job, own);
            let mut rank = job.rank(Rank(own));
            for &root in roots {
                rank.collective(Call::new(CollectiveKind::Broadcast, Bytes(8)).root(root));
            }
        }
        job.finish().unwrap().scaled(12)
    };
    for roots in [&[0, 1, 2, 3][..], &[0, 0, 1, 1, 2, 2, 3, 3, 0, 0], &[3, 2, 1, 0, 3, 2, 1, 0]] {
        assert!(with_roots(roots).unwrap_err().to_string().contains("in turn"), "{roots:?}");
    }
    for roots in [&[0; 8][..], &[0, 1, 0, 1, 0, 1], &[2, 0, 3, 1, 2, 1, 3, 0]] {
        assert_eq!(with_roots(roots).unwrap().collectives().len(), roots.len());
    }
}

#[test]
fn turns_among_neighbours_two_away_are_not_taken_for_a_pipeline() {
    let mut job = Builder::new(6);
    for own in 0..6u32 {
        let mut rank = job.rank(Rank(own));
        for distance in [1, 2] {
            let first = own / distance % 2 == 0;
            for sends in [first, !first] {
                if sends && own + distance < 6 {
                    rank.send(Message::to(Rank(own + distance), Bytes(1 << 20)));
                } else if !sends && own >= distance {
                    rank.recv(Rank(own - distance).into());
                }
            }
        }
    }
    let error = job.finish().unwrap().scaled(12).unwrap_err().to_string();
    assert!(error.ends_with("record it with 7 ranks along each dimension"), "{error}");
}

mod races;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Access, Bytes, CollectiveKind, OpId, Preamble, Restorer, Sizes, Stall};

fn to(rank: u32, bytes: u64) -> Message {
    Message::to(Rank(rank), Bytes(bytes))
}

fn from(rank: u32) -> Selector {
    Rank(rank).into()
}

/// The size of each message that `rank` receives, in the order of its receives.
fn received(workload: &Workload, rank: u32) -> Vec<u64> {
    let size = |op: &Op| match *op {
        Op::Recv { from, send, .. } => match workload.op(from, send) {
            Op::Send { bytes, .. } => Some(bytes.0),
            other => panic!("a receive is bound to {other:?}"),
        },
        _ => None,
    };
    workload.programs[rank as usize].ops.iter().filter_map(size).collect()
}

fn refusal(job: Builder) -> String {
    job.finish().and_then(|workload| Ok(workload.check()?)).unwrap_err().to_string()
}

/// Passes through the checks that a stored workload gets.
fn revalidate(workload: &Workload) -> Result<Workload, BuildError> {
    let Workload {
        programs,
        communicators,
        collectives,
        hosts,
        format,
        assumed,
        ignored,
        origin,
        ..
    } = workload.clone();
    let binary = origin.binary;
    let preamble = Preamble {
        communicators,
        collectives,
        hosts,
        format,
        library: None,
        assumed,
        ignored,
        binary,
    };
    let mut restorer = Restorer::new(preamble)?;
    for (program, tags) in programs.into_iter().zip(origin.tags) {
        restorer.push(program, None, tags)?;
    }
    restorer.finish()
}

#[test]
fn matching_goes_by_communicator_tag_and_order() {
    let mut job = Builder::new(2);
    let other = job.communicator(vec![Rank(1), Rank(0)]);
    for message in [to(1, 1), to(1, 2).tag(7), to(1, 3).comm(other), to(1, 4)] {
        job.rank(Rank(0)).send(message);
    }
    for selector in [from(0).comm(other), from(0), from(0), from(0).tag(7)] {
        job.rank(Rank(1)).recv(selector);
    }
    assert_eq!(received(&job.finish().unwrap(), 1), [3, 1, 4, 2]);
}

#[test]
fn receives_may_come_in_any_order_of_tags() {
    let mut job = Builder::new(2);
    let order = || [1, 0].into_iter().chain((2..30).rev());
    for (tag, wanted) in (0..).zip(order()) {
        job.rank(Rank(0)).send(to(1, tag.into()).tag(tag));
        job.rank(Rank(1)).recv(from(0).tag(wanted));
    }
    assert_eq!(received(&job.finish().unwrap(), 1), order().map(u64::from).collect::<Vec<_>>());
}

#[test]
fn a_wildcard_takes_the_earliest_arrival_that_no_named_receive_needs() {
    let race = |selectors: [Selector; 3]| {
        let mut job = Builder::new(4);
        for (rank, delay) in [(1, 300), (2, 100), (3, 200)] {
            job.rank(Rank(rank)).compute(Time::from_ns(delay));
            job.rank(Rank(rank)).send(to(0, rank.into()));
        }
        selectors.into_iter().for_each(|selector| _ = job.rank(Rank(0)).recv(selector));
        received(&job.finish().unwrap(), 0)
    };
    let any = Selector::ANY_SOURCE;
    assert_eq!(race([any; 3]), [2, 3, 1]);
    assert_eq!(race([any, any.any_tag(), from(2)]), [3, 1, 2]);
    assert_eq!(race([any, any.any_tag(), from(2).any_tag()]), [3, 1, 2]);
}

#[test]
fn a_graph_sends_in_the_order_of_its_dependencies() {
    let mut job = Builder::new(2);
    let mut graph = job.graph(Rank(0));
    let [late, early] = [1, 2].map(|bytes| graph.send(to(1, bytes), 0));
    graph.requires(late, early, false);
    for _ in 0..2 {
        job.graph(Rank(1)).recv(from(0), 0);
    }
    assert_eq!(received(&job.finish().unwrap(), 1), [2, 1]);
}

#[test]
fn stalls_say_who_waits_for_whom() {
    let mut job = Builder::new(2);
    job.file(Rank(1), &"b.txt".into());
    job.rank(Rank(0)).send(to(1, 8).tag(4));
    job.rank(Rank(1)).at(9).recv(from(0).tag(5));
    let text = refusal(job);
    assert!(text.contains("rank 1 (b.txt:9) waits to receive from rank 0 (tag 5)"), "{text}");
    assert!(text.contains("never receives the message from rank 0 (tag 4)"), "{text}");

    let mut job = Builder::new(3);
    for rank in 0..3 {
        job.rank(Rank(rank)).at(1).recv(from((rank + 1) % 3).tag(6));
        job.rank(Rank(rank)).at(2).send(to((rank + 2) % 3, 8).tag(6));
    }
    let text = refusal(job);
    assert!(text.contains("cycle"), "{text}");
    assert!(
        text.contains("rank 2 (line 1) waits to receive from rank 0 (line 2) (tag 6)"),
        "{text}"
    );

    let mut job = Builder::new(3);
    for rank in [0, 2] {
        job.rank(Rank(rank)).collective(Call::barrier());
    }
    assert!(refusal(job).contains("for rank 1, which never enters it"));

    let mut job = Builder::new(1);
    let mut graph = job.graph(Rank(0));
    let [a, b] = [1, 2].map(|time| graph.compute(Time(time), 0));
    graph.requires(a, b, false);
    graph.requires(b, a, true);
    assert!(refusal(job).contains("dependencies form a cycle"));
}

#[test]
fn only_a_synchronous_send_blocks_the_check() {
    let exchange = |mode| {
        let mut job = Builder::new(2);
        for rank in 0..2 {
            job.rank(Rank(rank)).send(to(1 - rank, 1 << 30).mode(mode));
            job.rank(Rank(rank)).recv(from(1 - rank));
        }
        job.finish().unwrap()
    };
    assert!(exchange(SendMode::Synchronous).check().is_err());
    let standard = exchange(SendMode::Standard);
    assert_eq!(standard.check(), Ok(()));
    let stall = Stall::new(&standard, &[(Rank(0), OpId(0)), (Rank(1), OpId(0))]).to_string();
    assert!(stall.contains("cycle") && stall.contains("mpi.eager_limit"), "{stall}");
}

#[test]
fn in_a_collective_only_those_who_need_data_wait() {
    use CollectiveKind::*;
    // Rank 0 must leave before rank 1 can enter.
    let completes = |call: fn(u32) -> Call| {
        let mut job = Builder::new(2);
        job.rank(Rank(0)).collective(call(0));
        job.rank(Rank(0)).send(to(1, 1));
        job.rank(Rank(1)).recv(from(0));
        job.rank(Rank(1)).collective(call(1));
        job.finish().unwrap().check().is_ok()
    };
    assert!(completes(|_| Call::new(Broadcast, Bytes(8)).root(0)));
    assert!(!completes(|_| Call::new(Broadcast, Bytes(8)).root(1)));
    assert!(completes(|_| Call::new(Gather, Bytes(8)).root(1)));
    assert!(!completes(|_| Call::new(Reduce, Bytes(8)).root(0)));
    assert!(completes(|_| Call::new(Scan, Bytes(8))));
    assert!(!completes(|_| Call::barrier()));
    assert!(completes(|_| Call::new(Alltoall, Share::Each(vec![Bytes(0), Bytes(8)]))));
    assert!(!completes(|_| Call::new(Alltoall, Share::Each(vec![Bytes(8), Bytes(0)]))));
}

#[test]
fn collectives_are_numbered_per_communicator() {
    let mut job = Builder::new(8);
    let upper = job.communicator((4..8).rev().map(Rank).collect());
    for rank in (0..8).map(Rank) {
        if rank.0 >= 4 {
            job.rank(rank)
                .collective(Call::new(CollectiveKind::Reduce, Bytes(8)).comm(upper).root(3));
        }
        job.rank(rank)
            .collective(Call::new(CollectiveKind::Gather, Share::Own(Bytes(rank.0.into()))));
    }
    let workload = job.finish().unwrap();
    assert_eq!(workload.check(), Ok(()));
    assert_eq!(workload.collectives()[0].sizes, Sizes::PerMember((0..8).map(Bytes).collect()));
    assert!(matches!(workload.op(Rank(4), OpId(0)), Op::Collective { member: 3, .. }));
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let check = |cause: &str, mistake: &dyn Fn(&mut Builder)| {
        let mut job = Builder::new(2);
        mistake(&mut job);
        let error = job.finish().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!matches!(error, BuildError::Stall(_)), "{error}");
    };
    let both = |job: &mut Builder, calls: [Call; 2]| {
        (0..).zip(calls).for_each(|(rank, call)| _ = job.rank(Rank(rank)).collective(call));
    };
    let bcast = |bytes| Call::new(CollectiveKind::Broadcast, Bytes(bytes));
    check("the job has 2 ranks", &|job| job.rank(Rank(2)).compute(Time(1)));
    check("the last rank is 1", &|job| _ = job.rank(Rank(0)).send(to(2, 1)));
    check("the last rank is 1", &|job| _ = job.rank(Rank(0)).recv(from(2)));
    check("limit of 1 TiB", &|job| _ = job.rank(Rank(0)).send(to(1, (1 << 40) + 1)));
    check("53 days", &|job| (0..2).for_each(|_| job.rank(Rank(0)).compute(Time::LIMIT)));
    check("has barrier", &|job| both(job, [bcast(8), Call::barrier()]));
    check("has root 1", &|job| both(job, [bcast(8).root(0), bcast(8).root(1)]));
    check("has 9 B", &|job| both(job, [bcast(8), bcast(9)]));
    check("cannot have root 2", &|job| both(job, [bcast(8).root(2), bcast(8)]));
    check("lists a rank twice", &|job| _ = job.communicator(vec![Rank(1), Rank(1)]));
    check("not pending", &|job| {
        let put = job.rank(Rank(0)).iremote(Access::Put, Rank(1), Bytes(8));
        job.rank(Rank(0)).wait_all([put, put]);
    });
    check("goes to another rank", &|job| {
        let put = job.rank(Rank(0)).remote(Access::Put, Rank(1), Bytes(8));
        let watch = job.rank(Rank(0)).watch();
        job.link(put, watch);
    });
}

#[test]
fn stored_messages_whose_ends_disagree_are_refused() {
    let (job, _) = job_of(&[(0, 1, 0, 1, 3), (0, 1, 0, 1, 3)]);
    let sound = job.finish().unwrap();
    assert!(revalidate(&sound).is_ok());
    let mut swapped = sound.clone();
    swapped.programs[1].ops.swap(0, 1);
    let mut halved = sound;
    halved.programs[1].ops.pop();
    for broken in [swapped, halved] {
        assert!(revalidate(&broken).unwrap_err().to_string().contains("lacks a counterpart"));
    }
}

#[test]
fn the_lenient_mode_drops_and_counts_orphans() {
    for orphan in [from(0).tag(9), Selector::ANY_SOURCE.tag(9)] {
        let mut job = Builder::new(2);
        job.lenient(true);
        job.rank(Rank(0)).send(to(1, 1).tag(3));
        job.rank(Rank(0)).send(to(1, 2));
        job.rank(Rank(0)).collective(Call::barrier());
        let mut rank = job.rank(Rank(1));
        let requests = [rank.irecv(orphan), rank.irecv(from(0))];
        rank.wait_all(requests);
        let workload = revalidate(&job.finish().unwrap()).unwrap();
        assert_eq!(workload.check(), Ok(()));
        assert_eq!(received(&workload, 1), [2]);
        assert_eq!(workload.op(Rank(1), OpId(1)), Op::Wait { first: OpId(0), count: 1, line: 0 });
        let dropped = workload.assumed().iter().filter(|(what, _)| what.starts_with("lenient"));
        assert_eq!(dropped.map(|(_, count)| *count).collect::<Vec<_>>(), [1, 1, 1]);
    }
}

#[test]
fn the_lenient_mode_keeps_a_wildcard_whose_sender_is_only_held_up() {
    let orphan = Selector::ANY_SOURCE.tag(9);
    let mut job = Builder::new(3);
    job.lenient(true);
    job.rank(Rank(1)).recv(orphan);
    job.rank(Rank(2)).send(to(0, 3).tag(8).mode(SendMode::Synchronous));
    for sender in [1, 2] {
        job.rank(Rank(sender)).send(to(0, sender.into()));
        job.rank(Rank(0)).recv(Selector::ANY_SOURCE);
    }
    assert_eq!(received(&job.finish().unwrap(), 0), [1, 2]);

    // A graph is held up in several places at once, and not the first of them is the cause.
    let mut job = Builder::new(1);
    job.lenient(true);
    let mut graph = job.graph(Rank(0));
    let [_, vain] = [from(0), orphan].map(|selector| graph.recv(selector, 0));
    let send = graph.send(to(0, 5), 0);
    graph.requires(send, vain, false);
    assert_eq!(received(&job.finish().unwrap(), 0), [5]);
}

/// Work in proportion to the orphans times the ranks, or times each other, would take minutes.
#[test]
fn the_lenient_mode_takes_many_wildcards_in_its_stride() {
    const MANY: u32 = 200_000;
    let dropped = |write: &dyn Fn(&mut Builder)| {
        let mut job = Builder::new(MANY);
        job.lenient(true);
        write(&mut job);
        job.finish().unwrap().assumed()["lenient: receives without a send dropped"]
    };
    let any = Selector::ANY_SOURCE;
    let counts = [
        dropped(&|job| (0..MANY).for_each(|rank| _ = job.rank(Rank(rank)).recv(any))),
        dropped(&|job| (0..MANY).for_each(|_| _ = job.graph(Rank(0)).recv(any, 0))),
        dropped(&|job| {
            let requests: Vec<_> = (0..MANY).map(|_| job.rank(Rank(0)).irecv(any)).collect();
            job.rank(Rank(0)).wait_all(requests.into_iter().rev());
        }),
    ];
    assert_eq!(counts, [u64::from(MANY); 3]);
}

#[test]
fn closing_a_rank_changes_nothing() {
    let steps: Vec<_> = (0..500).map(|n| (n % 4, n % 3, n % 5, 7, (n % 6) as u8)).collect();
    let (open, mut closed) = (job_of(&steps).0, job_of(&steps).0);
    (0..5).for_each(|rank| closed.close(Rank(rank)));
    let [open, closed] = [open, closed].map(|mut job| {
        (0..4).for_each(|rank| job.rank(Rank(rank)).sleep(Time(1)));
        job.finish().unwrap()
    });
    assert_eq!(open, closed);
}

#[test]
fn the_summary_counts_by_size_and_pair() {
    let mut job = Builder::new(2);
    let mut rank = job.rank(Rank(0));
    rank.compute(Time::from_ns(30));
    for bytes in [0, 4, 7, 5 << 30] {
        rank.remote(Access::Get, Rank(1), Bytes(bytes));
    }
    job.rank(Rank(1)).flops(Time::from_ns(10));
    let workload = job.finish().unwrap();
    let summary = workload.summary();
    let classes: Vec<_> =
        summary.message_sizes.iter().map(|c| (c.min_bytes, c.max_bytes, c.messages)).collect();
    assert_eq!(classes, [(0, 0, 1), (4, 7, 2), (4 << 30, (8 << 30) - 1, 1)]);
    assert_eq!((summary.operations, summary.compute.imbalance), (6, 1.5));
    let row = crate::Traffic { from: Rank(1), to: Rank(0), messages: 4, bytes: 11 + (5 << 30) };
    assert_eq!(workload.traffic(), [row]);
}

/// A job that runs these steps in one global order, and so can complete. Message `n` has `n` bytes.
fn job_of(steps: &[(u32, u32, u32, u64, u8)]) -> (Builder, Vec<Vec<u64>>) {
    let mut job = Builder::new(4);
    let (mut expected, mut pending) = (vec![Vec::new(); 4], Vec::new());
    for (&(sender, receiver, tag, delay, style), bytes) in steps.iter().zip(0..) {
        job.rank(Rank(sender)).compute(Time::from_ns(delay));
        pending.push(job.rank(Rank(sender)).isend(to(receiver, bytes).tag(tag)));
        expected[receiver as usize].push(bytes);
        let mut rank = job.rank(Rank(receiver));
        match style {
            0 => pending.push(rank.irecv(from(sender).tag(tag))),
            1 => _ = rank.recv(from(sender).any_tag()),
            _ => _ = rank.recv(from(sender).tag(tag)),
        }
        if style == 2 {
            pending.drain(..).for_each(|request| job.rank(request.rank).wait(request));
            (0..4).for_each(|rank| _ = job.rank(Rank(rank)).collective(Call::barrier()));
        }
    }
    (job, expected)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_orderly_job_matches_completes_and_splits_into_windows(
        steps in prop::collection::vec((0..4u32, 0..4u32, 0..3u32, 1..5000u64, 0..6u8), 1..60),
        cut in 1..100u32,
    ) {
        let (job, expected) = job_of(&steps);
        let whole = revalidate(&job.finish()?)?;
        whole.check()?;
        for (rank, expected) in (0..).zip(expected) {
            prop_assert_eq!(received(&whole, rank), expected);
        }
        let counts = |workload: &Workload| {
            let summary = workload.summary();
            [summary.p2p_messages, summary.p2p_bytes, summary.collectives, (summary.compute.mean_ns * 4e3).round() as u64]
        };
        let mut sum = [0; 4];
        for window in [format!("..{cut}%"), format!("{cut}%..")] {
            let part = revalidate(&whole.clone().window(window.parse()?)?)?;
            part.check()?;
            sum.iter_mut().zip(counts(&part)).for_each(|(sum, count)| *sum += count);
        }
        prop_assert_eq!(sum, counts(&whole));
    }
}

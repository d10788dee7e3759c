//! The fast model against closed forms, on messages that no run by packets would get through, and against the packet model.

mod irregular;

use tracewind_sim::{LinkClass, LinkEnd, Preset};

use super::*;

const GIB: u64 = 1 << 30;

fn on_the_wire(bytes: u64) -> Time {
    FULL_PACKET * (bytes / 4096)
}

#[test]
fn a_lone_message_takes_its_bytes_at_the_link_rate_on_every_link_of_its_way() {
    let bytes = 512 * GIB;
    let outcome = run_jobs(
        &format!("{FAT_TREE_64} model=fast"),
        &[on(&streams(&[(0, 1)], 1, bytes), &[0, 63])],
    );
    assert_within(ratio(outcome.completion_time, on_the_wire(bytes)), 0.9999..=1.0001, "time");
    // The handshake has two packets, and the way five switches.
    assert_eq!(outcome.packets, bytes / 4096 + 2);
    assert_within(outcome.packet_hops as f64 / outcome.packets as f64, 4.999..=5.001, "hops");
    let loaded: Vec<_> = outcome.links.iter().filter(|link| link.bytes.0 > GIB).collect();
    assert_eq!(loaded.len(), 6);
    for link in loaded {
        assert_within(ratio(link.busy, on_the_wire(bytes)), 0.999..=1.001, "link");
    }
    let path = outcome.critical_path.unwrap();
    assert_within(ratio(path.wire, outcome.completion_time), 0.999..=1.0, "wire");
    let sampled: Time =
        outcome.load.classes.iter().flat_map(|(_, row)| row).map(|load| load.busy).sum();
    assert_within(ratio(sampled, on_the_wire(bytes) * 6), 0.999..=1.001, "load over time");
}

#[test]
fn senders_that_share_a_link_take_the_time_of_all_their_bytes() {
    for (words, spec, sharers) in [
        (format!("{DRAGONFLY_72} routing=minimal"), "shift,ranks=72,by=8", 8),
        (DRAGONFLY_72.to_owned(), "incast,ranks=20", 19),
        (FAT_TREE_64.to_owned(), "incast,ranks=13", 12),
        (format!("{HYPERX_256} routing=dor"), "shift,ranks=16,by=4", 4),
    ] {
        let outcome = run_generated(&format!("{words} model=fast"), &format!("{spec},bytes=64GiB"));
        assert_within(
            ratio(outcome.completion_time, on_the_wire(64 * GIB) * sharers),
            0.995..=1.03,
            spec,
        );
    }
}

#[test]
fn senders_that_end_one_after_another_do_not_beat_their_receivers_link() {
    for (words, spec, sharers) in
        [("topology.kind=slim-fly", "halves,ranks=26", 4), ("", "incast,ranks=17", 16)]
    {
        let outcome = run_generated(&format!("{words} model=fast"), &format!("{spec},bytes=64MiB"));
        assert_within(
            ratio(outcome.completion_time, on_the_wire(64 << 20) * sharers),
            0.995..=1.03,
            spec,
        );
    }
}

#[test]
fn a_network_that_slows_down_once_its_queues_have_filled_is_not_taken_for_steady() {
    let time = |model, size| {
        run_generated(&format!("model={model}"), &format!("shift,ranks=20,by=8,bytes={size}"))
            .completion_time
    };
    let packet = time("packet", "64MiB");
    assert!(ratio(packet, time("packet", "4MiB") * 16) > 1.2);
    assert_within(ratio(time("fast", "64MiB"), packet), 0.95..=1.05, "shift");
}

#[test]
fn acknowledgements_count_as_packets() {
    for spec in ["incast,ranks=8,bytes=64MiB", "shift,ranks=2,bytes=64MiB"] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            run_generated(&format!("{FAT_TREE_64} congestion=pairwise model={model}"), spec)
        });
        assert_within(fast.packets as f64 / packet.packets as f64, 0.95..=1.05, spec);
    }
}

#[test]
fn copies_within_a_node_go_at_the_rate_of_its_memory() {
    let words =
        "model=fast node.ranks=8 node.memory.bandwidth=50GB/s node.memory.rank_bandwidth=inf";
    let outcome = run_generated(words, "shift,ranks=8,bytes=50GB");
    assert_within(ratio(outcome.completion_time, ns(8_000_000_000)), 0.99..=1.01, "copies");
    assert!(outcome.links.iter().all(|link| link.bytes.0 == 0));
}

#[test]
fn short_messages_are_those_of_the_packet_model() {
    let spec = "stencil,dims=4x4x4,iterations=2";
    assert!(run_generated("model=fast", spec) == run_generated("model=packet", spec));
}

#[test]
fn a_victim_of_short_messages_waits_behind_long_ones_as_in_the_packet_model() {
    let victim = generate("shift,ranks=2,bytes=2KiB,iterations=100,compute=50us").unwrap();
    let hot = generate("incast,ranks=6,bytes=64MiB").unwrap();
    let jobs = [on(&victim, &[3, 56]), Job { background: true, ..on(&hot, &[57, 0, 1, 2, 4, 5]) }];
    let time = |model| {
        run_jobs(&format!("{DRAGONFLY_72} routing=minimal model={model}"), &jobs).completion_time
    };
    let alone = run_jobs(&format!("{DRAGONFLY_72} routing=minimal"), &jobs[..1]).completion_time;
    assert!(ratio(time("packet"), alone) > 1.2);
    assert_within(ratio(time("fast"), time("packet")), 0.99..=1.01, "victim");
}

#[test]
fn routings_keep_their_order_and_nearly_their_times() {
    let spec = "shift,ranks=72,by=8,bytes=16MiB";
    for routing in ["minimal", "valiant", "adaptive"] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            run_generated(&format!("{DRAGONFLY_72} routing={routing} model={model}"), spec)
        });
        assert_within(ratio(fast.completion_time, packet.completion_time), 0.93..=1.07, routing);
        assert_eq!(fast.packets, packet.packets);
        assert!(fast.nonminimal_packets <= fast.packets);
        assert_within(fast.packet_hops as f64 / packet.packet_hops as f64, 0.97..=1.03, routing);
    }
}

#[test]
fn skipped_packets_count_on_their_senders_links_and_as_wire_time() {
    for bytes in [8 << 20, 64 << 20, GIB] {
        let spec = format!("shift,ranks=72,by=8,bytes={bytes}");
        let outcome = run_generated(&format!("{DRAGONFLY_72} model=fast"), &spec);
        for link in outcome.links.iter().filter(|link| matches!(link.from, LinkEnd::Node(_))) {
            assert_within(ratio(link.busy, on_the_wire(bytes)), 0.98..=1.02, &spec);
        }
        let wire = outcome.critical_path.unwrap().wire;
        assert_within(ratio(wire, on_the_wire(bytes)), 0.999..=1.01, &spec);
    }
}

#[test]
fn short_messages_on_a_long_ones_link_cost_it_only_their_bytes() {
    let (long, short, count) = (256 << 20, 256 << 10, 40);
    let mut job = Builder::new(3);
    let bulk = job.rank(Rank(0)).irecv(Rank(1).into());
    job.rank(Rank(1)).send(Message::to(Rank(0), Bytes(long)));
    for _ in 0..count {
        job.rank(Rank(0)).recv(Rank(2).into());
        job.rank(Rank(2)).compute(ns(250_000));
        job.rank(Rank(2)).send(Message::to(Rank(0), Bytes(short)));
    }
    job.rank(Rank(0)).wait(bulk);
    let workload = job.finish().unwrap();
    for kind in ["dragonfly", "fat-tree", "hyperx", "slim-fly", "torus"] {
        let time = run(&format!("topology.kind={kind} model=fast"), &workload).completion_time;
        assert_within(ratio(time, on_the_wire(long + count * short)), 0.995..=1.02, kind);
    }
}

#[test]
fn losses_at_the_start_are_not_repeated() {
    let workload = generate("uniform,ranks=32,bytes=32MiB").unwrap();
    let [packet, fast] = ["packet", "fast"].map(|model| {
        let settings = Preset::UecFatTree.settings().with("model", model).unwrap();
        Simulation::new(&settings, &[Job::new(&workload)]).unwrap().run(1, &mut ()).unwrap()
    });
    assert!(packet.retransmissions > 0 && fast.retransmissions < 2 * packet.retransmissions);
    let recovery = fast.critical_path.unwrap().recovery;
    assert_within(ratio(recovery, fast.completion_time), 0.0..=0.1, "recovery");
}

#[test]
fn trains_of_tiny_packets_carry_every_header_and_count_as_their_packets() {
    let tiny = format!("{DRAGONFLY_72} packet.payload=64B packet.header=20B switch.buffer=64KiB");
    // Each message ends with a train of two whole packets and a part of a third.
    let (senders, bytes) = (9, (64 << 10) + 130u64);
    let outcome =
        run_generated(&format!("{tiny} model=fast"), &format!("incast,ranks=10,bytes={bytes}"));
    let packets = bytes.div_ceil(64);
    assert_eq!(outcome.packets, senders * (packets + 2));
    let busiest = outcome.links.iter().map(|link| link.bytes.0).max();
    assert_eq!(busiest, Some(senders * (bytes + (packets + 1) * 20)));

    for routing in ["minimal", "valiant", "adaptive"] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            let words = format!("{tiny} routing={routing} model={model}");
            run_generated(&words, "shift,ranks=72,by=8,bytes=48KiB")
        });
        assert_within(ratio(fast.completion_time, packet.completion_time), 0.95..=1.05, routing);
    }
}

#[test]
fn no_nic_is_quicker_than_its_link_at_any_length_near_that_of_a_long_message() {
    for packets in 30..36 {
        let mut job = Builder::new(4);
        for own in 0..4 {
            let mut rank = job.rank(Rank(own));
            let receives = [3, 1, 2, 2].map(|step| rank.irecv(Rank((own + step) % 4).into()));
            let message = |step| Message::to(Rank((own + step) % 4), Bytes(packets * 4096));
            let sends = [1, 3, 2, 2].map(|step| rank.isend(message(step)));
            rank.wait_all(receives.into_iter().chain(sends));
        }
        let settings = Preset::HdrFatTree.settings().with("model", "fast").unwrap();
        let workload = job.finish().unwrap();
        let outcome = Simulation::new(&settings, &[Job::new(&workload)]).unwrap().run(1, &mut ());
        // Four messages at 25 bytes a nanosecond.
        assert!(outcome.unwrap().completion_time > ns(4 * packets * 4096 / 25), "{packets}");
    }
}

#[test]
fn a_routing_that_spreads_messages_into_each_others_way_does_so_for_a_fluid_too() {
    for spec in ["shift,ranks=27,by=12,bytes=4MiB", "bit-complement,ranks=24,bytes=4MiB"] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            run_generated(&format!("topology.kind=torus topology.wrap=false model={model}"), spec)
        });
        assert_within(ratio(fast.completion_time, packet.completion_time), 0.92..=1.08, spec);
    }
}

#[test]
fn a_higher_class_has_a_shared_nic_to_itself() {
    let stream = streams(&[(0, 1)], 1, GIB);
    let jobs = [Job { class: Some("high"), ..on(&stream, &[0, 1]) }, on(&stream, &[0, 1])];
    let outcome = run_jobs(&format!("{FAT_TREE_64} node.ranks=2 model=fast"), &jobs);
    for (job, links) in outcome.jobs.iter().zip([1.0, 2.0]) {
        assert_within(
            ratio(job.completion_time.unwrap(), on_the_wire(GIB)) / links,
            0.99..=1.01,
            "class",
        );
    }
}

#[test]
fn a_job_that_mostly_computes_keeps_its_time_with_few_packets() {
    for (routing, spec) in [
        ("valiant", "shift,ranks=72,by=8,bytes=16MiB,iterations=2,compute=20ms"),
        ("adaptive", "allreduce,ranks=32,bytes=128MiB"),
    ] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            run_generated(&format!("{DRAGONFLY_72} routing={routing} model={model}"), spec)
        });
        assert_within(ratio(fast.completion_time, packet.completion_time), 0.97..=1.03, spec);
        assert_eq!(fast.packets, packet.packets);
    }
}

#[test]
fn messages_that_meet_no_others_take_the_time_of_their_packets() {
    for words in ["", "node.ranks=2", "congestion=pairwise", "switch.flow_control=pfc routing=ecmp"]
    {
        for bytes in ["128KiB", "1000001", "8MiB"] {
            let spec = format!("shift,ranks=4,bytes={bytes},iterations=3,compute=7us");
            let [packet, fast] = ["packet", "fast"]
                .map(|model| run_generated(&format!("{FAT_TREE_64} {words} model={model}"), &spec));
            assert_within(ratio(fast.completion_time, packet.completion_time), 0.99..=1.01, &spec);
        }
    }
}

#[test]
fn the_ranks_of_a_node_share_its_link_equally_however_many_messages_each_has() {
    // Rank 0 has half of the link for its one message, and rank 1's three then need two more such times.
    let workload = streams(&[(0, 2), (1, 3), (1, 4), (1, 5)], 1, 64 * GIB);
    let words = format!("{FAT_TREE_64} node.ranks=2 model=fast");
    let outcome = run_jobs(&words, &[on(&workload, &[0, 0, 1, 2, 3, 3])]);
    for (rank, messages) in [(0, 2), (1, 4)] {
        let finish = outcome.ranks[rank].finish;
        assert_within(ratio(finish, on_the_wire(64 * GIB) * messages), 0.9999..=1.0001, "rank");
    }
}

#[test]
fn a_short_message_waits_behind_a_long_one_to_the_same_rank() {
    let mut job = Builder::new(2);
    for bytes in [GIB, 8] {
        job.rank(Rank(0)).send(Message::to(Rank(1), Bytes(bytes)));
    }
    let long = job.rank(Rank(1)).irecv(Rank(0).into());
    job.rank(Rank(1)).recv(Rank(0).into());
    job.rank(Rank(1)).compute(on_the_wire(GIB));
    job.rank(Rank(1)).wait(long);
    let words = "model=fast mpi.eager_limit=1GiB";
    let time = run(words, &job.finish().unwrap()).completion_time;
    assert_within(ratio(time, on_the_wire(GIB) * 2), 0.999..=1.001, "time");
}

#[test]
fn rough_rates_give_a_full_link_all_its_bytes() {
    // Each group's eight nodes send over one global link.
    let spec = "shift,ranks=72,by=8,bytes=4GiB,compute=30s";
    let outcome = run_generated(&format!("{DRAGONFLY_72} routing=minimal model=fast"), spec);
    let sending = outcome.completion_time - ns(30_000_000_000);
    assert_within(ratio(sending, on_the_wire(4 * GIB) * 8), 0.999..=1.001, "time");
    let full = outcome.links.iter().filter(|link| ratio(link.busy, sending) > 0.99);
    assert_eq!(full.filter(|link| link.class == LinkClass::Global).count(), 9);
    // No packet has had to wait for a buffer, since none was simulated but each message's last.
    assert!(outcome.links.iter().all(|link| link.stalled == Time::ZERO));
}

#[test]
fn messages_that_computation_hides_still_count_as_the_networks_time() {
    let (ranks, bytes) = (128, 2 << 20);
    let mut job = Builder::new(ranks);
    for rank in 0..ranks {
        let (own, far) = (Rank(rank), Rank((rank * 37 % ranks) ^ 64));
        let from = (0..ranks).find(|other| (other * 37 % ranks) ^ 64 == rank).map(Rank).unwrap();
        job.rank(own).compute(on_the_wire(bytes) * 20);
        for _ in 0..20 {
            let requests = [
                job.rank(own).irecv(from.into()),
                job.rank(own).isend(Message::to(far, Bytes(bytes))),
            ];
            job.rank(own).compute(on_the_wire(bytes) * 4);
            requests.into_iter().for_each(|request| job.rank(own).wait(request));
        }
    }
    let workload = job.finish().unwrap();
    let [packet, fast] = ["packet", "fast"]
        .map(|model| run(&format!("topology.kind=fat-tree routing=ecmp model={model}"), &workload));
    assert_within(ratio(fast.completion_time, packet.completion_time), 0.95..=1.05, "time");
}

#[test]
fn short_messages_wait_behind_long_ones_of_their_job_that_come_in_turns() {
    // Eight pairs of ranks take turns to overload rank 0's link, over which rank 1 asks questions.
    let (pairs, bytes, rounds) = (8, 1 << 20, 10);
    let turn = on_the_wire(bytes) * 2;
    let mut job = Builder::new(2 + 2 * pairs);
    let mut requests = Vec::new();
    for sender in 2..2 + 2 * pairs {
        job.rank(Rank(sender)).compute(turn * u64::from(sender / 2 - 1) + ns(10_000_000));
        for _ in 0..rounds {
            requests.push(job.rank(Rank(0)).irecv(Rank(sender).into()));
            job.rank(Rank(sender)).send(Message::to(Rank(0), Bytes(bytes)));
            job.rank(Rank(sender)).compute(turn * u64::from(pairs - 1));
        }
    }
    job.rank(Rank(1)).compute(ns(10_000_000));
    for _ in 0..1000 {
        job.rank(Rank(1)).send(Message::to(Rank(0), Bytes(8)));
        job.rank(Rank(0)).recv(Rank(1).into());
        job.rank(Rank(0)).send(Message::to(Rank(1), Bytes(8)));
        job.rank(Rank(1)).recv(Rank(0).into());
        job.rank(Rank(1)).compute(ns(15_000));
    }
    requests.into_iter().for_each(|request| job.rank(Rank(0)).wait(request));
    let workload = job.finish().unwrap();
    let nodes: Vec<_> = [0, 63].into_iter().chain(40..56).collect();
    let [packet, fast] = ["packet", "fast"].map(|model| {
        run_jobs(&format!("{FAT_TREE_64} model={model}"), &[on(&workload, &nodes)]).completion_time
    });
    assert_within(ratio(fast, packet), 0.9..=1.1, "time");
}

#[test]
fn blind_detours_do_not_make_stragglers() {
    let spec = "shift,ranks=32,by=25,bytes=16MiB,compute=700us";
    let [packet, fast] = ["packet", "fast"]
        .map(|model| run_generated(&format!("routing=valiant model={model}"), spec));
    assert_within(ratio(fast.completion_time, packet.completion_time), 0.93..=1.07, spec);
}

#[test]
fn a_rate_that_blind_detours_hold_only_at_first_is_not_taken_for_steady() {
    for seed in [3, 4] {
        let [packet, fast] = ["packet", "fast"].map(|model| {
            let words = format!("topology.kind=hyperx routing=valiant seed={seed} model={model}");
            run_generated(&words, "shift,ranks=64,by=16,bytes=256MiB").completion_time
        });
        assert_within(ratio(fast, packet), 0.9..=1.1, "shift");
    }
}

/// The time by the fast model over that by packets.
fn fast_to_packet(words: &str, jobs: &[Job]) -> f64 {
    let [packet, fast] = ["packet", "fast"]
        .map(|model| run_jobs(&format!("{words} model={model}"), jobs).completion_time);
    ratio(fast, packet)
}

#[test]
fn a_slow_link_holds_back_messages_that_are_spread_over_it() {
    let workload = generate("shift,ranks=32,by=16,bytes=2MiB,iterations=3,compute=2000us").unwrap();
    for routing in ["valiant", "ugal"] {
        let words = format!("link.slow.share=0.03 link.slow.rate=0.02 routing={routing}");
        assert_within(fast_to_packet(&words, &[Job::new(&workload)]), 0.9..=1.1, routing);
    }
}

#[test]
fn nothing_is_skipped_while_a_routing_has_yet_to_find_the_slow_links() {
    let workload = generate("shift,ranks=64,by=32,bytes=32MiB").unwrap();
    let machine = "topology.kind=fat-tree placement=random link.slow.share=0.1 link.slow.rate=0.5";
    for policy in ["routing=adaptive", "routing=random seed=3"] {
        let words = format!("{machine} {policy}");
        assert_within(fast_to_packet(&words, &[Job::new(&workload)]), 0.9..=1.1, policy);
    }
}

#[test]
fn a_job_takes_as_long_alone_as_beside_one_that_sends_next_to_nothing() {
    let workloads = ["shift,ranks=20,by=8,bytes=64MiB,compute=50ms", "shift,ranks=2,bytes=8"]
        .map(|spec| generate(spec).unwrap());
    let jobs = workloads.each_ref().map(Job::new);
    let both = Simulation::new(&settings("routing=ugal model=fast"), &jobs).unwrap();
    let [together, alone] = [&both, &both.alone(tracewind_sim::JobId(0))]
        .map(|it| it.run(1, &mut ()).unwrap().completion_time);
    assert_within(ratio(together, alone), 0.99..=1.01, "slowdown");
}

#[test]
fn each_long_message_costs_its_nic_the_time_for_a_message() {
    let (count, bytes) = (100, 128 << 10);
    let words = "nic.message_cost=10us mpi.eager_limit=1MiB model=fast";
    let time = run(words, &streams(&[(0, 1)], count, bytes)).completion_time;
    let expected = (on_the_wire(bytes) + ns(10_000)) * count.into();
    assert_within(ratio(time, expected), 1.0..=1.03, "time");
}

#[test]
fn acknowledgements_of_small_packets_take_the_links_time() {
    let workload = generate("shift,ranks=8,bytes=1MiB").unwrap();
    let words = "congestion=pairwise packet.payload=256 transport.acknowledge_every=256";
    assert_within(fast_to_packet(words, &[Job::new(&workload)]), 0.97..=1.03, "time");
}

/// Rank 0 sends a long message to rank 1, which then computes. Meanwhile `short` ones go between other ranks.
fn long_beside_short(short: &[(u32, u32)], count: u32) -> Workload {
    let bytes = 4 << 20;
    let mut job = Builder::new(short.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap());
    job.rank(Rank(0)).compute(ns(100_000));
    job.rank(Rank(0)).send(Message::to(Rank(1), Bytes(bytes)));
    job.rank(Rank(1)).recv(Rank(0).into());
    job.rank(Rank(1)).compute(on_the_wire(bytes) * 6);
    let mut requests = Vec::new();
    for (from, to) in short.iter().map(|&(from, to)| (Rank(from), Rank(to))) {
        for _ in 0..count {
            requests.push((to, job.rank(to).irecv(from.into())));
            requests.push((from, job.rank(from).isend(Message::to(to, Bytes(16 << 10)))));
        }
    }
    requests.into_iter().for_each(|(rank, request)| job.rank(rank).wait(request));
    job.finish().unwrap()
}

#[test]
fn a_long_message_takes_turns_with_a_backlog_of_short_ones() {
    let words = format!("{FAT_TREE_64} node.ranks=2 mpi.eager_limit=16KiB");
    let workload = long_beside_short(&[(2, 3)], 1000);
    assert_within(fast_to_packet(&words, &[on(&workload, &[0, 1, 0, 2])]), 0.95..=1.05, "sender");
    let workload = long_beside_short(&[(3, 2), (4, 2), (5, 2), (6, 2)], 250);
    let nodes = [0, 63, 63, 16, 20, 32, 36];
    assert_within(fast_to_packet(&words, &[on(&workload, &nodes)]), 0.95..=1.05, "receiver");
}

#[test]
fn a_stream_of_short_messages_and_a_long_one_do_not_both_have_their_link() {
    let (count, short) = (1400, 64 << 10);
    for compute in [42, 60, 80, 120].map(|milliseconds| ns(milliseconds * 1_000_000)) {
        let mut job = Builder::new(3);
        (0..3).for_each(|rank| job.rank(Rank(rank)).compute(compute));
        job.rank(Rank(0)).send(Message::to(Rank(2), Bytes(count * short)));
        let mut requests = vec![job.rank(Rank(2)).irecv(Rank(0).into())];
        for _ in 0..count {
            job.rank(Rank(1)).send(Message::to(Rank(2), Bytes(short)));
            requests.push(job.rank(Rank(2)).irecv(Rank(1).into()));
        }
        job.rank(Rank(2)).wait_all(requests);
        let time =
            run(&format!("{FAT_TREE_64} model=fast"), &job.finish().unwrap()).completion_time;
        assert_within(ratio(time, compute + on_the_wire(2 * count * short)), 0.9..=1.02, "time");
    }
}

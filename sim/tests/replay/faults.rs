//! Failed links and routers, and the ways around them and around slow links.

use tracewind_sim::{Family, LinkEnd, Machine};

use super::*;

fn families() -> impl Iterator<Item = &'static Family> {
    Family::ALL.iter().filter(|&&family| family != Family::Graph)
}

/// The routers at the ends of the busiest link between two.
fn busiest_cable(outcome: &Outcome) -> String {
    let cables = outcome.links.iter().filter_map(|link| match (link.from, link.to) {
        (LinkEnd::Router(from), LinkEnd::Router(to)) => Some((link.bytes, format!("{from}-{to}"))),
        _ => None,
    });
    cables.max().unwrap().1
}

#[test]
fn one_failed_or_very_slow_link_costs_the_default_routing_no_more_than_sharing_another() {
    let spec = "alltoall,ranks=64,bytes=32KiB";
    let defaults = families().map(|family| format!("topology.kind={family}"));
    for words in defaults.chain([format!("{FAT_TREE_64} routing=most-credits")]) {
        let whole = run_generated(&words, spec);
        let cable = busiest_cable(&whole);
        for fault in ["link.failed.between", "link.slow.rate=0.01 link.slow.between"] {
            let case = format!("{words} {fault}={cable}");
            let outcome = run_generated(&case, spec);
            assert_eq!(outcome.messages, 64 * 63);
            assert_within(ratio(outcome.completion_time, whole.completion_time), 0.85..=2.0, &case);
        }
    }
}

#[test]
fn slow_links_stay_in_use_where_they_carry_more_than_the_quick_one_beside_them() {
    let tree = "topology.kind=fat-tree topology.down=4x8 routing=adaptive";
    let spec = "shift,ranks=32,by=4,bytes=8MiB";
    let whole = run_generated(tree, spec).completion_time;
    let words = format!("{tree} link.slow.between=0-8,0-9,0-10 link.slow.rate=0.4");
    // Spread evenly, the four links carry 1.6 of their 4 shares, and at best 2.2. The quick one alone carries 1.
    assert_within(ratio(run_generated(&words, spec).completion_time, whole), 1.8..=2.55, &words);
}

#[test]
fn a_packet_goes_the_long_way_round_a_ring_that_is_cut() {
    let workload = streams(&[(0, 1)], 1, 0);
    let routers_passed = |faults: &str| {
        let words = format!("topology.kind=torus topology.widths=8 {faults}");
        run_jobs(&words, &[on(&workload, &[0, 2])]).packet_hops
    };
    for model in ["packet", "ideal"] {
        let faults = ["", "link.failed.between=1-2", "switch.failed.list=1"];
        assert_eq!(faults.map(|it| routers_passed(&format!("model={model} {it}"))), [3, 7, 7]);
    }
}

#[test]
fn a_larger_share_of_failed_links_has_those_of_a_smaller_one() {
    let working = |share: f64| {
        let words = format!("topology.kind=torus link.failed.share={share}");
        let links = run_generated(&words, "shift,ranks=125,bytes=0").links;
        links.into_iter().map(|link| (link.from, link.port)).collect::<Vec<_>>()
    };
    let [all, most, fewer] = [0.0, 0.04, 0.2].map(working);
    assert_eq!([all.len() - most.len(), all.len() - fewer.len()], [2 * 15, 2 * 75]);
    assert!(fewer.iter().all(|link| most.contains(link)));
}

#[test]
fn jobs_keep_off_the_nodes_of_a_failed_router() {
    let words = format!("{FAT_TREE_64} switch.failed.list=1");
    let outcome = run_generated(&words, "shift,ranks=8,bytes=0");
    let nodes: Vec<_> = outcome.ranks.iter().map(|rank| rank.node.0).collect();
    assert_eq!(nodes, [0, 1, 2, 3, 8, 9, 10, 11]);
    let facts = Machine::new(&settings(&words), 1).unwrap().facts();
    assert_eq!((facts.failed_routers, facts.failed_links, facts.links), (1, 4, 124));

    // A machine that sizes itself makes up for them.
    assert_eq!(run_generated("switch.failed.list=0", "shift,ranks=72,bytes=0").messages, 72);
    let on_rails = "topology.kind=fat-tree topology.rails=8 node.nics=8 node.ranks=8";
    let outcome =
        run_generated(&format!("{on_rails} switch.failed.list=0"), "shift,ranks=16,bytes=0");
    assert_eq!(outcome.messages, 16);
}

#[test]
fn only_a_job_that_the_faults_cut_in_two_is_refused() {
    let workload = streams(&[(0, 1)], 1, 0);
    let refusal = |faults: &str, nodes: &[u32]| {
        let words = format!("topology.kind=torus topology.widths=8 {faults}");
        Simulation::new(&settings(&words), &[on(&workload, nodes)]).err().map(|it| it.to_string())
    };
    let cuts = "link.failed.between=1-2,5-6";
    assert_eq!(refusal(cuts, &[6, 1]), None);
    assert!(refusal(cuts, &[0, 3]).unwrap().contains("cut job 0 in two: no path joins node 0"));
    assert!(
        refusal("switch.failed.list=3", &[0, 3])
            .unwrap()
            .contains("node 3, whose router has failed")
    );
}

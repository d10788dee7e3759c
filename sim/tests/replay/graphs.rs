//! Routing on any graph: the lengths of its paths, links of their own rates, and forwarding tables.

use tracewind_sim::{
    Adapter, Cable, ForwardingTable, ForwardingTables, Graph, LinkSpec, SetupError, Switch,
    SwitchPort,
};
use tracewind_workload::Bandwidth;

use super::*;

/// The mean links between routers, over all pairs of different routers that have one node each.
fn mean_distance(words: &str, routers: u32) -> f64 {
    let pairs = f64::from(routers * (routers - 1));
    let all = (0..routers).flat_map(|from| (0..routers).map(move |to| (from, to)));
    let workload = streams(&all.filter(|(from, to)| from != to).collect::<Vec<_>>(), 1, 0);
    run(&format!("{words} topology.nodes_per_router=1"), &workload).packet_hops as f64 / pairs - 1.0
}

#[test]
fn paths_have_the_mean_lengths_that_a_search_of_the_graph_gives() {
    for (words, routers, mean) in [
        ("topology.kind=torus topology.widths=8x8 routing=minimal", 64, 4.0635),
        ("topology.kind=torus topology.widths=8x8 routing=adaptive", 64, 4.0635),
        ("topology.kind=torus topology.widths=5x5x5 routing=shortest", 125, 3.6290),
        ("topology.kind=torus topology.widths=8 routing=up-down", 8, 2.5714),
        ("topology.kind=torus topology.widths=8x8 routing=up-down", 64, 4.5714),
        ("topology.kind=slim-fly topology.q=5 routing=minimal", 50, 1.8571),
        ("topology.kind=slim-fly topology.q=7 routing=minimal", 98, 1.8866),
        ("topology.group_widths=16x6 routing=minimal", 96, 170.0 / 95.0),
    ] {
        assert_within(mean_distance(words, routers), mean - 1e-4..=mean + 1e-4, words);
    }
}

/// Switch s has host s, with LID s + 1, on port 1. Its port 2 leads to port 3 of the next switch.
fn ring(switches: usize) -> Graph {
    let end = |switch, port| SwitchPort { switch, port: Some(port) };
    let mut graph = Graph::default();
    for own in 0..switches {
        graph.switches.push(Switch { name: format!("s{own}"), guid: Some(own as u64) });
        graph.hosts.push(format!("h{own}"));
        let lid = Some(own as u16 + 1);
        graph.adapters.push(Adapter { host: own, end: end(own, 1), lid, ..Adapter::default() });
        graph
            .cables
            .push(Cable { ends: [end(own, 2), end((own + 1) % switches, 3)], ..Cable::default() });
    }
    graph
}

fn on_graph(graph: Graph, words: &str) -> Settings {
    let mut settings = settings(words);
    settings.set_graph(graph.into());
    settings
}

#[test]
fn a_message_takes_the_latencies_of_its_own_links_and_the_rate_of_the_slowest() {
    let mut graph = ring(5);
    let half = Some(Bandwidth::from_bytes_per_second(6.25e9));
    graph.adapters[0].spec = LinkSpec { bandwidth: half, latency: Some(ns(500)) };
    graph.cables[0].spec.latency = Some(ns(2000));
    graph.adapters[1].spec.latency = Some(ns(7));
    let workload = streams(&[(0, 1)], 1, 8192);
    for nodes in [[0, 1], [1, 0]] {
        let time = |graph: Graph, words: &str| {
            let simulation = Simulation::new(&on_graph(graph, words), &[on(&workload, &nodes)]);
            simulation.unwrap().run(1, &mut ()).unwrap().completion_time
        };
        let plain = time(ring(5), "");
        assert_eq!(time(graph.clone(), ""), plain + ns(2507 - 90) + FULL_PACKET * 2);
        assert_eq!(time(graph.clone(), "link.latency=30ns link.bandwidth=100Gb/s"), plain);
        // The ideal model finds the way round, by four short links.
        assert_eq!(
            time(graph.clone(), "model=ideal"),
            plain + ns(507 - 60 + 3 * 130) + FULL_PACKET * 2
        );
    }
}

/// `port` tells each switch's output for each other switch's host.
fn by_tables(words: &str, port: impl Fn(u8, u8) -> Option<u8>) -> Result<u64, SetupError> {
    let table = |switch: u8| {
        let entry = |host| {
            Some((u16::from(host) + 1, if host == switch { 1 } else { port(switch, host)? }))
        };
        let (place, entries) = (format!("table {switch}"), (0..5).filter_map(entry).collect());
        (switch.into(), ForwardingTable { place, entries })
    };
    let mut settings = on_graph(ring(5), &format!("routing=table {words}"));
    settings.set_tables(ForwardingTables { tables: (0..5).map(table).collect() }.into());
    let workload = streams(&[(0, 4)], 1, 0);
    Ok(Simulation::new(&settings, &[Job::new(&workload)])?.run(1, &mut ()).unwrap().packet_hops)
}

#[test]
fn tables_are_followed_and_their_flaws_are_named() {
    let line = |switch, host| Some(if host > switch { 2 } else { 3 });
    assert_eq!(by_tables("", line), Ok(5));
    let except = |entry| {
        by_tables(
            "",
            |switch, host| if (switch, host) == (2, 4) { entry } else { line(switch, host) },
        )
    };
    for (refusal, words) in [
        (except(None), "table 2: on the way to `h4` (LID 5, 0x0005), switch `s2` has no entry"),
        (except(Some(9)), "uses port 9, which has no cable"),
        (except(Some(1)), "leads to another adapter"),
        (except(Some(3)), "in a loop"),
        (by_tables("", |_, _| Some(2)), "`s2` port 2 -> `s3` port 2"),
        (by_tables("link.failed.between=s1-s2", line), "which has failed"),
    ] {
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn ranks_go_to_named_hosts_in_order() {
    let nodes = |hosts: &str, ranks: u32, words: &str| {
        let workload = generate(&format!("shift,ranks={ranks},bytes=0")).unwrap();
        let placement = Some(Placement::Hosts(hosts.split(' ').map(str::to_owned).collect()));
        let jobs = [Job { placement, ..Job::new(&workload) }];
        let simulation =
            Simulation::new(&on_graph(ring(5), words), &jobs).map_err(|it| it.to_string())?;
        let ranks = simulation.run(1, &mut ()).unwrap().ranks;
        Ok::<_, String>(ranks.iter().map(|rank| rank.node.0).collect::<Vec<_>>())
    };
    assert_eq!(nodes("h4 h1.example.org h4", 3, "node.ranks=2").unwrap(), [4, 1, 4]);
    assert_eq!(nodes("h3 h0", 4, "node.ranks=3").unwrap(), [3, 3, 3, 0]);
    assert_eq!(nodes("h3 h0", 4, "node.ranks=8").unwrap(), [3, 3, 0, 0]);
    assert!(nodes("h3 h0", 4, "").unwrap_err().contains("set node.ranks = 2"));
    assert!(nodes("h3 h00", 2, "").unwrap_err().contains("did you mean `h0`"));
}

#[test]
fn nccl_uses_all_the_nics_that_a_fabric_gives_its_nodes() {
    let mut graph = Graph::default();
    graph.switches.push(Switch { name: "s".into(), guid: None });
    for host in 0..3 {
        graph.hosts.push(format!("h{host}"));
        let end = SwitchPort { switch: 0, port: None };
        graph.adapters.extend((0..4).map(|_| Adapter { host, end, ..Adapter::default() }));
    }
    let settings = on_graph(graph, "node.ranks=4 gpu.fabric=switched mpi.library=nccl model=fast");
    let workload = generate("allreduce,ranks=12,bytes=1GiB").unwrap();
    let simulation = Simulation::new(&settings, &[Job::new(&workload)]).unwrap();
    let ring = FULL_PACKET.scaled(f64::from(1 << 18) * 2.0 * 11.0 / 12.0 / 4.0);
    assert_within(
        ratio(simulation.run(1, &mut ()).unwrap().completion_time, ring),
        1.0..=1.03,
        "a ring",
    );
}

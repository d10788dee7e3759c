//! Fits made-up machines, whose times are the closed forms of LogGP, and reads their output as people save it.

mod partial;
mod reading;

use proptest::prelude::*;
use tracewind_calibration::{
    Benchmark, Distance, Experiment, Fit, Measurements, ReadError, Setup, fit,
};
use tracewind_sim::{Job, NodeId, Placement, Preset, Settings, Simulation};
use tracewind_workload::{Bandwidth, Bytes, Time};

/// Times are in microseconds, and so rates in MB/s.
#[derive(Clone, Copy, Debug)]
struct LogGp {
    latency: f64,
    overhead: f64,
    rate: f64,
    eager_limit: u64,
}

const USUAL: LogGp = LogGp { latency: 1.0, overhead: 0.2, rate: 10_000.0, eager_limit: 8192 };

impl LogGp {
    fn one_way(self, bytes: u64) -> f64 {
        let crossings = if bytes <= self.eager_limit { 1.0 } else { 3.0 };
        2.0 * self.overhead + crossings * self.latency + bytes as f64 / self.rate
    }

    fn window(self, bytes: u64) -> f64 {
        63.0 * self.overhead.max(bytes as f64 / self.rate) + self.one_way(bytes) + self.one_way(4)
    }

    fn osu_latency(self) -> String {
        osu("Latency", |bytes| self.one_way(bytes))
    }

    fn osu_bw(self) -> String {
        osu("Bandwidth", |bytes| 64.0 * bytes as f64 / self.window(bytes))
    }
}

fn rows(row: impl Fn(u64) -> String) -> String {
    (0..=20).map(|power| format!("{:<10} {}\n", 1 << power, row(1 << power))).collect()
}

fn osu(test: &str, figure: impl Fn(u64) -> f64) -> String {
    let rows = rows(|bytes| format!("{:.3}", figure(bytes)));
    format!("# OSU MPI {test} Test v5.9\n# Size   {test}\n{rows}")
}

fn read(text: &str, setup: Setup) -> Result<Measurements, ReadError> {
    let mut measurements = Measurements::default();
    measurements.read("out", text, setup).map(|()| measurements)
}

fn fit_on(base: &Settings, text: &str) -> Fit {
    fit(&read(text, Setup::default()).unwrap(), base, &[]).unwrap()
}

fn fitted(text: &str) -> Fit {
    fit_on(&Preset::FatTree.settings(), text)
}

fn value<T: std::str::FromStr<Err: std::fmt::Debug>>(fit: &Fit, key: &str) -> T {
    fit.settings.get(key).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not {expected}");
}

#[track_caller]
fn assert_fits(fit: &Fit, share: f64) {
    for it in &fit.comparisons {
        for row in &it.rows {
            assert!(row.error().unwrap().abs() <= share, "{}: {row:?}", it.experiment);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_parameters_of_a_machine_are_found(
        latency in 0.8..20.0,
        overhead in 0.1..1.0,
        rate in 1000.0..25_000.0,
        limit in 10..=16u32,
    ) {
        let machine = LogGp { latency, overhead, rate, eager_limit: 1u64 << limit };
        let fit = fitted(&(machine.osu_bw() + &machine.osu_latency()));
        prop_assert_eq!(value::<Bytes>(&fit, "mpi.eager_limit").0, machine.eager_limit);
        assert_near(value::<Time>(&fit, "node.overhead").0 as f64, overhead * 1e6, 0.02);
        let link = value::<Bandwidth>(&fit, "link.node.bandwidth").bytes_per_second();
        assert_near(link * 4096.0 / (4096.0 + 32.0), rate * 1e6, 0.01);
        assert_fits(&fit, 0.06);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_figures_give_a_machine_or_an_error(
        tables in prop::collection::vec((0..4usize, prop::collection::btree_map(0..19u32, -3.0..7.0, 0..5)), 1..4),
    ) {
        let mut text = String::new();
        for (test, rows) in tables {
            let test = ["Latency", "Bandwidth", "Bi-Directional Bandwidth", "Allreduce Latency"][test];
            text += &format!("# OSU MPI {test} Test\n");
            for (power, figure) in rows {
                text += &format!("{} {:.4}\n", (1 << power) - 1, 10f64.powf(figure));
            }
        }
        let setup = Setup { ranks: Some(2), ..Setup::default() };
        let fit = read(&text, setup).ok().and_then(|it| fit(&it, &Preset::FatTree.settings(), &[]).ok());
        for row in fit.iter().flat_map(|fit| &fit.comparisons).flat_map(|it| &it.rows) {
            prop_assert!(row.error().is_some_and(f64::is_finite));
        }
    }
}

#[test]
fn ping_pongs_at_three_distances_give_the_latencies_of_the_links() {
    let tables = [2.9, 1.0, 1.5, 1.01].map(|latency| LogGp { latency, ..USUAL }.osu_latency());
    for base in [Preset::Dragonfly, Preset::SlingshotLike] {
        let fit = fit_on(&base.settings(), &tables.concat());
        let distances: Vec<_> = fit.comparisons.iter().map(|it| it.experiment.distance).collect();
        assert_eq!(distances, [Distance::Switch, Distance::Group, Distance::Global]);
        assert_fits(&fit, 0.02);
    }
    assert_fits(&fit_on(&Preset::Torus.settings(), &tables[1..3].concat()), 0.02);
    // Two more switches of 100 ns, and two more links.
    let fit = fitted(&tables[1..3].concat());
    assert_near(value::<Time>(&fit, "link.local.latency").0 as f64, 150e3, 0.02);
}

#[test]
fn a_stream_goes_with_the_ping_pong_that_has_its_rate() {
    let memory = LogGp { latency: 0.1, overhead: 0.1, rate: 4000.0, ..USUAL };
    for (streamed, distance) in [(memory, Distance::Node), (USUAL, Distance::Switch)] {
        let fit = fitted(&[streamed.osu_bw(), memory.osu_latency(), USUAL.osu_latency()].concat());
        let stream = fit.comparisons.iter().find(|it| it.experiment.streamed().is_some());
        assert_eq!(stream.unwrap().experiment.distance, distance);
    }
}

#[test]
fn tables_that_contradict_each_other_are_remarked_on() {
    let is_remarked = |rate: f64| {
        let both = osu("Bi-Directional Bandwidth", |bytes| rate.min(2.5 * bytes as f64) * 2.0);
        let fit = fitted(&[USUAL.osu_latency(), USUAL.osu_bw(), both].concat());
        fit.remarks.iter().any(|it| it.contains("two-way stream") && it.contains("not reproduced"))
    };
    assert!(is_remarked(1.0) && !is_remarked(USUAL.rate));
}

#[test]
fn many_streams_give_the_nics_message_rate() {
    let pairs =
        osu("Multiple Bandwidth / Message Rate", |bytes| (20.0 * bytes as f64).min(USUAL.rate))
            .replace("# Size", "# [ pairs: 16 ] [ window size: 64 ]\n# Size");
    let fit = fitted(&[USUAL.osu_latency(), USUAL.osu_bw(), pairs].concat());
    assert_near(value(&fit, "nic.message_rate"), 20e6, 0.06);
}

#[test]
fn an_allreduce_gives_the_rate_of_sums() {
    // Three rounds of recursive doubling, each with a sum at 2 GB/s, after a copy at the default 10 GB/s.
    let time = |bytes| 0.7 + bytes as f64 / 1e4 + 3.0 * (USUAL.one_way(bytes) + bytes as f64 / 2e3);
    let mut measurements =
        read(&(USUAL.osu_latency() + &USUAL.osu_bw()), Setup::default()).unwrap();
    let setup = Setup { ranks: Some(8), nodes: Some(8), distance: None };
    measurements.read("sums", &osu("Allreduce Latency", time), setup).unwrap();
    let base = Preset::FatTree.settings().with("topology.down", 8).unwrap();
    let base = base.with("collective.allreduce", "recursive-doubling").unwrap();
    let fit = fit(&measurements, &base, &[]).unwrap();
    assert_near(value::<Bandwidth>(&fit, "node.sum_bandwidth").bytes_per_second(), 2e9, 0.02);
    assert_near(value::<Time>(&fit, "mpi.collective_cost").0 as f64, 0.7e6, 0.02);
}

#[test]
fn messages_that_cross_within_a_node_take_their_measured_time() {
    let memory = LogGp { latency: 0.1, overhead: 0.1, ..USUAL };
    let report = |what, factor: f64| {
        rows(|bytes| {
            let time = memory.one_way(bytes) * if bytes <= 65_536 { factor } else { 1.0 } / 1e6;
            format!("<stdout>:tracewind-calibrate memory {what} 2 {bytes} {time:e}")
        })
    };
    let limit = "tracewind-calibrate memory eager 8192\n";
    assert_fits(&fitted(&[limit, &report("ping-pong", 1.0), &report("ring", 1.5)].concat()), 0.02);
}

#[test]
fn a_latency_table_alone_leaves_a_usual_node_and_sends_that_copy() {
    let fit = fitted(&osu("Latency", |bytes| 0.8 + (bytes + 2 * bytes.min(4096)) as f64 / 1e4));
    let within_node = |benchmark, bytes| within_a_node(&fit, benchmark, bytes).as_ns();
    // The medians of IMB on four real nodes.
    assert_near(within_node(Benchmark::PingPong, 8), 380.0, 0.02);
    assert_near(within_node(Benchmark::Ring, 8), 790.0, 0.05);
    assert_near(within_node(Benchmark::Ring, 4096), 2270.0, 0.15);
    // At 10 GB/s.
    assert!(fit.settings.get("mpi.eager_cost").unwrap().contains("2 KiB: 205 ns"));
    assert_fits(&fit, 0.02);
}

/// One way between two nodes, in microseconds.
fn between_nodes(settings: &Settings, bytes: u64) -> f64 {
    between([0, 1], settings, bytes)
}

fn between(nodes: [u32; 2], settings: &Settings, bytes: u64) -> f64 {
    let (distance, benchmark) = (Distance::Switch, Benchmark::PingPong);
    let experiment = Experiment { distance, benchmark, ranks: 2, node_ranks: 1 };
    let workload = experiment.workload(Bytes(bytes)).unwrap();
    let placement = Some(Placement::Nodes(nodes.map(NodeId).into()));
    let simulation =
        Simulation::new(settings, &[Job { placement, ..Job::new(&workload) }]).unwrap();
    simulation.run(1, &mut ()).unwrap().completion_time.as_ns() / 1e3
}

#[test]
fn a_table_that_stops_early_or_starts_cold_still_gives_long_messages_their_time() {
    let gigabit = LogGp { latency: 45.0, rate: 117.0, eager_limit: 1 << 30, ..USUAL };
    for sizes in [14, 17] {
        let short: Vec<_> =
            gigabit.osu_latency().lines().take(2 + sizes).map(String::from).collect();
        let fit = fitted(&(short.join("\n") + "\n"));
        assert_near(between_nodes(&fit.settings, 1 << 20), gigabit.one_way(1 << 20), 0.02);
    }
    let cold =
        fitted(&osu("Latency", |bytes| USUAL.one_way(bytes) * if bytes == 1 { 20.0 } else { 1.0 }));
    assert_near(between_nodes(&cold.settings, 1 << 17), USUAL.one_way(1 << 17), 0.02);
    assert!(cold.remarks.iter().any(|it| it.contains("cold start")), "{:?}", cold.remarks);
}

#[test]
fn a_stream_at_another_distance_gives_the_overhead() {
    let mut measurements = read(&USUAL.osu_latency(), Setup::default()).unwrap();
    let far = Setup { distance: Some(Distance::Global), ..Setup::default() };
    measurements.read("far", &USUAL.osu_bw(), far).unwrap();
    let fit = fit(&measurements, &Preset::FatTree.settings(), &[]).unwrap();
    assert_near(value::<Time>(&fit, "node.overhead").0 as f64, USUAL.overhead * 1e6, 0.02);
}

#[test]
fn each_nic_gets_the_rate_that_it_was_measured_at() {
    let tables = |rate| {
        let machine = LogGp { rate, ..USUAL };
        machine.osu_latency() + &machine.osu_bw()
    };
    // The links' rate if it is known, the measured one, and that of one NIC.
    for (known, rate, each) in
        [(None, 24e3, 24e3), (Some("200Gb/s"), 24e3, 24e3), (Some("200Gb/s"), 48e3, 24e3)]
    {
        let base = Preset::FatTree.settings().with("node.nics", 4).unwrap();
        let fit =
            fit_on(&base.with("link.bandwidth", known.unwrap_or("auto")).unwrap(), &tables(rate));
        let link = value::<Bandwidth>(&fit, "link.node.bandwidth").bytes_per_second();
        assert_near(link * 4096.0 / 4128.0, each * 1e6, 0.02);
        assert_eq!(value::<String>(&fit, "node.stripe_above") == "64 KiB", rate > each);
    }
}

#[test]
fn a_ping_pong_over_two_of_four_nics_leaves_them_their_rate() {
    let machine = LogGp { rate: 24.5e3, ..USUAL };
    let gpus = Preset::LeonardoLike.settings();
    let hosts = gpus.clone().with("gpu.fabric", "none").unwrap().with("node.ranks", 1).unwrap();
    for base in [gpus, hosts] {
        let fit = fit_on(&base, &machine.osu_latency());
        let link = value::<Bandwidth>(&fit, "link.node.bandwidth").bytes_per_second();
        assert_near(link * 4096.0 / 4128.0, 12.25e9, 0.02);
        assert_near(between_nodes(&fit.settings, 1 << 26), machine.one_way(1 << 26), 0.02);
    }
}

#[test]
fn only_a_pair_on_the_hosts_that_is_slower_by_two_switches_is_further_apart() {
    let slower = |latency| LogGp { latency, ..USUAL }.osu_latency();
    let on_gpus = slower(5.0).replace("# Size", "# Send Buffer on DEVICE (D)\n# Size");
    let of_many = format!(
        "# Benchmarking PingPong\n# #processes = 64\n#bytes #repetitions t[usec]\n{}",
        rows(|bytes| format!("1000 {:.2}", 32.0 * USUAL.one_way(bytes)))
    );
    for (other, is_further) in
        [(slower(1.17), false), (on_gpus, false), (of_many, false), (slower(1.4), true)]
    {
        let fit = fitted(&(USUAL.osu_latency() + &other));
        assert_eq!(value::<String>(&fit, "link.local.latency") != "30 ns", is_further, "{other}");
        let link = value::<Bandwidth>(&fit, "link.node.bandwidth").bytes_per_second();
        assert_near(link * 4096.0 / 4128.0, USUAL.rate * 1e6, 0.02);
    }
}

#[test]
fn a_tag_may_change_its_width() {
    let plain = USUAL.osu_latency();
    let tagged = plain
        .lines()
        .zip(0..)
        .map(|(line, nth)| format!("[{:6.2}] {line}\n", f64::from(nth) * 0.7));
    let tables = |text: &str| read(text, Setup::default()).unwrap().tables;
    assert_eq!(tables(&tagged.collect::<String>()), tables(&plain));
}

#[test]
fn links_between_switches_are_not_left_slower_than_was_measured() {
    let quick = LogGp { rate: 48e3, ..USUAL };
    let measurements = read(&quick.osu_latency(), Setup::default()).unwrap();
    let given = Preset::FatTree.settings().with("link.node.bandwidth", "400Gb/s").unwrap();
    for (base, kept) in
        [(given, &["link.node.bandwidth"][..]), (Preset::HdrFatTree.settings(), &[])]
    {
        let settings = fit(&measurements, &base, kept).unwrap().settings;
        assert_near(between([0, 100], &settings, 1 << 26), quick.one_way(1 << 26), 0.02);
    }
}

#[test]
fn a_nic_that_is_quicker_than_the_links_on_its_way_stays_so() {
    let torus = Preset::Torus.settings().with("link.bandwidth", "50Gb/s").unwrap();
    let base = torus.with("link.node.bandwidth", "300Gb/s").unwrap();
    for rate in [5e3, 12e3] {
        let fit = fit_on(&base, &LogGp { rate, ..USUAL }.osu_latency());
        assert_fits(&fit, 0.05);
        let [node, local] = ["link.node.bandwidth", "link.local.bandwidth"]
            .map(|key| value::<Bandwidth>(&fit, key).bytes_per_second());
        assert_near(node / local, 6.0, 0.001);
    }
}

#[test]
fn a_ping_pong_within_a_node_may_beat_the_networks_overhead() {
    let shared = LogGp { latency: 0.1, overhead: 0.03, rate: 20_000.0, ..USUAL };
    let both = shared.osu_latency() + &USUAL.osu_latency() + &USUAL.osu_bw();
    assert_fits(&fitted(&both), 0.05);
    let streamed = fitted(&(both + &shared.osu_bw()));
    assert_near(value::<Time>(&streamed, "node.memory.overhead").0 as f64, 30e3, 0.05);
    assert_near(value::<Time>(&streamed, "node.overhead").0 as f64, 200e3, 0.02);
}

#[test]
fn a_slow_network_does_not_slow_down_a_node_that_was_not_measured() {
    let tcp = LogGp { latency: 20.0, overhead: 3.0, rate: 1000.0, ..USUAL };
    let tables = tcp.osu_latency() + &tcp.osu_bw();
    assert_eq!(within_a_node(&fitted(&tables), Benchmark::PingPong, 0), Time::from_ns(770));
    let shared = LogGp { latency: 0.1, overhead: 0.03, rate: 20_000.0, ..USUAL };
    let node = fitted(&(shared.osu_latency() + &shared.osu_bw()));
    assert_near(
        within_a_node(&fit_on(&node.settings, &tables), Benchmark::PingPong, 0).0 as f64,
        160e3,
        0.02,
    );
}

fn within_a_node(fit: &Fit, benchmark: Benchmark, bytes: u64) -> Time {
    let settings = fit.settings.clone().with("node.ranks", 2).unwrap();
    let pair = Experiment { distance: Distance::Node, benchmark, ranks: 2, node_ranks: 2 };
    let workload = pair.workload(Bytes(bytes)).unwrap();
    let simulation = Simulation::new(&settings, &[Job::new(&workload)]).unwrap();
    simulation.run(1, &mut ()).unwrap().completion_time
}

#[test]
fn runs_that_disagree_and_sizes_that_are_missed_are_remarked_on() {
    let has = |fit: Fit, part: &str| fit.remarks.iter().any(|remark| remark.contains(part));
    let slow = LogGp { rate: 5000.0, ..USUAL };
    assert!(has(fitted(&(USUAL.osu_latency() + &slow.osu_latency())), "disagree"));
    assert!(!has(fitted(&(USUAL.osu_latency() + &USUAL.osu_latency())), "disagree"));
    let dip = osu("Bandwidth", |bytes| {
        64.0 * bytes as f64 / USUAL.window(bytes) / if bytes == 1 << 17 { 2.0 } else { 1.0 }
    });
    assert!(has(fitted(&(USUAL.osu_latency() + &dip)), "at 1 of its 21 sizes, most at 128 KiB"));
}

#[test]
fn within_a_gpu_node_only_buffers_on_the_gpus_count_and_give_their_fabrics_rate() {
    let nvlink = LogGp { latency: 2.0, rate: 90_000.0, ..USUAL };
    let on_gpus = (nvlink.osu_latency() + &nvlink.osu_bw())
        .replace("# Size", "# Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)\n# Size");
    let within = Setup { distance: Some(Distance::Node), ..Setup::default() };
    let measured = read(&(USUAL.osu_latency() + &on_gpus), within).unwrap();
    for (fabric, links) in [("switched", 1.0), ("direct", 7.0)] {
        let base = Preset::DgxH100.settings().with("gpu.fabric", fabric).unwrap();
        let fit = fit(&measured, &base, &[]).unwrap();
        assert_near(
            value::<Bandwidth>(&fit, "gpu.bandwidth").bytes_per_second(),
            90e9 * links,
            0.01,
        );
        assert!(
            fit.comparisons.iter().all(|it| it.median_error().unwrap() < 0.05),
            "{:?}",
            fit.comparisons
        );
        assert!(
            fit.remarks.iter().any(|it| it.contains("buffers were on the host")),
            "{:?}",
            fit.remarks
        );
    }
}

#[test]
fn a_node_holds_as_many_ranks_as_in_the_collectives() {
    let mut measured = read(&USUAL.osu_latency(), Setup::default()).unwrap();
    let setup = Setup { ranks: Some(8), nodes: Some(2), distance: None };
    measured.read("sums", "# OSU MPI Allreduce Latency Test\n4 9.0\n8 9.1\n", setup).unwrap();
    for (kept, ranks) in [(&[][..], 4), (&["node.ranks"], 1)] {
        let fit = fit(&measured, &Preset::FatTree.settings(), kept).unwrap();
        assert_eq!(value::<u32>(&fit, "node.ranks"), ranks);
    }
}

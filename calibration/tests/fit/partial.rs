//! Measurements that leave part of a machine untold.

use super::*;

#[test]
fn a_latency_that_was_not_measured_stays_as_it_was() {
    let before = between_nodes(&Preset::FatTree.settings(), 8);
    let within_node = LogGp { latency: 0.1, overhead: 0.05, ..USUAL };
    for table in [USUAL.osu_bw(), within_node.osu_latency()] {
        assert_near(between_nodes(&fitted(&table).settings, 8), before, 0.01);
    }
}

#[test]
fn a_further_table_leaves_the_times_between_nodes_of_a_fitted_machine() {
    let copying = osu("Latency", |bytes| USUAL.one_way(bytes) + bytes.min(8192) as f64 / 4e3);
    let machine = fitted(&copying).settings;
    let within_node = LogGp { latency: 0.1, overhead: 0.05, eager_limit: 4096, ..USUAL };
    for table in [USUAL.osu_bw(), within_node.osu_latency()] {
        let again = fit_on(&machine, &table).settings;
        for bytes in [8, 4096, 8192, 32 << 10, 1 << 20] {
            assert_near(between_nodes(&again, bytes), between_nodes(&machine, bytes), 0.01);
        }
    }
}

#[test]
fn a_table_of_long_messages_leaves_the_latency() {
    let table = USUAL.osu_latency();
    let lines = table.lines().enumerate().filter(|(nth, _)| !(2..19).contains(nth));
    let fit = fitted(&lines.map(|(_, line)| format!("{line}\n")).collect::<String>());
    let before = between_nodes(&Preset::FatTree.settings(), 8);
    assert_near(between_nodes(&fit.settings, 8), before, 0.02);
    assert!(fit.remarks[0].contains("begins at 128 KiB"), "{:?}", fit.remarks);
    assert_fits(&fit, 0.02);
}

#[test]
fn sizes_beyond_a_short_table_keep_what_they_add_on_the_machine() {
    let machine = Preset::EdrFatTree.settings();
    for (sizes, slower) in [(1, 0.0), (11, 0.0), (11, 0.5)] {
        let table = osu("Latency", |bytes| between_nodes(&machine, bytes) + slower);
        let short: String = table.split_inclusive('\n').take(2 + sizes).collect();
        let fit = fit_on(&machine, &short);
        for bytes in [2048, 4096, 16 << 10] {
            let expected = between_nodes(&machine, bytes) + slower;
            assert_near(between_nodes(&fit.settings, bytes), expected, 0.01);
        }
        for key in ["mpi.eager_cost", "mpi.rendezvous_cost"] {
            assert_eq!(fit.settings.get(key), machine.get(key));
        }
    }
}

#[test]
fn a_usual_node_has_no_step_at_the_networks_eager_limit() {
    for (eager_limit, usual) in [(4096, 1280.0), (16 << 10, 2400.0)] {
        let fit = fitted(&LogGp { eager_limit, ..USUAL }.osu_latency());
        for bytes in [eager_limit, eager_limit + 1] {
            assert_near(within_a_node(&fit, Benchmark::PingPong, bytes).as_ns(), usual, 0.1);
            assert_near(within_a_node(&fit, Benchmark::Ring, bytes).as_ns(), 2.0 * usual, 0.1);
        }
    }
}

#[test]
fn the_first_ranks_of_a_job_that_fills_its_nodes_share_one() {
    let rows = rows(|bytes| format!("1000 {:.2} 1.0", USUAL.one_way(bytes)));
    let table = |waiting| {
        format!(
            "# Benchmarking PingPong\n# #processes = 2\n# ( {waiting} additional processes waiting in MPI_Barrier)\n\
             #bytes #repetitions t[usec] Mbytes/sec\n{rows}"
        )
    };
    for (waiting, nodes, distance) in [(46, 2, Distance::Node), (2, 4, Distance::Switch)] {
        let measured = read(&table(waiting), Setup { nodes: Some(nodes), ..Setup::default() });
        let fit = fit(&measured.unwrap(), &Preset::FatTree.settings(), &[]).unwrap();
        assert_eq!(fit.comparisons[0].experiment.distance, distance);
    }
}

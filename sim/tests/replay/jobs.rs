//! Jobs that share a machine, and where they are put.

use std::collections::BTreeSet;

use tracewind_sim::{JobId, PlacementPolicy};

use super::*;

#[test]
fn jobs_in_turn_take_as_long_as_each_on_a_new_machine() {
    let workloads = ["alltoall,ranks=8,bytes=100kB", "incast,ranks=9", "shift,ranks=2,bytes=0"]
        .map(|spec| generate(spec).unwrap());
    let jobs: Vec<_> = (0..9)
        .map(|nth| Job {
            start: ns(777 * nth),
            background: nth == 4,
            ..Job::new(&workloads[nth as usize % 3])
        })
        .collect();
    for words in
        ["routing=minimal", "topology.kind=fat-tree", "model=ideal", "node.ranks=4 routing=minimal"]
    {
        let settings = settings(&format!("{words} placement=random"));
        let simulation = Simulation::new(&settings, &jobs).unwrap();
        let in_turn = simulation.in_turn().run(1, &mut ()).unwrap();
        for (job, record) in (0..).map(JobId).zip(in_turn.jobs) {
            let alone = simulation.alone(job).run(1, &mut ()).unwrap().jobs[0];
            assert_eq!(record.completion_time, alone.completion_time, "{words}, job {job:?}");
        }
    }
}

#[test]
fn jobs_that_share_nothing_take_exactly_as_long_as_alone() {
    let workload = generate("alltoall,ranks=8,bytes=100kB").unwrap();
    for routing in ["minimal", "ugal", "olm"] {
        let jobs = [
            Job::new(&workload),
            Job { start: ns(777), ..Job::new(&workload) },
            Job { background: true, ..Job::new(&workload) },
        ];
        let simulation =
            Simulation::new(&settings(&format!("{DRAGONFLY_72} routing={routing}")), &jobs)
                .unwrap();
        let together = simulation.run(1, &mut ()).unwrap();
        for job in [JobId(0), JobId(1)] {
            assert_eq!(
                together.jobs[job.index()],
                simulation.alone(job).run(1, &mut ()).unwrap().jobs[0]
            );
        }
    }
}

#[test]
fn a_background_job_repeats_until_the_others_end() {
    let (long, short) = (
        generate("shift,ranks=2,bytes=0,compute=1000us").unwrap(),
        generate("shift,ranks=2,bytes=0,compute=99us").unwrap(),
    );
    let outcome = run_jobs("", &[Job::new(&long), Job { background: true, ..Job::new(&short) }]);
    assert_eq!(outcome.jobs[1].passes, 10);
    assert_eq!(outcome.jobs[1].completion_time, Some(ns(99_000 + 800 + 290) + BYTE * 32));
}

#[test]
fn placements_keep_routers_or_groups_together_or_apart() {
    let workload = generate("shift,ranks=16,bytes=0").unwrap();
    let spread = |policy: PlacementPolicy| {
        let outcome = run_jobs(
            &format!("{DRAGONFLY_72} placement={policy}"),
            &[Job::new(&workload), Job::new(&workload)],
        );
        let distinct = |ranks: usize, per: u32| {
            outcome.ranks[..ranks]
                .iter()
                .map(|rank| rank.node.0 / per)
                .collect::<BTreeSet<_>>()
                .len()
        };
        assert_eq!(distinct(32, 1), 32, "{policy}");
        (distinct(16, 2), distinct(16, 8))
    };
    assert_eq!(spread(PlacementPolicy::Linear), (8, 2));
    assert_eq!(spread(PlacementPolicy::RandomGroups), (8, 2));
    assert_eq!(spread(PlacementPolicy::RoundRobin), (9, 9));
    assert!(matches!(spread(PlacementPolicy::RandomRouters), (8, 3..)));
    assert!(matches!(spread(PlacementPolicy::Random), (9.., 3..)));
}

#[test]
fn threads_change_nothing_in_a_large_run() {
    let (stencil, incast) = (
        generate("stencil,dims=10x10x10,bytes=1MB").unwrap(),
        generate("incast,ranks=40,bytes=20kB").unwrap(),
    );
    let jobs = [Job::new(&stencil), Job { background: true, ..Job::new(&incast) }];
    let simulation =
        Simulation::new(&settings("placement=random congestion=ecn routing=piggyback"), &jobs)
            .unwrap();
    assert!(simulation.run(1, &mut ()).unwrap() == simulation.run(2, &mut ()).unwrap());
}

//! Gloo's calls, which run on worker threads.

use super::*;

fn gloo(worker: u32, start: u32) -> String {
    let shapes = r#""Input Dims": [[100]], "Input type": ["float"]"#;
    let entry = event("cpu_op", "c10d::allreduce_", 1, [start - 5, 5], "");
    [entry, event("user_annotation", "gloo:all_reduce", worker, [start, 900], shapes)].join(",")
}

#[test]
fn the_host_waits_for_gloo_within_an_operator_too() {
    for (name, span) in
        [("AllReduceFunction", [0, 912]), ("_c10d_functional::wait_tensor", [11, 901])]
    {
        let first = event("cpu_op", "aten::zeros", 1, [0, 1], "");
        let workload = on_both_ranks(&[first, gloo(50, 10), event("cpu_op", name, 1, span, "")]);
        assert_eq!(length(&workload, 100.0), 10.0 + 100.0 + 2.0, "{name}");
    }
}

#[test]
fn gloos_workers_are_not_shared_out_among_groups_that_they_cannot_have() {
    let with_pair = |backend: &str| {
        let files = [0, 1].map(|rank| {
            let (name, json) = file(rank, &[gloo(50, 10), gloo(52, 1000)]);
            let own = format!(
                r#"[0, 1]}}, {{"pg_name": "1", "ranks": [{rank}], "backend_config": "{backend}"}}"#
            );
            (name, String::from_utf8(json).unwrap().replace("[0, 1]}", &own).into_bytes())
        });
        open(folder(&files).path())
    };
    assert!(
        with_pair("cpu:gloo").unwrap_err().to_string().contains("do not tell this rank's 2 groups")
    );
    assert_eq!(with_pair("cuda:nccl").unwrap().collectives().len(), 2);
}

#[test]
fn a_send_of_gloos_in_a_subgroup_is_refused_with_its_cause() {
    // Ranks 1 and 2 are members 0 and 1 of their group.
    let files =
        [None, Some(("send", 1)), Some(("recv", 0))].into_iter().zip(0..).map(|(call, rank)| {
            let mut events = vec![event("cpu_op", "aten::zeros", 1, [0, 1], "")];
            if let Some((name, peer)) = call {
                let scalars = format!(r#""Concrete Inputs": ["", "", "{peer}", "0"]"#);
                let shapes = r#""Input Dims": [[100]], "Input type": ["float"]"#;
                events.push(event("cpu_op", &format!("c10d::{name}"), 1, [5, 9], &scalars));
                events.push(event("user_annotation", &format!("gloo:{name}"), 1, [6, 7], shapes));
            }
            let (name, json) = file(rank, &events);
            let groups =
                if rank == 0 { "[]}" } else { r#"[]}, {"pg_name": "1", "ranks": [1, 2]}"# };
            let json = String::from_utf8(json).unwrap().replace("[0, 1]}", groups);
            (name, json.replace(r#"size": 2"#, r#"size": 3"#).into_bytes())
        });
    let error = open(folder(&files.collect::<Files>()).path()).unwrap_err().to_string();
    assert!(error.contains("name no group"), "{error}");
}

/// What `fixtures/kineto/job.py` does.
fn assert_is_the_gloo_job(workload: &Workload) {
    use CollectiveKind::*;
    let pairs = (0..16).map(|pair| Bytes(40 * (pair / 4 + pair % 4 + 1))).collect();
    let (all, same) = (vec![0, 1, 2, 3], |bytes| Sizes::Uniform(Bytes(bytes)));
    let expected = [
        (Allreduce, all.clone(), 0, same(4000)),
        (Broadcast, all.clone(), 1, same(4000)),
        (Reduce, all.clone(), 2, same(12_000)),
        (Allgather, all.clone(), 0, same(2000)),
        (Alltoall, all.clone(), 0, Sizes::PerPair(pairs)),
        (Allreduce, vec![0, 2], 0, same(6400)),
        (Allreduce, vec![0, 2], 0, same(6400)),
        (Barrier, all, 0, same(0)),
        (Allreduce, vec![1, 3], 0, same(6400)),
        (Allreduce, vec![1, 3], 0, same(6400)),
    ];
    let members = |comm| workload.members(comm).iter().map(|rank| rank.0).collect::<Vec<_>>();
    let calls = workload
        .collectives()
        .iter()
        .map(|it| (it.kind, members(it.comm), it.root, it.sizes.clone()));
    assert_eq!(calls.collect::<Vec<_>>(), expected);
    let traffic: Vec<_> =
        workload.traffic().iter().map(|it| (it.from.0, it.to.0, it.bytes)).collect();
    assert_eq!(traffic, [(0, 1, 3600), (2, 3, 3600)]);
    assert!(workload.assumed().keys().all(|note| !note.contains("nothing waits")));
}

#[test]
fn a_gloo_job_has_its_true_sizes() {
    assert_is_the_gloo_job(&open(&fixture("kineto/gloo.tar.zst")).unwrap());
}

#[test]
#[ignore = "needs PyTorch, whose Python TORCH_PYTHON names"]
fn a_gloo_job_that_is_recorded_now_has_its_true_sizes() {
    let out = tempfile::tempdir().unwrap();
    let mut python = std::process::Command::new(std::env::var_os("TORCH_PYTHON").unwrap());
    assert!(
        python
            .env("GLOO_SOCKET_IFNAME", "lo")
            .arg(fixture("kineto/job.py"))
            .arg(out.path())
            .status()
            .unwrap()
            .success()
    );
    assert_is_the_gloo_job(&open(out.path()).unwrap());
}

#[test]
fn gloos_calls_among_nccls_are_counted() {
    let nccl = [parameters("allreduce", [0, 5], ""), kernel("ncclKernel", 20, 2, [2, 10])];
    assert!(!assumes(&on_both_ranks(&nccl), "Gloo"));
    let mixed = [&nccl[..], &[gloo(2, 100)]].concat();
    assert!(assumes(&on_both_ranks(&mixed), "runs as NCCL would"));
}

#[test]
fn thousands_of_calls_may_wait_for_a_worker() {
    let shapes = |nth: u32| format!(r#""Input Dims": [[{}]], "Input type": ["float"]"#, nth + 1);
    let entry = |nth| event("cpu_op", "c10d::allreduce_", 1, [2 * nth, 1], &shapes(nth));
    // The two workers of one rank start each pair of calls in the other order.
    let files = [0, 1].map(|rank| {
        let call = |nth: u32| {
            let span = [10_000 + 2 * (nth ^ rank), 1];
            event("user_annotation", "gloo:all_reduce", 50 + nth % 2, span, &shapes(nth))
        };
        file(rank, &Vec::from_iter((0..3000).map(entry).chain((0..3000).map(call))))
    });
    let workload = open(folder(&files).path()).unwrap();
    let sizes = workload.collectives().iter().map(|call| call.sizes.clone());
    assert!(sizes.eq((1..=3000).map(|elements| Sizes::Uniform(Bytes(4 * elements)))));
}

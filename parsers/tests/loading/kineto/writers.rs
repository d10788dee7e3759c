//! What other GPUs, libraries and releases write.

use super::*;

/// The [`job`], with some of its text replaced.
fn job_with(old: &str, new: &str) -> Result<Workload, String> {
    let files = job().into_iter().map(|(name, json)| {
        let json = String::from_utf8(json).unwrap();
        assert!(json.contains(old));
        (name, json.replace(old, new).into_bytes())
    });
    open(folder(&Vec::from_iter(files)).path()).map_err(|error| error.to_string())
}

#[test]
fn the_collective_holds_up_the_update_however_its_kernel_and_its_group_are_written() {
    let of_kernel = r#""dur": 40, "args": {"correlation": "#;
    for (old, new) in [
        ("ncclDevKernel_ReduceScatter", "rccl_main_kernel(ncclDevComm*)"),
        (&format!("{of_kernel}25"), &format!("{of_kernel}0")),
        ("[0, 1]", r#""[0, 1]""#),
        ("[0, 1]}", r#"[0, 1]}, {"pg_name": "1", "ranks": "[0, ..., 99]"}"#),
        (r#""world_size""#, r#""backend": "cpu:gloo,cuda:nccl", "world_size""#),
    ] {
        let workload = job_with(old, new).unwrap();
        let lengths = [40.0, 2000.0].map(|collective| length(&workload, collective));
        assert_eq!(lengths, [632.0, 100.0 + 2000.0 + 30.0 + 2.0], "{new}");
        assert!(
            workload.ignored().is_empty() && !assumes(&workload, "not in the profile"),
            "{new}"
        );
    }
}

#[test]
fn calls_whose_messages_are_not_described_are_refused() {
    let error = job_with("nccl:_reduce_scatter_base", "gloo:sparse_all_reduce").unwrap_err();
    assert!(error.contains("no size for `gloo:sparse_all_reduce`"), "{error}");
    let files = [0, 1].map(|rank| {
        let (name, json) = file(rank, &[event("cpu_op", "c10d::allreduce_", 1, [0, 5], "")]);
        let json = String::from_utf8(json).unwrap();
        (name, json.replace(r#""world_size""#, r#""backend": "mpi", "world_size""#).into_bytes())
    });
    let error = open(folder(&files).path()).unwrap_err().to_string();
    assert!(error.contains("record 1: the job communicates by `mpi`"), "{error}");
}

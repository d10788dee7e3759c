//! Real and generated training jobs.

use crate::support::{Scratch, assert_close, assert_mentions, number, repository};

fn sample(name: &str) -> String {
    repository().join("../shared/samples/public/ai").join(name).display().to_string()
}

#[test]
#[ignore = "needs the reference samples"]
fn the_dlrm_step_takes_its_recorded_time() {
    // From the first rank's first operator to the last rank's last, on V100s with six links of 20 GB/s.
    for name in ["kineto-dlrm-8", "chakra-dlrm-8"] {
        let line = format!(
            "run {} --machine dgx-h100 --set gpu.bandwidth=120GB/s",
            sample(&format!("{name}/dlrm.tar.zst"))
        );
        assert_close(&Scratch::new().json(&line)["completion_time_ns"], 20.65e6, 2.065e6);
    }
}

#[test]
#[ignore = "needs the reference samples"]
fn spraying_and_adaptive_routing_beat_ecmp_on_a_scattered_job() {
    let rows = Scratch::new().rows(&format!(
        "compare {} --machine dgx-superpod-like --placement random --routing ecmp,spray,adaptive --model fast",
        sample("chakra-stage-fsdp-128/w.tar.zst")
    ));
    let time = |routing| {
        number(&rows.iter().find(|row| row["routing"] == routing).unwrap()["completion_time_ns"])
    };
    assert!(time("ecmp") > 1.1 * time("spray").max(time("adaptive")));
}

#[test]
#[ignore = "needs the reference samples"]
fn one_rank_is_refused_until_it_is_to_stand_for_all() {
    let scratch = Scratch::new();
    for name in [
        "chakra-2024-rank0",
        "chakra-resnet-rank0",
        "kineto-128-two-ranks",
        "kineto-ddp-rank0",
        "kineto-gloo-rank34",
    ] {
        scratch.refuses(&format!("inspect {}", sample(name)), 2, &["@ranks=N"]);
        let ended = scratch.run(&format!("run {}@ranks=4 --machine dgx-h100", sample(name)));
        assert_mentions(&ended.err, &["stands for every rank (4)"]);
        assert_mentions(&ended.out, &["allreduce by"]);
        assert_eq!(
            ended.err.contains("nothing waits for the collectives"),
            name.starts_with("chakra"),
            "{name}"
        );
    }
}

//! The traces of PyTorch's profiler, Kineto: for each rank, JSON with the host's calls and the GPU's work.

mod arguments;
mod calls;
mod events;
mod gloo;
mod lower;
mod steps;
mod threads;

use rayon::prelude::*;
use tracewind_workload::{Builder, Library, Time, Workload};

use crate::LoadOptions;
use crate::error::LoadError;
use crate::input::File;
use crate::training::{Work, assemble};
use lower::Lowered;

/// A time on a rank's clock.
type Nanoseconds = i64;

/// Work that starts within this time of becoming ready, and a call that ends within it, have waited for nothing.
const PROMPT: Nanoseconds = 10_000;

fn duration(nanoseconds: Nanoseconds) -> Time {
    Time((nanoseconds.max(0) as u64).saturating_mul(1000))
}

pub(crate) fn recognises(head: &[String]) -> bool {
    let keys =
        ["\"traceEvents\"", "\"schemaVersion\"", "\"deviceProperties\"", "\"distributedInfo\""];
    head.first().is_some_and(|line| line.trim_start().starts_with('{'))
        && head.iter().any(|line| keys.iter().any(|key| line.contains(key)))
}

/// One rank's file brings those with it whose names differ only in their digits.
pub(crate) fn read(
    files: &[File],
    mut job: Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let read = |file: &File| {
        let lowered =
            events::read(file).and_then(|profile| lower::lower(file, &profile, options.lenient));
        lowered.map_err(|error| error.within(file))
    };
    let mut ranks = vec![read(&files[0])?];
    let mut others = files[1..].to_vec();
    if others.is_empty() && ranks[0].graph.world > Some(1) {
        let letters = |file: &File| file.name().replace(|it: char| it.is_ascii_digit(), "");
        others = files[0].siblings();
        others.retain(|file| file.name() != files[0].name() && letters(file) == letters(&files[0]));
    }
    for lowered in others.par_iter().map(read).collect::<Vec<_>>() {
        ranks.push(lowered?);
    }
    if let Some(rank) = ranks.iter().find(|rank| !rank.states_rank && ranks.len() > 1) {
        let cause = "it has no `distributedInfo` to tell its rank; start the profiler after init_process_group";
        return Err(LoadError::at(&rank.graph.file, cause));
    }
    if ranks.iter().any(|rank| rank.has_nccl) {
        job.library(Library::Nccl);
    }
    if options.ranks.is_none_or(|wanted| wanted as usize == ranks.len()) {
        stagger(&mut ranks, &mut job);
    }
    assemble(ranks.into_iter().map(|rank| rank.graph).collect(), options.ranks, job)
}

/// Starts each rank as much later than the first as it was recorded to.
fn stagger(ranks: &mut [Lowered], job: &mut Builder) {
    // The members of a collective end together, so its ends show by how much two clocks differ at least.
    let skew = |rank: &Lowered| {
        let differences =
            || rank.common_ends.iter().zip(&ranks[0].common_ends).map(|(own, first)| own - first);
        0.clamp(differences().min().unwrap_or(0), differences().max().unwrap_or(0))
    };
    let starts: Vec<_> = ranks.iter().map(|rank| rank.span.start - skew(rank)).collect();
    let first = starts.iter().copied().min().unwrap_or(0);
    let longest = ranks.iter().map(|rank| rank.span.end - rank.span.start).max().unwrap_or(0);
    for (rank, start) in ranks.iter_mut().zip(starts) {
        if start - first > longest {
            job.assume(
                "a rank that began after the first had ended, by its clock, starts with the first",
                1,
            );
        } else {
            job.assume("a rank starts as late as it was recorded to, which the critical path counts as computation", (start > first).into());
            rank.graph.nodes[0].work = Work::Until(duration(start - first));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::calls::Operation;
    use super::events::{Kind, read};
    use crate::input::File;
    use crate::training::{Group, RankGraph, Work};
    use crate::truth::{Counts, check};

    #[test]
    #[ignore = "needs the reference samples"]
    fn the_samples_have_the_counts_of_a_json_parser() {
        let is_of = |file: &File, trace: &str| {
            file.name().ends_with(".json") && (trace == "all" || file.name().starts_with(trace))
        };
        check("kineto", is_of, |file, counts: &mut Counts| {
            let profile = read(file).unwrap();
            counts.add("records", profile.records.into());
            counts.raise("world_size", profile.world.unwrap_or(0).into());
            for event in &profile.events {
                let length = (event.span.end - event.span.start) as u64;
                match &event.kind {
                    Kind::Operator | Kind::TensorWait | Kind::Entry(_) | Kind::Parameters(_) => {
                        counts.add("cpu_compute", 1)
                    }
                    Kind::Gpu { is_nccl: true, .. } => {
                        counts.timed("nccl_kernels", "nccl_kernel_us", length)
                    }
                    Kind::Gpu { .. } => counts.timed("gpu_compute", "gpu_compute_us", length),
                    _ => {}
                }
            }
            let mut graph = RankGraph { world: profile.world, ..RankGraph::new(file, 0) };
            graph.add_group(Group::world()).unwrap();
            let (calls, _) = super::calls::find(&profile.events, false, &mut graph).unwrap();
            for call in calls {
                let bytes = match call.operation {
                    Operation::Collective(_) => match call.work(0, &mut graph).unwrap() {
                        Work::Collective { input, .. } => input.0,
                        _ => unreachable!(),
                    },
                    _ => call.annotation.unwrap().input_bytes().unwrap().unwrap(),
                };
                counts.call(&call.operation.to_string(), bytes);
            }
        });
    }
}

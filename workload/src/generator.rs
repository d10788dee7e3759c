//! Synthetic workloads, at any number of ranks.

mod mpi;
mod pgas;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::builder::Builder;
use crate::collective::CollectiveKind;
use crate::dag::Workload;
use crate::ids::Rank;
use crate::memory::OutOfMemory;
use crate::names::UnknownName;
use crate::pattern::Rule;
use crate::spec::{self, GeneratorError, Parameters};
use crate::units::{Bytes, Time};

/// The most operations that a generator makes, 6 GiB of them.
const MAX_OPERATIONS: u64 = 1 << 28;

/// At the peak, with what the builder keeps to match messages.
const BYTES_PER_OPERATION: u64 = 32;
/// What more it takes while it is under way, when the workload is checked or replayed.
const BYTES_PER_REQUEST: u64 = 125;
/// For a collective, which a step may have.
const BYTES_PER_STEP: u64 = 220;
const BYTES_PER_RANK: u64 = 1024;

type Make = fn(&Parameters) -> Result<Builder, GeneratorError>;

/// Beside one for each pattern: name, description, parameters with their defaults, and the function.
const GENERATORS: &[(&str, &str, &str, Make)] = &[
    (
        "alltoall",
        "An MPI all-to-all, with `bytes` for each pair.",
        "ranks=256,bytes=4KiB,iterations=1",
        |parameters| mpi::collective(CollectiveKind::Alltoall, parameters),
    ),
    (
        "allreduce",
        "An MPI allreduce of `bytes`.",
        "ranks=256,bytes=1MiB,iterations=1",
        |parameters| mpi::collective(CollectiveKind::Allreduce, parameters),
    ),
    (
        "stencil",
        "A periodic 27-point halo exchange of `bytes` per rank in all, split as for a cube of `side` cells; then a barrier.",
        "dims=8x8x8,bytes=100kB,side=16,barrier=true,iterations=1",
        mpi::stencil,
    ),
    (
        "upc-alltoall",
        "Non-blocking puts of `bytes` to every other rank, a wait, a barrier.",
        "ranks=256,bytes=4KiB,iterations=1",
        pgas::alltoall,
    ),
    (
        "upc-ft",
        "In the manner of NAS FT: an FFT's flops, a transpose of the complex `grid` by puts, a checksum.",
        "ranks=256,grid=256x256x128,iterations=6",
        pgas::ft,
    ),
    (
        "upc-is",
        "In the manner of NAS IS: bucket counts are reduced, then each rank gets its uneven share of `keys`.",
        "ranks=256,keys=8388608,seed=1,iterations=10",
        pgas::is,
    ),
    (
        "upc-halo",
        "Puts of `bytes` to six neighbours on a periodic grid, a wait, a barrier.",
        "ranks=256,bytes=32KiB,iterations=10",
        pgas::halo,
    ),
    (
        "random-access",
        "In the manner of RandomAccess: `updates` 8-byte atomics on random ranks, `window` at a time.",
        "ranks=256,updates=1024,window=256,seed=1,iterations=1",
        pgas::random_access,
    ),
];

fn pattern_parameters(rule: Rule) -> String {
    let geometry = match rule {
        Rule::Adversarial => "group=32",
        _ if rule.needs_grid() => "dims=4x4x4",
        _ => "",
    };
    let parts = [
        "ranks=256,bytes=1MiB,messages=1",
        rule.parameters(),
        geometry,
        "gap=0,seed=1,iterations=1",
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(",")
}

/// Every generator's name, description, and parameters with their defaults.
pub fn generators() -> impl Iterator<Item = (&'static str, &'static str, String)> {
    let patterns =
        Rule::ALL.iter().map(|&rule| (rule.name(), rule.description(), pattern_parameters(rule)));
    let others = GENERATORS
        .iter()
        .map(|&(name, description, parameters, _)| (name, description, parameters.to_owned()));
    patterns
        .chain(others)
        .map(|(name, description, parameters)| (name, description, parameters + ",compute=0"))
}

/// Makes the workload that a spec such as `stencil,dims=16x16x16,bytes=100kB` describes.
pub fn generate(spec: &str) -> Result<Workload, GeneratorError> {
    generate_within(spec, Bytes(u64::MAX))
}

/// The same, but a workload whose making would need more than `memory` is refused at once.
pub fn generate_within(spec: &str, memory: Bytes) -> Result<Workload, GeneratorError> {
    let rule = spec::name(spec).parse::<Rule>().ok();
    let name = rule.map_or(spec::name(spec), |rule| rule.name()).replace("all-to-all", "alltoall");
    let Some((_, _, defaults)) = generators().find(|generator| generator.0 == name) else {
        return Err(UnknownName::new(
            "generator",
            &name,
            generators().map(|generator| generator.0),
        )
        .into());
    };
    let mut parameters = Parameters::new(spec, &defaults)?;
    parameters.memory = memory;
    let job = match (rule, GENERATORS.iter().find(|generator| generator.0 == name)) {
        (_, Some((.., make))) => make(&parameters)?,
        (rule, None) => mpi::pattern(rule.unwrap_or(Rule::Uniform), &parameters)?,
    };
    Ok(job.finish()?)
}

/// A workload that repeats one step, each time after `compute`.
struct Job {
    builder: Builder,
    iterations: u32,
    compute: Time,
    /// Per rank, the most operations that it has in all steps together.
    operations: Vec<u64>,
}

impl Job {
    /// `operations` is the most that the average rank has in one step.
    fn new(parameters: &Parameters, ranks: u32, operations: u64) -> Result<Self, GeneratorError> {
        let iterations = parameters.within("iterations", 1..=u32::MAX)?;
        let compute = parameters.get("compute")?;
        let per_rank = operations.saturating_mul(iterations.into());
        let pauses = if compute > Time::ZERO { iterations.into() } else { 0 };
        let total = per_rank.saturating_add(pauses).saturating_mul(ranks.into());
        if total > MAX_OPERATIONS {
            return Err(GeneratorError::TooLarge { operations: total, limit: MAX_OPERATIONS });
        }
        let requests = parameters.get("window").map_or(operations, |window| operations.min(window));
        let needed = total * BYTES_PER_OPERATION
            + u64::from(iterations) * BYTES_PER_STEP
            + u64::from(ranks) * (BYTES_PER_RANK + requests * BYTES_PER_REQUEST);
        OutOfMemory::check(Bytes(needed), parameters.memory)?;
        let operations = vec![per_rank; ranks as usize];
        Ok(Self { builder: Builder::new(ranks), iterations, compute, operations })
    }

    /// Adds every iteration, with `step` adding the communication of all ranks.
    fn repeat(self, mut step: impl FnMut(&mut Builder)) -> Builder {
        let Self { mut builder, iterations, compute, operations } = self;
        let pauses = if compute > Time::ZERO { iterations.into() } else { 0 };
        for (rank, operations) in (0..).map(Rank).zip(operations) {
            builder.rank(rank).reserve((operations + pauses) as usize);
        }
        for _ in 0..iterations {
            (0..builder.ranks()).for_each(|rank| builder.rank(Rank(rank)).compute(compute));
            step(&mut builder);
        }
        builder
    }
}

fn ranks(parameters: &Parameters) -> Result<u32, GeneratorError> {
    parameters.within("ranks", 1..=Rank::LIMIT)
}

fn random(parameters: &Parameters) -> Result<Pcg64Mcg, GeneratorError> {
    parameters.get("seed").map(Pcg64Mcg::seed_from_u64)
}

/// The rank that is `step` away on a periodic grid, whose first dimension counts fastest.
fn neighbour(rank: u32, widths: [u32; 3], step: [i32; 3]) -> Rank {
    let (mut neighbour, mut stride) = (0, 1);
    for (width, step) in widths.into_iter().zip(step) {
        neighbour += (rank / stride % width + width).wrapping_add_signed(step) % width * stride;
        stride *= width;
    }
    Rank(neighbour)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(spec: &str) -> [u64; 6] {
        let workload = generate(spec).unwrap();
        workload.check().unwrap();
        let all = workload.summary();
        [all.p2p_messages, all.p2p_bytes, all.puts, all.put_bytes, all.gets, all.get_bytes]
    }

    #[test]
    fn generators_move_the_bytes_that_they_promise() {
        assert_eq!(totals("uniform,ranks=7,bytes=10,messages=3,iterations=2")[..2], [42, 420]);
        assert_eq!(totals("incast,ranks=9,bytes=1kB")[..2], [8, 8000]);
        assert_eq!(totals("stencil,dims=3x4x5,bytes=100kB")[..2], [60 * 26, 60 * 100_000]);
        assert_eq!(totals("stencil,dims=4x4,bytes=1kB")[..2], [16 * 8, 16 * 1000]);
        assert_eq!(totals("upc-alltoall,ranks=5,bytes=8")[2..4], [20, 160]);
        assert_eq!(totals("upc-halo,ranks=60,bytes=8,iterations=1")[2..4], [360, 2880]);
        // Every element and every key moves once, a rank's own share included.
        assert_eq!(totals("upc-ft,ranks=7,grid=8x8x4,iterations=1")[2..4], [49, 256 * 16]);
        assert_eq!(totals("upc-is,ranks=7,keys=10000,iterations=1")[4..], [49, 10_000 * 4]);
    }

    #[test]
    fn every_generator_completes_at_odd_sizes() {
        for (name, _, parameters) in generators() {
            let size = match name {
                "stencil" => "dims=1x2x3",
                "adversarial" => "ranks=15,group=5",
                _ if parameters.contains("dims") => "ranks=18,dims=3x3",
                _ => "ranks=13",
            };
            generate(&format!("{name},{size}")).unwrap().check().unwrap();
        }
    }

    #[test]
    fn grid_patterns_follow_their_definitions() {
        // Rank 1 + 2 * (x + 4 * y + 16 * z) is the second on router (x, y, z).
        let partner = |spec: &str, from: u32| {
            let traffic = generate(&format!("{spec},ranks=128,dims=4x4x4")).unwrap().traffic();
            traffic.into_iter().find(|pair| pair.from == Rank(from)).unwrap().to.0
        };
        let rank = |x: u32, y: u32, z: u32| 1 + 2 * (x + 4 * y + 16 * z);
        assert_eq!(partner("dcr", rank(0, 1, 2)), rank(1, 2, 3));
        assert_eq!(partner("s2", rank(0, 1, 2)), rank(0, 3, 2));
        assert_eq!(partner("s2", rank(0, 1, 2) - 1), rank(2, 1, 2) - 1);
        let urb = partner("urb,dim=1", rank(0, 1, 2));
        assert_eq!((urb % 2, urb / 8 % 4), (0, 2));
    }

    #[test]
    fn mistakes_are_refused_with_their_cause() {
        for (spec, cause) in [
            ("stencel", "`stencil`"),
            ("shift,bytez=1", "`bytes`"),
            ("shift,ranks=0", "from 1 to"),
            ("stencil,dims=4x0", "sizes such as"),
            ("upc-alltoall,ranks=1000000", "limit"),
            ("incast,ranks=4,target=4", "from 0 to 3"),
        ] {
            let error = generate(spec).unwrap_err().to_string();
            assert!(error.contains(cause), "{spec}: {error}");
        }
    }
}

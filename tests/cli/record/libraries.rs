//! Each family and release of MPI, and the languages on top.

use std::env;
use std::path::PathBuf;

use super::*;

/// An installed MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mpi {
    OpenMpi4,
    Mpich4,
    OpenMpi5,
    Mpich5,
}

impl Mpi {
    pub(super) const ALL: [Self; 4] = [Self::OpenMpi4, Self::Mpich4, Self::OpenMpi5, Self::Mpich5];

    /// The fives lie in `target/mpi-5`, where `.ci/run` puts them, or in the folder that `MPI_5` names.
    fn prefix(self) -> Option<PathBuf> {
        let folder = env::var_os("MPI_5").map_or(repository().join("target/mpi-5"), PathBuf::from);
        match self {
            Self::OpenMpi5 => Some(folder.join("openmpi")),
            Self::Mpich5 => Some(folder.join("mpich")),
            _ => None,
        }
    }

    /// A command such as `mpicc`.
    pub(super) fn tool(self, name: &str) -> String {
        match self.prefix() {
            Some(prefix) => format!("{}/bin/{name}", prefix.display()),
            None if name.starts_with("osh") => name.into(),
            None if self == Self::Mpich4 => format!("{name}.mpich"),
            None => format!("{name}.openmpi"),
        }
    }

    /// Builds a C program as `my app`.
    pub(super) fn compile(self, source: &str) -> Bench {
        let (bench, path) =
            (Bench::new(), self.prefix().map(|it| format!("-Wl,-rpath,{}/lib", it.display())));
        let flags: Vec<_> =
            ["-pthread", "-o", "my app"].into_iter().chain(path.as_deref()).collect();
        bench.compile_with(&self.tool("mpicc"), source, &flags);
        bench
    }

    /// The arguments of `record` that run `my app`.
    pub(super) fn job(self, ranks: u32, argument: &str) -> String {
        format!("-- '{}' -np {ranks} './my app' {argument}", self.tool("mpirun"))
    }
}

#[test]
#[ignore = "needs Open MPI 4 and 5, and MPICH 4 and 5"]
fn every_family_of_mpi_call_is_recorded() {
    for mpi in Mpi::ALL {
        let bench = mpi.compile("calls.c");
        let (workload, ended) = bench.record(&mpi.job(4, ""));
        assert_is_calls_c(&workload, true);
        assert!(ended.out.starts_with("done\n"), "{mpi:?}: {}", ended.out);
        assert_mentions(&ended.err, &["not modelled: MPI_File_open (4)"]);
        assert_eq!(bench.files().len(), 2, "{:?}", bench.files());
    }
}

#[test]
#[ignore = "needs Open MPI 5, and MPICH 4 and 5"]
fn the_calls_of_mpi_4_are_recorded_whatever_the_version_says() {
    for mpi in [Mpi::Mpich4, Mpi::OpenMpi5, Mpi::Mpich5] {
        let bench = mpi.compile("waiting.c");
        let record = |name| bench.record(&mpi.job(2, name)).0;
        let newer = record("newer_calls");
        assert_eq!(
            [0, 1].map(|rank| received(&newer, rank)),
            [1, 0].map(|from| [(from, 1 << 20); 10])
        );
        assert_eq!(collectives(&newer), ["allreduce 01 0 [32]"], "{mpi:?}");
        for name in ["handle_reused", "session_only"] {
            assert_eq!(collectives(&record(name)), ["allreduce 01 0 [4000]"], "{mpi:?}, {name}");
        }
        if mpi != Mpi::OpenMpi5 {
            assert_eq!(record("large_count_file").ignored()["MPI_File_write_at_all"], 2);
        }
    }
}

#[test]
#[ignore = "needs Open MPI 4 and 5, and MPICH 4 and 5"]
fn the_wrong_compiler_is_named_as_the_cause() {
    for mpi in Mpi::ALL {
        let bench = mpi.compile("endings.c");
        for other in Mpi::ALL.into_iter().filter(|&other| other != mpi) {
            let ended = bench.run(&format!(
                "record -o trace --cc '{}' {}",
                other.tool("mpicc"),
                mpi.job(1, "plain")
            ));
            assert_mentions(
                &format!("{mpi:?} by {other:?}: {}", ended.err),
                &["another MPI", "--cc", "was not written"],
            );
            // The loader itself stops a program whose MPI needs another UCX than the recorder's.
            // MPICH's launcher can die of SIGPIPE, and lose what a rank printed, if that ends at once.
            let signs = ["built for another", "symbol lookup", "SIGPIPE"];
            let is_stopped = signs.iter().any(|sign| ended.err.contains(sign));
            assert!(is_stopped, "{mpi:?} by {other:?}: {}", ended.err);
        }
    }
}

#[test]
#[ignore = "needs Open MPI, MPICH and Debian's mpi4py"]
fn python_is_recorded() {
    let (bench, script) = (Bench::new(), program("objects.py"));
    let job = format!("-- mpirun.openmpi -np 2 /usr/bin/python3 '{script}'");
    let (workload, _) = bench.record(&job);
    let [(0, pickled), (0, 2000)] = received(&workload, 1)[..] else {
        panic!("{:?}", received(&workload, 1))
    };
    assert!((100_000..100_100).contains(&pickled));
    assert_eq!(collectives(&workload), ["allreduce 01 0 [3000]"]);
    assert_eq!(workload.ignored()["MPI_File_write_at_all"], 2);
    // An interpreter loads its MPI after the recorder's.
    assert_mentions(
        &bench.run(&format!("record -o other --cc mpicc.mpich {job}")).err,
        &["another MPI"],
    );
}

#[test]
#[ignore = "needs Open MPI and OpenCoarrays"]
fn the_events_and_locks_of_coarrays_are_waited_for() {
    let bench = Bench::new();
    bench.compile_with(
        "mpif90.openmpi",
        "events.f90",
        &["-fcoarray=lib", "-lcaf_openmpi", "-o", "my app"],
    );
    // Its other component for windows crashes on a compare-and-swap in shared memory.
    bench.record("--clock cpu -- mpirun.openmpi --mca osc sm,pt2pt -np 8 './my app'");
    waiting::assert_takes(&bench, 800.0, "", "events.f90");
}

#[test]
#[ignore = "needs Open MPI 5"]
fn the_calls_of_openshmem_1_5_are_recorded() {
    let (bench, mpi) = (Bench::new(), Mpi::OpenMpi5);
    bench.compile_with("gcc", "teams.c", &["-shared", "-fPIC", "-o", "libteams.so"]);
    bench.compile_with(&mpi.tool("oshcc"), "signals.c", &["./libteams.so", "-o", "app"]);
    let (workload, _) =
        bench.record(&format!("--clock cpu -- '{}' -np 4 ./app", mpi.tool("oshrun")));
    waiting::assert_takes(&bench, 100.0, "", "signals.c");
    assert_eq!(accesses(&workload, 0), [(Access::Put, 1, 800), (Access::Put, 1, 8)]);
    assert_eq!(collectives(&workload), ["allreduce 0123 0 [24]", "broadcast 13 1 [40]"]);
}

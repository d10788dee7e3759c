//! What the name of a region says.

use std::rc::Rc;

/// What a thread does while it is in a region.
pub(super) enum Region {
    /// A call of MPI or SHMEM, by its name in C.
    Call(Rc<str>),
    /// It waits for other threads.
    Idle,
    Other,
}

impl Region {
    pub(super) fn named(name: &str) -> Self {
        // TAU writes `MPI_Send()`, and EZTrace `mpi_send_` for Fortran. `MPI_Send_c` has large counts.
        let word = name.split(['(', ' ']).next().unwrap_or_default();
        let word = word.trim_end_matches('_');
        if let Some(rest) = word.strip_prefix("MPI_").or(word.strip_prefix("mpi_")) {
            let rest = rest.strip_suffix("_c").unwrap_or(rest);
            let (first, rest) = rest.split_at_checked(1).unwrap_or_default();
            // A program's own Fortran routine may begin with `mpi_` too, and has no `_` at its end then.
            if word.starts_with("MPI_") || name.ends_with('_') && is_known(&name[4..]) {
                return Self::Call(format!("MPI_{}{rest}", first.to_uppercase()).into());
            }
        }
        let is_omp_wait =
            name.starts_with("!$omp") && ["barrier", "taskwait"].iter().any(|it| name.contains(it));
        if word.starts_with("shmem_") || word == "start_pes" {
            Self::Call(word.into())
        } else if is_omp_wait
            || ["pthread_join", "pthread_cond_wait", "pthread_cond_timedwait"].contains(&word)
        {
            Self::Idle
        } else {
            Self::Other
        }
    }
}

fn is_known(name: &str) -> bool {
    let name = name.trim_end_matches('_');
    let plain = |name: &str| {
        is_collective(name)
            || ["send", "recv", "ssend", "bsend", "rsend", "probe", "sendrecv"].contains(&name)
    };
    ["init", "finalize", "wait", "test"].iter().any(|start| name.starts_with(start))
        || plain(name)
        || name.strip_prefix('i').is_some_and(plain)
}

/// Whether a name without its `MPI_` is that of a blocking collective.
pub(super) fn is_collective(name: &str) -> bool {
    const NAMES: [&str; 17] = [
        "barrier",
        "bcast",
        "gather",
        "gatherv",
        "scatter",
        "scatterv",
        "allgather",
        "allgatherv",
        "alltoall",
        "alltoallv",
        "alltoallw",
        "allreduce",
        "reduce",
        "reduce_scatter",
        "reduce_scatter_block",
        "scan",
        "exscan",
    ];
    NAMES.iter().any(|it| it.eq_ignore_ascii_case(name))
}

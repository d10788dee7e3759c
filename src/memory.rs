//! How much more memory this process can take, and giving back what it has freed.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tracewind_workload::Bytes;

/// The least of what the computer has free, what its control group (a container or a Slurm job) has left,
/// and what `ulimit` leaves.
pub(crate) fn available_memory() -> Bytes {
    let mut system = System::new();
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok();
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(own.as_slice()), false, memory);
    let process = own.and_then(|own| system.process(own));

    let groups = [system.cgroup_limits(), process.and_then(|it| it.cgroup_limits())];
    let groups = groups.into_iter().flatten().map(|it| it.total_memory.saturating_sub(it.rss));
    let addresses = address_limit().saturating_sub(process.map_or(0, |it| it.virtual_memory()));
    Bytes(groups.fold(system.available_memory().min(addresses), u64::min))
}

/// glibc reuses few of the aligned arrays that a run frees (its bug 14581): 1,000 runs of 60 MB would take gigabytes.
pub(crate) fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, takes the allocator's locks and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(unix)]
fn address_limit() -> u64 {
    let limits = [rlimit::Resource::AS, rlimit::Resource::DATA].map(|it| it.get_soft());
    limits.into_iter().flatten().min().unwrap_or(u64::MAX)
}

#[cfg(not(unix))]
fn address_limit() -> u64 {
    u64::MAX
}

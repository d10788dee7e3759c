//! A barrier for threads that meet every few microseconds, which is too often to sleep.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub(super) struct Barrier {
    threads: usize,
    arrivals: AtomicUsize,
    broken: AtomicBool,
}

/// One thread's place at the barrier. If the thread panics, the others are let go.
pub(super) struct Place<'a> {
    barrier: &'a Barrier,
    rounds: usize,
}

impl Barrier {
    pub(super) fn new(threads: usize) -> Self {
        Self { threads, arrivals: AtomicUsize::new(0), broken: AtomicBool::new(false) }
    }

    pub(super) fn place(&self) -> Place<'_> {
        Place { barrier: self, rounds: 0 }
    }
}

impl Place<'_> {
    /// Waits for all threads, and returns whether they came.
    pub(super) fn wait(&mut self) -> bool {
        self.rounds += 1;
        self.barrier.arrivals.fetch_add(1, Ordering::AcqRel);
        for spins in 0.. {
            if self.barrier.arrivals.load(Ordering::Acquire) >= self.rounds * self.barrier.threads {
                break;
            } else if self.barrier.broken.load(Ordering::Relaxed) {
                return false;
            } else if spins < 1u64 << 10 {
                std::hint::spin_loop();
            } else {
                // The thread that is missing may need this core.
                std::thread::yield_now();
            }
        }
        true
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.barrier.broken.store(true, Ordering::Relaxed);
        }
    }
}

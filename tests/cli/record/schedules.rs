//! However the ranks of a recording took turns, critical sections replay one after another.
//!
//! The logs are written here, by a small machine that runs the ranks in a drawn order.

use proptest::prelude::*;

use super::*;

/// The kinds of record and the effects that are used, as `recorder/c/log.h` numbers them.
const END: i64 = 1;
const WINDOW: i64 = 13;
const ACCESS: i64 = 14;
const FLUSH: i64 = 15;
const FETCHED: i64 = 32;
const SETS: i64 = 1;
const ADDS: i64 = 2;
const COMPARES: i64 = 4;
const LOADS: i64 = 5;

const SECTION_NS: i64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Lock {
    Ticket,
    TestAndSet,
    CompareAndSwap,
}

#[derive(Clone, Copy)]
enum Stage {
    Outside,
    HasTicket(i64),
    Inside,
}

struct Process {
    log: Vec<u8>,
    stage: Stage,
    sections_left: u32,
    /// An atomic that has been issued: its word, effect and operand, and what it found once it has reached the word.
    issued: Option<(usize, i64, i64, Option<i64>)>,
}

impl Process {
    fn write(&mut self, numbers: &[i64]) {
        for number in numbers {
            let mut code = (number << 1 ^ number >> 63) as u64 + 1;
            while code > 127 {
                self.log.push(code as u8 | 128);
                code >>= 7;
            }
            self.log.push(code as u8);
        }
        self.log.push(0);
    }

    /// An atomic is issued, takes effect and ends in three steps, between which others run.
    fn step(&mut self, lock: Lock, words: &mut [i64; 2], now: i64) {
        match self.issued {
            None => {
                let (word, effect, operand) = match (lock, self.stage) {
                    (Lock::Ticket, Stage::Outside) => (0, ADDS, 1),
                    (Lock::Ticket, Stage::HasTicket(_)) => (1, LOADS, 0),
                    (Lock::Ticket, Stage::Inside) => (1, ADDS, 1),
                    (_, Stage::Inside) => (0, SETS, 0),
                    (Lock::TestAndSet, _) => (0, SETS, 1),
                    (Lock::CompareAndSwap, _) => (0, COMPARES, 1),
                };
                let gap = if let Stage::Inside = self.stage { SECTION_NS } else { 100 };
                self.write(&[
                    ACCESS,
                    gap,
                    0,
                    0,
                    7,
                    2,
                    0,
                    8,
                    effect,
                    now,
                    word as i64,
                    8,
                    operand,
                    0,
                    0,
                ]);
                self.issued = Some((word, effect, operand, None));
            }
            Some((word, effect, operand, None)) => {
                let found = words[word];
                words[word] = match effect {
                    ADDS => found + operand,
                    LOADS => found,
                    _ => operand,
                };
                self.issued = Some((word, effect, operand, Some(found)));
            }
            Some((.., Some(found))) => {
                self.write(&[FLUSH, 0, 7, 0, 0, now]);
                self.write(&[FETCHED, 0, 0, found, now]);
                self.issued = None;
                self.sections_left -= u32::from(matches!(self.stage, Stage::Inside));
                self.stage = match (lock, self.stage) {
                    (_, Stage::Inside) => Stage::Outside,
                    (Lock::Ticket, Stage::Outside) => Stage::HasTicket(found),
                    (_, Stage::HasTicket(ticket)) if found != ticket => self.stage,
                    (_, Stage::Outside) if found != 0 => self.stage,
                    _ => Stage::Inside,
                };
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_lock_of_atomics_excludes_in_any_recorded_order(
        lock in prop::sample::select(&[Lock::Ticket, Lock::TestAndSet, Lock::CompareAndSwap][..]),
        ranks in 2..6usize,
        turns in prop::collection::vec((0..6usize, 1..12u32), 0..60),
    ) {
        let start = |rank| {
            let mut process = Process { log: b"\x89TWLOG\r\n\x02".to_vec(), stage: Stage::Outside, sections_left: 3, issued: None };
            process.write(&[rank as i64, ranks as i64, 1, b'h'.into()]);
            process.write(&[WINDOW, 0, 0, 7, 8]);
            process
        };
        let (mut processes, mut words): (Vec<_>, _) = ((0..ranks).map(start).collect(), [0; 2]);
        let steps = turns.iter().flat_map(|&(rank, steps)| (0..steps).map(move |_| rank));
        for (now, rank) in (1..).zip(steps.chain(0..2000)) {
            let process = &mut processes[rank % ranks];
            if process.sections_left > 0 {
                process.step(lock, &mut words, now);
            }
        }
        let scratch = Scratch::new();
        for (rank, process) in processes.iter_mut().enumerate() {
            prop_assert_eq!(process.sections_left, 0);
            process.write(&[END, 0, 0, 0]);
            scratch.write(&format!("logs/rank-{rank}.log"), &process.log);
        }
        let sections = number(&scratch.json("run logs")["completion_time_ns"]) / SECTION_NS as f64;
        prop_assert!((0.0..0.5).contains(&(sections - 3.0 * ranks as f64)), "{sections}");
    }
}

//! Works out which request each `wait` and `test` names. A `test` does not say whether it succeeded.

use std::collections::VecDeque;

use ahash::AHashMap;

use super::action::{Action, EXCHANGE, Key};

/// A key as one number, which is quicker to hash.
#[inline(always)]
fn packed(key: Key) -> u128 {
    key.map_or(0, |key| key.into_iter().fold(1, |all, part| all << 32 | u128::from(part as u32)))
}

/// For each posting, from the last to the first, how many earlier requests with its key the later waits need.
/// It is empty if no request is ever tested.
fn still_pending(actions: &[(u32, Action)]) -> Vec<usize> {
    if !actions.iter().any(|(_, action)| matches!(action, Action::Test(_) | Action::Poll)) {
        return Vec::new();
    }
    let mut needed = AHashMap::<u128, usize>::new();
    let postings = actions.iter().rev().filter_map(|(_, action)| {
        if let Action::Wait(key) = *action {
            *needed.entry(packed(key)).or_default() += 1;
        }
        let Some(needed) = needed.get_mut(&packed(action.posts()?)) else { return Some(0) };
        *needed = needed.saturating_sub(1);
        Some(*needed)
    });
    postings.collect()
}

/// Requests are numbered in the order of posting.
#[derive(Default)]
pub(super) struct Naming {
    /// Per request, the action that names it last.
    pub(super) ends: Vec<Option<usize>>,
    /// Per key, the requests that no wait has named.
    candidates: AHashMap<u128, VecDeque<usize>>,
    /// Emptied queues, for programs that never use a tag twice.
    spare: Vec<VecDeque<usize>>,
    /// Requests that were tested, and may or may not have ended there.
    tested: Vec<(Key, usize)>,
    /// Those since the last waitall that are taken to have ended at a test, since the same was posted again.
    replaced: Vec<usize>,
    /// The requests since the last poll or emptying waitall, and that poll's action.
    unpolled: Vec<(Key, usize)>,
    poll: usize,
    /// The first request after each waitall that had room for everything pending.
    epochs: Vec<usize>,
    /// How many requests may be pending.
    open: usize,
    /// The waits that name no pending request.
    pub(super) stray: u64,
    /// Whether there is such a wait, or such a test.
    pub(super) has_missed: bool,
}

impl Naming {
    /// Stands for the latest poll among the `ends`, so that a poll need not visit every request.
    const POLLED: usize = usize::MAX;
    /// Most programs use a few keys over and over, whose queues may stay.
    const KEPT_KEYS: usize = 256;

    pub(super) fn of(actions: &[(u32, Action)]) -> Self {
        let mut naming = Self { epochs: vec![0], ..Self::default() };
        if !actions
            .iter()
            .any(|(_, action)| matches!(action, Action::Wait(_) | Action::Test(_) | Action::Poll))
        {
            return naming;
        }
        let mut still_pending = still_pending(actions);
        for (at, (_, action)) in actions.iter().enumerate() {
            match *action {
                Action::Wait(key) => naming.name(key, at, true),
                Action::Test(key) => naming.name(key, at, false),
                Action::Poll => naming.poll(at),
                Action::WaitSome(count) => naming.wait_some(count),
                _ if let Some(key) = action.posts() => {
                    naming.post(key, still_pending.pop().unwrap_or(0))
                }
                _ => {}
            }
        }
        naming.ends.iter_mut().for_each(|end| Self::settle(end, naming.poll));
        naming
    }

    /// The latest test of a request succeeded.
    fn settle(end: &mut Option<usize>, poll: usize) {
        if *end == Some(Self::POLLED) {
            *end = Some(poll);
        }
    }

    fn poll(&mut self, at: usize) {
        self.poll = at;
        for (key, request) in self.unpolled.drain(..) {
            if self.ends[request].is_none() {
                self.ends[request] = Some(Self::POLLED);
                self.tested.push((key, request));
            }
        }
    }

    /// So many earlier requests with its key are known to be `still_pending`.
    fn post(&mut self, key: Key, still_pending: usize) {
        let queue = self
            .candidates
            .entry(packed(key))
            .or_insert_with(|| self.spare.pop().unwrap_or_default());
        // Posting the same again suggests that the last test succeeded.
        while key.is_some()
            && let Some(&last) = queue.back().filter(|&&last| self.ends[last].is_some())
            && queue.len() - queue.partition_point(|it| Some(it) < self.epochs.last())
                > still_pending
        {
            queue.pop_back();
            self.replaced.push(last);
            Self::settle(&mut self.ends[last], self.poll);
            self.open = self.open.saturating_sub(1);
        }
        queue.push_back(self.ends.len());
        self.unpolled.push((key, self.ends.len()));
        self.ends.push(None);
        self.open += 1;
    }

    /// The old syntax means the latest request. The new means the oldest that fits; but those
    /// which a waitall may have ended come into question only if no later one does.
    fn name(&mut self, key: Key, at: usize, is_wait: bool) {
        let Some(queue) = self.candidates.get_mut(&packed(key)).filter(|queue| !queue.is_empty())
        else {
            if key.is_some_and(|[.., tag]| tag >= 0) && key != EXCHANGE {
                return self.name(EXCHANGE, at, is_wait);
            }
            self.stray += u64::from(is_wait);
            self.has_missed = true;
            return;
        };
        let latest = queue[queue.len() - 1];
        let epoch = match self.epochs[..] {
            [.., current] if current <= latest => current,
            _ => self.epochs[self.epochs.partition_point(|&start| start <= latest) - 1],
        };
        let position = if key.is_some() {
            queue.partition_point(|&request| request < epoch)
        } else {
            queue.len() - 1
        };
        let request = queue[position];
        let was_tested = self.ends[request].replace(at).is_some();
        if is_wait {
            queue.remove(position);
            if queue.is_empty() && self.candidates.len() > Self::KEPT_KEYS {
                self.spare.extend(self.candidates.remove(&packed(key)));
            }
            self.open = self.open.saturating_sub(usize::from(self.epochs.last() == Some(&epoch)));
        } else if !was_tested {
            self.tested.push((key, request));
        }
    }

    fn wait_some(&mut self, count: Option<u32>) {
        // If it has room for them too, their tests only made progress.
        if count.is_some_and(|count| count as usize >= self.open + self.replaced.len()) {
            self.open += self.replaced.len();
            self.replaced.iter().for_each(|&request| self.ends[request] = None);
        }
        self.replaced.clear();
        let count = count.map_or(usize::MAX, |count| count as usize);
        let has_room = count >= self.open;
        for (key, request) in self.tested.drain(..) {
            let Some(queue) = self.candidates.get_mut(&packed(key)) else { continue };
            match queue.binary_search(&request) {
                Ok(_) if has_room => self.ends[request] = None,
                Ok(position) => {
                    Self::settle(&mut self.ends[request], self.poll);
                    queue.remove(position);
                    self.open = self.open.saturating_sub(1);
                }
                Err(_) => {}
            }
        }
        self.open = self.open.saturating_sub(count);
        if self.open == 0 {
            self.epochs.push(self.ends.len());
            self.unpolled.clear();
        }
    }
}

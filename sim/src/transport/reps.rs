//! REPS: a sender uses again the paths on which its packets met no congestion (Bonato et al., arXiv 2407.21625).

use std::collections::VecDeque;

/// The entropy values that a connection keeps.
const KEPT: usize = 8;

#[derive(Default)]
pub(super) struct Recycled(VecDeque<u8>);

impl Recycled {
    /// Keeps the value of a packet that came unmarked, in place of the oldest.
    pub(super) fn keep(&mut self, entropy: u8) {
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        self.0.push_back(entropy);
    }

    /// The oldest value, which is then used up.
    pub(super) fn take(&mut self) -> Option<u8> {
        self.0.pop_front()
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}

//! A set of one router's ports, as bits.

/// Some of a router's ports.
#[derive(Clone, Copy)]
pub(crate) struct PortSet<'a> {
    pub(super) words: &'a [u32],
    pub(super) first_port: u32,
}

impl PortSet<'_> {
    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    #[inline]
    pub(crate) fn contains(self, port: u32) -> bool {
        let bit = port - self.first_port;
        self.words[(bit / u32::BITS) as usize] >> (bit % u32::BITS) & 1 == 1
    }

    /// The port of a set that has just one. It may miss that on a router of many ports.
    #[inline(always)]
    pub(crate) fn only(self) -> Option<u32> {
        match *self.words {
            [word] if word & word.wrapping_sub(1) == 0 => {
                Some(self.first_port + word.trailing_zeros())
            }
            _ => None,
        }
    }

    /// The port at the position that `choose` gives for the size of the set, which is not empty.
    #[inline(always)]
    pub(crate) fn pick(self, choose: impl FnOnce(u32) -> u32) -> u32 {
        if let Some(port) = self.only() {
            return port;
        }
        let mut position = choose(self.words.iter().map(|word| word.count_ones()).sum());
        let mut first = self.first_port;
        for &word in self.words {
            match position.checked_sub(word.count_ones()) {
                Some(later) => position = later,
                None => {
                    let rest = (0..position).fold(word, |word, _| word & (word - 1));
                    return first + rest.trailing_zeros();
                }
            }
            first += u32::BITS;
        }
        unreachable!("a position lies within its set")
    }

    /// The least value that `key` gives for a port.
    #[inline(always)]
    pub(crate) fn min_of(self, mut key: impl FnMut(u32) -> u64) -> u64 {
        let (mut least, mut first) = (u64::MAX, self.first_port);
        for &(mut word) in self.words {
            while word != 0 {
                least = least.min(key(first + word.trailing_zeros()));
                word &= word - 1;
            }
            first += u32::BITS;
        }
        least
    }
}

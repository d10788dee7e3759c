//! Reads the files of a large trace on all cores, with the result and the errors of reading them in order.

use std::ops::Range;

use rayon::prelude::*;

use super::Reader;
use crate::error::LoadError;
use crate::options::SimgridSyntax;

/// The bytes that are worth a thread's while, and what each file adds to that, since a part has a table of all ranks.
const PART: u64 = 1 << 20;
const PART_PER_FILE: u64 = 1 << 10;

impl Reader<'_> {
    pub(super) fn read(&mut self) -> Result<(), LoadError> {
        // Whatever settles the syntax has to be read first.
        let mut next = 0;
        while next < self.files.len() && self.syntax == SimgridSyntax::Auto {
            self.read_file(next)?;
            next += 1;
        }
        let parts = self.divide(next);
        if parts.len() > 1 && self.balance.pairs.is_none() && rayon::current_num_threads() > 1 {
            next = self.read_parts(&parts)?;
        }
        (next..self.files.len()).try_for_each(|file| self.read_file(file))
    }

    /// The files from `first` on, in runs of about equal size.
    fn divide(&self, first: usize) -> Vec<Range<usize>> {
        let size = PART + PART_PER_FILE * self.files.len() as u64;
        let (mut parts, mut start, mut bytes) = (Vec::new(), first, 0);
        for (at, file) in self.files.iter().enumerate().skip(first) {
            bytes += file.length().unwrap_or(0);
            if bytes >= size || at + 1 == self.files.len() {
                parts.push(start..at + 1);
                start = at + 1;
                bytes = 0;
            }
        }
        parts
    }

    /// Returns the first file that is left: none, or that of a part with a mistake, which reading in order will name.
    fn read_parts(&mut self, parts: &[Range<usize>]) -> Result<usize, LoadError> {
        for wave in parts.chunks(4 * rayon::current_num_threads()) {
            let read = |files: &Range<usize>| {
                let mut part = Reader::new(self.job.part(), self.files, self.options, self.size);
                part.syntax = self.syntax;
                files.clone().try_for_each(|file| part.read_file(file)).ok()?;
                part.spare = Vec::new();
                Some(part)
            };
            for (files, part) in wave.iter().zip(wave.par_iter().map(read).collect::<Vec<_>>()) {
                match part.filter(|part| !self.shares_a_rank(part)) {
                    Some(part) => self.absorb(part),
                    None => return Ok(files.start),
                }
                self.job.status()?;
            }
        }
        Ok(self.files.len())
    }

    fn shares_a_rank(&self, part: &Reader) -> bool {
        let mut ranks = self.ranks.iter().zip(&part.ranks);
        ranks.any(|(own, theirs)| own.file.is_some() && theirs.file.is_some())
    }

    fn absorb(&mut self, part: Reader) {
        self.add(part.tally());
        self.job.absorb(part.job);
        self.ranks.resize_with(self.job.ranks() as usize, Default::default);
        for (own, theirs) in self.ranks.iter_mut().zip(part.ranks) {
            if theirs.file.is_some() {
                *own = theirs;
            }
        }
        self.stated = self.stated.max(part.stated);
        self.losses.tags |= part.losses.tags;
        self.losses.null_sources |= part.losses.null_sources;
        self.counts.are_elements |= part.counts.are_elements;
    }
}

//! Reads a trace's files in parts, and joins those.

use std::ops::Range;

use super::Reader;
use crate::error::LoadError;
use crate::options::SimgridSyntax;
use crate::parts::{self, Divisible};

impl Reader<'_> {
    pub(super) fn read(&mut self) -> Result<(), LoadError> {
        // Whatever settles the syntax has to be read first.
        let (files, mut next) = (self.files, 0);
        while next < files.len() && self.syntax == SimgridSyntax::Auto {
            self.read_file(next)?;
            next += 1;
        }
        if self.balance.pairs.is_none() {
            next = parts::read(self, files, next)?;
        }
        (next..files.len()).try_for_each(|file| self.read_file(file))
    }
}

impl Divisible for Reader<'_> {
    fn part(&self, mut files: Range<usize>) -> Option<Self> {
        let mut part =
            Reader::new(self.job.part(), self.files, self.options, self.size, self.keeping);
        part.syntax = self.syntax;
        files.try_for_each(|file| part.read_file(file)).ok()?;
        part.spare = Vec::new();
        Some(part)
    }

    fn shares_a_rank(&self, part: &Self) -> bool {
        let mut ranks = self.ranks.iter().zip(&part.ranks);
        ranks.any(|(own, theirs)| own.file.is_some() && theirs.file.is_some())
    }

    fn absorb(&mut self, part: Self) -> Result<(), LoadError> {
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
        Ok(self.job.status()?)
    }
}

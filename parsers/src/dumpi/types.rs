//! The sizes of datatypes. A file's table has one size per id, but ids are reused, so the calls that
//! construct a type go first.

use std::cell::Cell;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::Bytes;

use super::record::Record;
use crate::error::Parsed;

/// The predefined types on a 64-bit machine, for files whose table lacks them.
const PREDEFINED: [u8; 28] =
    [0, 0, 1, 1, 1, 1, 4, 2, 2, 4, 4, 8, 8, 4, 8, 16, 8, 8, 8, 1, 0, 0, 8, 12, 12, 6, 8, 20];

pub(super) struct Types {
    table: Vec<i64>,
    constructed: AHashMap<i64, u64>,
    /// The ids that were freed, and that no recorded call has given a size since.
    freed: AHashSet<i64>,
    /// How often such an id was used.
    pub(super) guesses: Cell<u64>,
}

impl Types {
    pub(super) fn new(table: Vec<i64>) -> Self {
        Self { table, constructed: AHashMap::new(), freed: AHashSet::new(), guesses: Cell::new(0) }
    }

    /// The size of `count` elements. With none, the type may be anything.
    pub(super) fn bytes(&self, count: i64, datatype: i64) -> Parsed<Bytes> {
        let count = u64::try_from(count).map_err(|_| format!("the count {count} is negative"))?;
        if count > 0 && self.freed.contains(&datatype) {
            self.guesses.update(|guesses| guesses + 1);
        }
        let size = self.size(datatype).or((count == 0).then_some(0));
        let size =
            size.ok_or_else(|| format!("the size of datatype {datatype} is not recorded"))?;
        Ok(Bytes(count.saturating_mul(size)))
    }

    fn size(&self, datatype: i64) -> Option<u64> {
        let listed = self.table.get(datatype as usize).and_then(|&size| u64::try_from(size).ok());
        let predefined = PREDEFINED.get(datatype as usize).map(|&size| size.into());
        self.constructed
            .get(&datatype)
            .copied()
            .or(listed.filter(|&size| size > 0))
            .or(predefined)
            .or(listed)
    }

    /// Learns from a type's constructor. Returns whether the call is one.
    pub(super) fn construct(&mut self, name: &str, record: &Record) -> bool {
        match (name, &record.numbers[..]) {
            ("Type_free", &[id]) => {
                self.constructed.remove(&id);
                self.freed.insert(id);
                return true;
            }
            ("Type_size", &[id, size @ (0..)]) => {
                self.constructed.insert(id, size as u64);
                self.freed.remove(&id);
                return true;
            }
            _ => {}
        }
        let product = |factors: &[i64]| {
            factors.iter().fold(1, |product: i64, &factor| product.saturating_mul(factor))
        };
        let name =
            name.strip_prefix("Type_").map(|name| name.strip_prefix("create_").unwrap_or(name));
        let (Some(name), &[.., old, new]) = (name, &record.numbers[..]) else { return false };
        let size = match (name, &record.numbers[..], &record.lists[..]) {
            ("dup", ..) => self.bytes(1, old),
            ("resized", &[old, ..], _) => self.bytes(1, old),
            ("contiguous", &[count, ..], _) => self.bytes(count, old),
            ("vector" | "hvector" | "indexed_block", &[count, length, ..], _) => {
                self.bytes(count * length, old)
            }
            ("indexed" | "hindexed", _, [lengths, _]) => self.bytes(lengths.iter().sum(), old),
            ("subarray", _, [_, widths, _]) => self.bytes(product(widths), old),
            ("struct", _, [lengths, .., types]) => {
                lengths.iter().zip(types).try_fold(Bytes(0), |sum, (&length, &member)| {
                    Ok(Bytes(sum.0.saturating_add(self.bytes(length, member)?.0)))
                })
            }
            ("darray", ..) => Err(String::new()),
            _ => return false,
        };
        match size {
            Ok(size) => {
                self.freed.remove(&new);
                self.constructed.insert(new, size.0)
            }
            Err(_) => self.constructed.remove(&new),
        };
        true
    }
}

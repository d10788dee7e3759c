//! Which algorithm carries out each collective, and the phases that it consists of.

use super::CollectiveKind;
use super::phase::Phase;
use crate::names::UnknownName;
use crate::units::Bytes;

/// An algorithm's name and its phases.
type Algorithm = (&'static str, &'static [Phase]);

/// A kind of collective's setting, its description, and its algorithms.
struct Choice {
    key: &'static str,
    description: &'static str,
    algorithms: &'static [Algorithm],
}

/// In the order of [`CollectiveKind`].
const CHOICES: [Choice; CollectiveKind::ALL.len()] = {
    use Phase::*;
    [
        Choice {
            key: "collective.barrier",
            description: "dissemination (auto), recursive-doubling or binomial.",
            algorithms: &[
                ("dissemination", &[Dissemination]),
                ("recursive-doubling", &[Fold, Exchange, Unfold]),
                ("binomial", &[TreeUp, TreeDown]),
            ],
        },
        Choice {
            key: "collective.broadcast",
            description: "binomial (auto), linear, or ring (a binomial scatter, then a ring allgather).",
            algorithms: &[
                ("binomial", &[TreeDown]),
                ("linear", &[FanOut]),
                ("ring", &[TreeScatter, RingGather]),
            ],
        },
        Choice {
            key: "collective.reduce",
            description: "binomial (auto), linear, or ring (a ring reduce-scatter, then a binomial gather).",
            algorithms: &[
                ("binomial", &[TreeUp]),
                ("linear", &[FanIn]),
                ("ring", &[RingReduce, TreeGather]),
            ],
        },
        Choice {
            key: "collective.allreduce",
            description: "recursive-doubling (auto up to 2 KiB), rabenseifner (auto above), ring or binomial.",
            algorithms: &[
                ("recursive-doubling", &[Fold, Exchange, Unfold]),
                ("rabenseifner", &[Fold, Halving, Doubling, Unfold]),
                ("ring", &[RingReduce, RingGather]),
                ("binomial", &[TreeUp, TreeDown]),
            ],
        },
        Choice {
            key: "collective.gather",
            description: "binomial (auto) or linear.",
            algorithms: &[("binomial", &[TreeGather]), ("linear", &[FanIn])],
        },
        Choice {
            key: "collective.scatter",
            description: "binomial (auto) or linear.",
            algorithms: &[("binomial", &[TreeScatter]), ("linear", &[FanOut])],
        },
        Choice {
            key: "collective.allgather",
            description: "recursive-doubling (auto up to 512 KiB in all), ring (auto above) or bruck.",
            algorithms: &[
                ("recursive-doubling", &[Fold, Doubling, Unfold]),
                ("ring", &[RingGather]),
                ("bruck", &[BruckGather]),
            ],
        },
        Choice {
            key: "collective.alltoall",
            description: "bruck (auto for equal blocks up to 256 B among 8 or more), linear (auto otherwise: every send posted at once) or pairwise.",
            algorithms: &[
                ("bruck", &[BruckExchange]),
                ("linear", &[AllAtOnce]),
                ("pairwise", &[Pairwise]),
            ],
        },
        Choice {
            key: "collective.reduce_scatter",
            description: "recursive-halving (auto up to 512 KiB in all), pairwise (auto above) or ring.",
            algorithms: &[
                ("recursive-halving", &[Fold, Halving, Unfold]),
                ("pairwise", &[Pairwise]),
                ("ring", &[RingReduce]),
            ],
        },
        Choice {
            key: "collective.scan",
            description: "recursive-doubling (auto) or linear.",
            algorithms: &[("recursive-doubling", &[Prefix]), ("linear", &[Chain])],
        },
    ]
};

/// The algorithm chosen for each kind of collective. By default each goes by size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Algorithms([Option<u8>; CHOICES.len()]);

impl Algorithms {
    /// The settings' keys and descriptions.
    pub fn keys() -> impl Iterator<Item = (&'static str, &'static str)> {
        CHOICES.iter().map(|choice| (choice.key, choice.description))
    }

    /// The algorithms of one kind of collective.
    pub fn names(kind: CollectiveKind) -> impl Iterator<Item = &'static str> {
        CHOICES[kind as usize].algorithms.iter().map(|&(name, _)| name)
    }

    /// Chooses an algorithm, or `auto`, for the collective that has this key.
    pub fn set(&mut self, key: &str, name: &str) -> Result<(), UnknownName> {
        let kind = Self::kind(key)?;
        let position = Self::names(kind).position(|known| known == name);
        if position.is_none() && name != "auto" {
            return Err(UnknownName::new("algorithm", name, Self::names(kind).chain(["auto"])));
        }
        self.0[kind as usize] = position.map(|position| position as u8);
        Ok(())
    }

    /// The choice for the collective that has this key.
    pub fn get(&self, key: &str) -> Result<&'static str, UnknownName> {
        let kind = Self::kind(key)? as usize;
        Ok(self.0[kind].map_or("auto", |chosen| CHOICES[kind].algorithms[usize::from(chosen)].0))
    }

    fn kind(key: &str) -> Result<CollectiveKind, UnknownName> {
        key.trim_start_matches("collective.").parse()
    }

    /// `total` is the whole vector, or all blocks together. `block` is set where all are equal.
    pub(super) fn phases(
        &self,
        kind: CollectiveKind,
        members: u32,
        block: Option<Bytes>,
        total: impl Fn() -> Bytes,
    ) -> &'static [Phase] {
        // The thresholds are MPICH's. The second algorithm of a kind is the one for large sizes.
        let large = || match kind {
            CollectiveKind::Allreduce => total() > Bytes(2048),
            CollectiveKind::Allgather | CollectiveKind::ReduceScatter => total() > Bytes(512 << 10),
            CollectiveKind::Alltoall => members < 8 || block.is_none_or(|block| block > Bytes(256)),
            _ => false,
        };
        let chosen = self.0[kind as usize].map_or_else(|| usize::from(large()), usize::from);
        CHOICES[kind as usize].algorithms[chosen].1
    }
}

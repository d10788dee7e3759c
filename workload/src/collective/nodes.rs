//! How the members of a communicator share nodes.

use ahash::AHashMap;

use crate::ids::Rank;

/// A communicator's nodes, in the order of their first members, which are their leaders.
#[derive(Debug)]
pub(super) struct Nodes {
    pub(super) leaders: Vec<Rank>,
    /// The members on each node.
    pub(super) ranks: Vec<Vec<Rank>>,
    /// Their member numbers.
    pub(super) members: Vec<Vec<u32>>,
    /// By member.
    pub(super) places: Vec<Place>,
    /// The numbers of members that nodes have, each once.
    pub(super) sizes: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) node: u32,
    /// The member's number within its node.
    pub(super) local: u32,
}

impl Nodes {
    /// `None` if every member has a node of its own.
    pub(super) fn shared(members: &[Rank], node_of: impl Fn(Rank) -> u32) -> Option<Self> {
        let (mut numbers, mut ranks) = (AHashMap::new(), Vec::<Vec<Rank>>::new());
        let mut place = |&rank: &Rank| {
            let node = *numbers.entry(node_of(rank)).or_insert_with(|| {
                ranks.push(Vec::with_capacity(1));
                ranks.len() - 1
            });
            ranks[node].push(rank);
            Place { node: node as u32, local: ranks[node].len() as u32 - 1 }
        };
        let places: Vec<_> = members.iter().map(&mut place).collect();
        if ranks.len() == members.len() {
            return None;
        }
        let mut members = vec![Vec::new(); ranks.len()];
        places
            .iter()
            .zip(0..)
            .for_each(|(place, member)| members[place.node as usize].push(member));
        let mut sizes: Vec<_> = ranks.iter().map(|ranks| ranks.len() as u32).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let leaders = ranks.iter().map(|ranks| ranks[0]).collect();
        Some(Self { leaders, ranks, members, places, sizes })
    }

    pub(super) fn count(&self) -> u32 {
        self.leaders.len() as u32
    }

    /// Whether each node's members follow one another.
    pub(super) fn are_consecutive(&self) -> bool {
        self.places.is_sorted_by_key(|place| place.node)
    }
}

//! The trees that data goes up and down. Their root is member 0.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::collective) enum Tree {
    /// Everybody is a child of the root.
    Flat,
    Chain,
    /// A member's parent lacks its lowest digit other than zero, in base 2 to this power.
    Knomial(u32),
    /// A member's parent lacks its highest bit.
    ReverseBinomial,
    /// Filled level by level; a level has all the first children, and then all the second ones.
    Binary,
    /// Every subtree is a run of members that starts at its root. It is counted from the last member down.
    InOrder,
}

impl Tree {
    pub(in crate::collective) const BINOMIAL: Self = Self::Knomial(1);

    /// How many children `member` has in a tree of `count`.
    #[inline]
    pub(super) fn children(self, count: u32, member: u32) -> u32 {
        let later = count - 1 - member;
        match self {
            _ if later == 0 => 0,
            Self::Flat => {
                if member == 0 {
                    later
                } else {
                    0
                }
            }
            Self::Chain => 1,
            Self::Knomial(bits) => {
                let (levels, top) = (member.trailing_zeros() / bits, later.ilog2() / bits);
                let full = (1 << bits) - 1;
                if levels <= top { levels * full } else { top * full + (later >> (top * bits)) }
            }
            Self::ReverseBinomial => (later.ilog2() + 1).saturating_sub(bit_length(member)),
            Self::Binary => (later >> (member + 1).ilog2()).min(2),
            Self::InOrder => (in_order(count, member).size - 1).min(2),
        }
    }

    /// The children are in the order in which data goes down to them.
    #[inline]
    pub(super) fn child(self, count: u32, member: u32, nth: u32) -> u32 {
        member
            + match self {
                Self::Flat | Self::Chain => nth + 1,
                Self::Knomial(1) => 1 << (self.children(count, member) - 1 - nth),
                Self::Knomial(bits) => {
                    // The highest level comes first, and only it can lack children.
                    let (children, full) = (self.children(count, member), (1 << bits) - 1);
                    let level = (children - 1 - nth) / full;
                    let earlier = children.saturating_sub((level + 1) * full);
                    (nth - earlier + 1) << (level * bits)
                }
                Self::ReverseBinomial => 1 << (bit_length(member) + nth),
                Self::Binary => (nth + 1) << (member + 1).ilog2(),
                Self::InOrder if nth == 0 => 1,
                Self::InOrder => in_order(count, member).size.div_ceil(2),
            }
    }

    /// The parent of any member but the root.
    #[inline]
    pub(super) fn parent(self, count: u32, member: u32) -> u32 {
        match self {
            Self::Flat => 0,
            Self::Chain => member - 1,
            Self::Knomial(bits) => {
                let kept = (member.trailing_zeros() / bits + 1) * bits;
                member >> kept << kept
            }
            Self::ReverseBinomial => member ^ (1 << member.ilog2()),
            Self::Binary => {
                let width = 1 << ((member + 1).ilog2() - 1);
                width - 1 + ((member + 1) & (width - 1))
            }
            Self::InOrder => in_order(count, member).parent,
        }
    }

    /// How many of its parent's children come after `member`.
    pub(super) fn later_siblings(self, count: u32, member: u32) -> u32 {
        if self == Self::BINOMIAL {
            return member.trailing_zeros();
        }
        let parent = self.parent(count, member);
        let last_first = (0..self.children(count, parent)).rev();
        last_first.take_while(|&nth| self.child(count, parent, nth) != member).count() as u32
    }

    /// The members in the subtree of any but the root, in a flat or a binomial tree.
    pub(super) fn subtree(self, count: u32, member: u32) -> u32 {
        if self == Self::Flat { 1 } else { (count - member).min(1 << member.trailing_zeros()) }
    }
}

fn bit_length(number: u32) -> u32 {
    u32::BITS - number.leading_zeros()
}

struct Subtree {
    parent: u32,
    size: u32,
}

fn in_order(count: u32, member: u32) -> Subtree {
    let (mut top, mut subtree) = (0, Subtree { parent: 0, size: count });
    while top != member {
        let (parent, second) = (top, subtree.size.div_ceil(2));
        let size;
        (top, size) = if member < top + second {
            (top + 1, second - 1)
        } else {
            (top + second, subtree.size / 2)
        };
        subtree = Subtree { parent, size };
    }
    subtree
}

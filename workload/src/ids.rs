//! Identifiers. Each is its own type, so that a rank is never taken for a node.

/// Declares a newtype over `u32` that indexes a flat array.
#[macro_export]
macro_rules! id {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name($visibility u32);

        impl $name {
            /// The position in an array of such things.
            #[inline]
            $visibility const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<u32> for $name {
            #[inline]
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u32 {
            #[inline]
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A process or UPC thread, numbered within its job.
    pub Rank
}

id! {
    /// An operation's position in its rank's program.
    pub OpId
}

id! {
    /// A communicator or team.
    pub CommId
}

id! {
    /// One collective call, shared by all who take part in it.
    pub CollectiveId
}

impl Rank {
    /// The most ranks in one workload.
    pub const LIMIT: u32 = 1 << 20;
}

impl CommId {
    /// The communicator of all ranks, in order.
    pub const WORLD: Self = Self(0);
}

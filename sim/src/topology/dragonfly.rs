//! The Dragonfly. A router's ports lead to its NICs, then to the rest of its group, then to other groups.

use std::hint::select_unpredictable;
use std::ops::Range;

use tracewind_workload::id;

use super::{
    FarEnd, Formula, LinkClass, Shape, Wiring, across_halves, check_size, product, skip, smallest,
    unskip,
};
use crate::ids::Address;
use crate::{Arrangement, RouterId, Settings, SetupError};

id! {
    /// A Dragonfly group.
    pub GroupId
}

/// A global link, as the group that it leaves sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exit {
    /// The router's position in the group.
    pub(crate) member: u16,
    pub(crate) port: u16,
}

/// Which hop of a minimal route comes next.
#[derive(Clone, Copy)]
pub struct Hop {
    /// The output.
    pub port: u32,
    /// Whether its link is global.
    pub global: bool,
    /// The target is in this group.
    pub last: bool,
}

/// The wiring of a Dragonfly, as arithmetic.
pub struct Dragonfly {
    terminals: u32,
    /// The routers in a group.
    pub members: u32,
    /// The global ports of a router.
    pub global_links: u32,
    /// The groups.
    pub groups: u32,
    /// Links between any two groups.
    parallel: u32,
    arrangement: Arrangement,
    /// Per router, its group and its position there.
    places: Vec<(u16, u16)>,
    /// Per pair of groups, the first link from the one to the other.
    exits: Vec<Exit>,
}

impl Dragonfly {
    pub(super) fn new(settings: &mut Settings, nodes: u32) -> Result<Self, SetupError> {
        // Balanced means as many global links as NICs on a router, and twice as many routers in a group.
        let sizes = |scale: u32| {
            let by_group = settings.routers_per_group.map(|members| members.div_ceil(2));
            let global_links = settings.global_links_per_router.or(by_group).unwrap_or(scale);
            let members = settings.routers_per_group.unwrap_or((2 * global_links).max(1));
            let per_router =
                settings.nodes_per_router.unwrap_or((global_links / settings.nics).max(1));
            [
                per_router,
                members,
                global_links,
                settings.groups.unwrap_or(members * global_links + 1),
            ]
        };
        let least = settings.nodes_per_router.unwrap_or(1) * settings.nics;
        let [per_router, members, global_links, groups] = sizes(smallest(least, |scale| {
            let [per_router, members, global_links, groups] = sizes(scale);
            product([per_router, members, groups]) >= u64::from(nodes)
                && groups <= members * global_links + 1
                && (members.is_multiple_of(settings.rails)
                    || settings.routers_per_group.is_some()
                    || settings.global_links_per_router.is_some())
        }));
        check_groups(members, global_links, groups)?;
        let terminals = per_router * settings.nics;
        let radix = terminals + members - 1 + global_links;
        let nodes = product([per_router, members, groups]);
        check_size(settings, nodes, product([members, groups]), terminals.into(), radix.into())?;
        settings.nodes_per_router = Some(per_router);
        settings.routers_per_group = Some(members);
        settings.global_links_per_router = Some(global_links);
        settings.groups = Some(groups);
        Ok(Self::wired(terminals, [members, global_links, groups], settings.arrangement))
    }

    fn wired(terminals: u32, sizes: [u32; 3], arrangement: Arrangement) -> Self {
        let [members, global_links, groups] = sizes;
        let mut dragonfly = Self {
            terminals,
            members,
            global_links,
            groups,
            parallel: (members * global_links).checked_div(groups - 1).unwrap_or(0),
            arrangement,
            places: (0..members * groups)
                .map(|router| ((router / members) as u16, (router % members) as u16))
                .collect(),
            exits: vec![Exit::default(); (groups * groups) as usize],
        };
        for group in 0..groups {
            for slot in 0..groups - 1 {
                let (target, _) = dragonfly.arranged(group, slot);
                dragonfly.exits[(group * groups + target) as usize] = dragonfly.exit_at(slot);
            }
        }
        dragonfly
    }

    /// Where the `slot`th of a group's links to each other group leads: the group, and the slot there.
    fn arranged(&self, group: u32, slot: u32) -> (u32, u32) {
        let groups = self.groups;
        match self.arrangement {
            Arrangement::Absolute => (unskip(group, slot), skip(unskip(group, slot), group)),
            Arrangement::Palmtree => ((group + groups - slot - 1) % groups, groups - 2 - slot),
            Arrangement::Circulant => {
                let distance =
                    if slot.is_multiple_of(2) { slot / 2 + 1 } else { groups - (slot / 2 + 1) };
                // With an even number of groups, the last slot leads to the opposite group and has no twin.
                ((group + distance) % groups, (slot ^ 1).min(groups - 2))
            }
        }
    }

    /// The same for any of a group's global ports, unless it is unused.
    fn far_slot(&self, group: u32, slot: u32) -> Option<(u32, u32)> {
        (slot < self.global_links_of_group()).then(|| {
            let period = self.groups - 1;
            let (target, far_slot) = self.arranged(group, slot % period);
            (target, slot / period * period + far_slot)
        })
    }

    fn exit_at(&self, slot: u32) -> Exit {
        Exit {
            member: (slot / self.global_links) as u16,
            port: self.global_port(slot % self.global_links) as u16,
        }
    }

    /// A router's group.
    #[inline]
    pub fn group(&self, router: RouterId) -> GroupId {
        GroupId(self.places[router.index()].0.into())
    }

    /// A router's position in its group.
    #[inline]
    pub fn member(&self, router: RouterId) -> u32 {
        self.places[router.index()].1.into()
    }

    /// The router at a position in a group.
    #[inline]
    pub fn router(&self, group: GroupId, member: u32) -> RouterId {
        RouterId(group.0 * self.members + member)
    }

    /// The port from a router to another `member` of its group.
    #[inline]
    pub fn local_port(&self, from: RouterId, member: u32) -> u32 {
        self.terminals + skip(self.member(from), member)
    }

    /// The port of one of a router's global links.
    #[inline]
    pub fn global_port(&self, link: u32) -> u32 {
        self.terminals + self.members - 1 + link
    }

    /// How many of a router's global ports have a cable.
    pub(crate) fn wired_global_links(&self, router: RouterId) -> u32 {
        let wired = self.global_links_of_group();
        wired.saturating_sub(self.member(router) * self.global_links).min(self.global_links)
    }

    /// The cables that leave a group.
    #[inline]
    pub(crate) fn global_links_of_group(&self) -> u32 {
        self.parallel * (self.groups - 1)
    }

    /// The port towards one of the cables that leave the router's group.
    #[inline]
    pub(crate) fn port_towards_link(&self, router: RouterId, link: u32) -> u32 {
        let exit = self.exit_at(link);
        if u32::from(exit.member) == self.member(router) {
            exit.port.into()
        } else {
            self.local_port(router, exit.member.into())
        }
    }

    #[inline]
    pub(crate) fn has_parallel_links(&self) -> bool {
        self.parallel > 1
    }

    /// The near ends of the cables from one group to another.
    pub(crate) fn links_between(
        &self,
        from: GroupId,
        to: GroupId,
    ) -> impl Iterator<Item = (RouterId, u32)> {
        let first = self.slot_of(self.exits[(from.0 * self.groups + to.0) as usize]);
        let exits =
            (0..self.parallel).map(move |copy| self.exit_at(first + copy * (self.groups - 1)));
        exits.map(move |exit| (self.router(from, exit.member.into()), exit.port.into()))
    }

    #[inline]
    fn slot_of(&self, exit: Exit) -> u32 {
        let link = u32::from(exit.port).saturating_sub(self.global_port(0));
        u32::from(exit.member) * self.global_links + link
    }

    /// Whether `router` itself has a cable to another group.
    pub(crate) fn has_link_to(&self, router: RouterId, group: GroupId) -> bool {
        u32::from(self.exit(router, group, |_| 0).member) == self.member(router)
    }

    /// The router at the far end of a port that has a cable.
    pub(crate) fn neighbour(&self, router: RouterId, port: u32) -> RouterId {
        self.far_end(router, port).map_or(router, |far| far.router)
    }

    /// A link from `from`'s group to another. Among parallel links, `choose` picks one of the router's
    /// own, or one of all if it has none.
    #[inline(always)]
    pub(crate) fn exit(
        &self,
        from: RouterId,
        to: GroupId,
        choose: impl FnOnce(u32) -> u32,
    ) -> Exit {
        let first = self.exits[(self.group(from).0 * self.groups + to.0) as usize];
        if self.parallel <= 1 {
            return first;
        }
        let (slot, period) = (self.slot_of(first), self.groups - 1);
        let copies = self.copies(self.member(from), slot);
        self.exit_at(slot + (copies.start + choose(copies.len() as u32)) * period)
    }

    /// Which of the parallel links whose first has this slot a router may use.
    #[inline(never)]
    fn copies(&self, member: u32, slot: u32) -> Range<u32> {
        let before = |member: u32| {
            (member * self.global_links)
                .saturating_sub(slot)
                .div_ceil(self.groups - 1)
                .min(self.parallel)
        };
        Some(before(member)..before(member + 1))
            .filter(|own| !own.is_empty())
            .unwrap_or(0..self.parallel)
    }

    /// The next hop of a minimal route to another router. Among so many parallel global links, `choose` picks one.
    #[inline(always)]
    pub fn hop(&self, from: RouterId, to: RouterId, choose: impl FnOnce(u32) -> u32) -> Hop {
        // Where a packet is on its path cannot be predicted, so nothing here branches on it.
        let ((group, member), (target_group, target)) =
            (self.places[from.index()], self.places[to.index()]);
        let exit = self.exit(from, GroupId(target_group.into()), choose);
        let last = group == target_group;
        let next = select_unpredictable(last, target, exit.member);
        let (global, local_port) =
            (next == member, self.terminals + skip(member.into(), next.into()));
        Hop { port: select_unpredictable(global, exit.port.into(), local_port), global, last }
    }
}

/// Refuses more groups than the global ports of one can reach.
pub(super) fn check_groups(members: u32, global_links: u32, groups: u32) -> Result<(), SetupError> {
    if groups <= members * global_links + 1 {
        return Ok(());
    }
    Err(SetupError::Machine(format!(
        "a group has {} global ports, too few to reach {} other groups; set topology.groups \
         to at most {}, or topology.global_links_per_router to at least {}",
        members * global_links,
        groups - 1,
        members * global_links + 1,
        (groups - 1).div_ceil(members),
    )))
}

/// The routers at the ends of each global cable, where groups have so many `members` with global ports.
pub(super) fn global_cables(
    members: u32,
    global_links: u32,
    groups: u32,
    arrangement: Arrangement,
) -> impl Iterator<Item = [u32; 2]> {
    let wiring = Dragonfly::wired(0, [members, global_links, groups], arrangement);
    let links =
        (0..members * groups).flat_map(move |it| (0..global_links).map(move |link| (it, link)));
    links.filter_map(move |(router, link)| {
        let (group, slot) = (router / members, router % members * global_links + link);
        let (target, far_slot) = wiring.far_slot(group, slot)?;
        (target > group).then_some([router, target * members + far_slot / global_links])
    })
}

impl Wiring for Dragonfly {
    fn routers(&self) -> u32 {
        self.members * self.groups
    }

    fn terminals(&self) -> u32 {
        self.terminals
    }

    fn leaves_per_group(&self) -> u32 {
        self.members
    }

    fn ports(&self, _: RouterId) -> u32 {
        self.global_port(self.global_links)
    }

    fn far_end(&self, router: RouterId, port: u32) -> Option<FarEnd> {
        let (group, member) = (self.group(router), self.member(router));
        let Some(link) = port.checked_sub(self.global_port(0)) else {
            let other = self.router(group, unskip(member, port - self.terminals));
            return Some(FarEnd {
                router: other,
                port: self.local_port(other, member),
                class: LinkClass::Local,
            });
        };
        let (target, slot) = self.far_slot(group.0, member * self.global_links + link)?;
        let entry = self.exit_at(slot);
        Some(FarEnd {
            router: self.router(GroupId(target), entry.member.into()),
            port: entry.port.into(),
            class: LinkClass::Global,
        })
    }

    fn bisection(&self) -> Option<(u64, LinkClass)> {
        Some(match self.groups {
            1 => (across_halves(self.members), LinkClass::Local),
            groups => (across_halves(groups) * u64::from(self.parallel), LinkClass::Global),
        })
    }

    fn block(&self, router: RouterId) -> u32 {
        self.group(router).0
    }

    fn shape(&self, nodes_per_router: u32) -> Shape {
        Shape::Dragonfly { groups: self.groups, routers_per_group: self.members, nodes_per_router }
    }
}

impl Formula for Dragonfly {
    fn direct_port(&self, router: RouterId, to: Address) -> u32 {
        self.hop(router, to.router(), |copies| to.router().0 % copies).port
    }

    fn diameter(&self) -> u32 {
        let local = u32::from(self.members > 1);
        let reaches_all = self.wired_global_links(RouterId(self.members - 1)) >= self.groups - 1;
        if self.groups == 1 { local } else { 1 + local + u32::from(!reaches_all) }
    }
}

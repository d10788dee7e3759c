//! Process groups, and the communicators that they become.

use std::sync::Arc;

use ahash::AHashMap;
use tracewind_workload::{Builder, CommId, Rank};

use crate::error::Parsed;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub(crate) name: Arc<str>,
    /// `None` is everyone.
    pub(crate) members: Option<Arc<[u32]>>,
}

impl Group {
    /// PyTorch's default group.
    pub(crate) fn world() -> Self {
        Self { name: "0".into(), members: None }
    }

    /// PyTorch writes everyone as an empty list.
    pub(crate) fn new(name: &str, members: &[u32]) -> Self {
        Self { name: name.into(), members: (!members.is_empty()).then(|| members.into()) }
    }

    /// The ranks from its first up to the first of the next row like it, or `None` if it is everyone.
    pub(super) fn span(&self) -> Option<u64> {
        self.members.as_ref().map(|members| members.len() as u64 * u64::from(stride(members)))
    }

    /// Lets it reach across a job of `ranks` as it does across the recorded one of `world`, like a data-parallel group
    /// beside tensor-parallel ones. Returns whether it is such a group.
    pub(super) fn resize(&mut self, recorded: u32, world: u32, ranks: u32) -> Parsed<bool> {
        let Some(members) = &self.members else { return Ok(true) };
        let step = stride(members);
        let row = |size: u32| {
            let first = recorded - recorded / step % size * step;
            (0..size).map(move |nth| first.saturating_add(nth * step))
        };
        if self.span() != Some(world.into()) || !row(world / step).eq(members.iter().copied()) {
            return Ok(false);
        }
        if !ranks.is_multiple_of(step) {
            return Err(format!(
                "the ranks of group `{:.60}` are {step} apart, so @ranks has to be a multiple of that",
                self.name
            ));
        }
        self.members = Some(row(ranks / step).collect());
        Ok(true)
    }

    /// The group that `rank` has in a job of `ranks`, where `recorded` has this one. It has to be a row of a grid.
    fn moved(&self, members: &[u32], recorded: u32, rank: u32, ranks: u32) -> Parsed<Vec<u32>> {
        let (size, stride) = (members.len() as u32, stride(members));
        let row = |rank: u32| {
            let first = first_of_row(members, rank);
            (0..size).map(move |nth| first.saturating_add(nth.saturating_mul(stride)))
        };
        if !row(recorded).eq(members.iter().copied()) {
            return Err(format!(
                "the ranks of group `{:.60}` are not evenly spaced, so those of other ranks cannot be told",
                self.name
            ));
        }
        let span = u64::from(size) * u64::from(stride);
        if u64::from(ranks) % span != 0 {
            return Err(format!(
                "group `{:.60}` has {size} ranks that are {stride} apart, so @ranks has to be a multiple of {span}",
                self.name
            ));
        }
        Ok(row(rank).collect())
    }
}

fn stride(members: &[u32]) -> u32 {
    members.get(1).map_or(1, |second| second.abs_diff(members[0]).max(1))
}

/// The first rank of the row that holds `rank`, in a grid of which `members` are a row.
fn first_of_row(members: &[u32], rank: u32) -> u32 {
    rank - rank / stride(members) % members.len() as u32 * stride(members)
}

#[derive(Default)]
pub(super) struct Communicators {
    by_members: AHashMap<Group, CommId>,
    /// By a group's name, the address of its list and the row. That spares each rank a pass over the list.
    by_row: AHashMap<(Arc<str>, usize, u32), CommId>,
}

impl Communicators {
    /// That of `rank`, which acts as `recorded`.
    pub(super) fn find(
        &mut self,
        group: &Group,
        recorded: u32,
        rank: u32,
        job: &mut Builder,
    ) -> Parsed<CommId> {
        let Some(members) = &group.members else { return self.look_up(group, recorded, rank, job) };
        let row = (group.name.clone(), members.as_ptr().addr(), first_of_row(members, rank));
        let comm = match self.by_row.get(&row) {
            Some(&comm) if job.member_number(comm, Rank(rank)).is_some() => comm,
            _ => self.look_up(group, recorded, rank, job)?,
        };
        self.by_row.insert(row, comm);
        Ok(comm)
    }

    fn look_up(
        &mut self,
        group: &Group,
        recorded: u32,
        rank: u32,
        job: &mut Builder,
    ) -> Parsed<CommId> {
        let ranks = job.ranks();
        let members = match &group.members {
            Some(members) if members.iter().copied().eq(0..ranks) => None,
            Some(members) if !members.contains(&recorded) => {
                return Err(format!("rank {recorded} is no member of group `{:.60}`", group.name));
            }
            Some(members) if rank != recorded || members.iter().any(|&member| member >= ranks) => {
                Some(group.moved(members, recorded, rank, ranks)?.into())
            }
            members => members.clone(),
        };
        let group = Group { name: group.name.clone(), members };
        if group == Group::world() {
            return Ok(CommId::WORLD);
        }
        Ok(*self.by_members.entry(group).or_insert_with_key(|group| match &group.members {
            Some(members) => job.communicator(members.iter().copied().map(Rank).collect()),
            None => job.communicator((0..ranks).map(Rank).collect()),
        }))
    }
}

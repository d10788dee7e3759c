//! Joins the members' parts of collectives: the n-th call of each on a communicator is one call.

use ahash::AHashMap;

use crate::collective::{Collective, CollectiveKind, Sizes};
use crate::dag::Workload;
use crate::error::BuildError;
use crate::ids::{CollectiveId, CommId, Rank};
use crate::origin::Origin;
use crate::units::Bytes;

/// One member's view of a collective: `Call::new(CollectiveKind::Broadcast, Bytes(8)).root(2)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    kind: CollectiveKind,
    comm: CommId,
    root: Option<u32>,
    share: Share,
    varying: bool,
}

impl Call {
    /// A collective in the world. If no member names a root, it is member 0.
    pub fn new(kind: CollectiveKind, share: impl Into<Share>) -> Self {
        Self { kind, comm: CommId::WORLD, root: None, share: share.into(), varying: false }
    }

    /// A barrier in the world.
    pub fn barrier() -> Self {
        Self::new(CollectiveKind::Barrier, Share::Unknown)
    }

    /// The same in another communicator.
    pub fn comm(self, comm: CommId) -> Self {
        Self { comm, ..self }
    }

    /// The same with this member of the communicator as root.
    pub fn root(self, member: u32) -> Self {
        Self { root: Some(member), ..self }
    }

    /// The same as a v-form such as `MPI_Gatherv`, which has other algorithms even if its blocks are equal.
    /// [`Share::Each`] says as much.
    pub fn varying(self, varying: bool) -> Self {
        Self { varying, ..self }
    }

    /// Whether this member knows that nobody has any data, though it is no barrier.
    pub fn is_empty(&self) -> bool {
        self.share == Share::Same(Bytes(0)) && self.kind != CollectiveKind::Barrier
    }
}

/// What one member knows of a collective's [`Sizes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Share {
    /// The size for everybody, on which all must agree.
    Same(Bytes),
    /// This member's own block; in an all-to-all, what it sends to every other.
    Own(Bytes),
    /// The block of each member; in an all-to-all, what this member sends to each.
    Each(Vec<Bytes>),
    /// All that this member sends in an all-to-all, and all that it receives. Each peer gets as much of the first,
    /// unless some receive far more than others. Then each gets its share of what all receive.
    Totals {
        /// To all members together.
        sent: Bytes,
        /// From all of them.
        received: Bytes,
    },
    /// Nothing.
    Unknown,
}

impl From<Bytes> for Share {
    fn from(bytes: Bytes) -> Self {
        Self::Same(bytes)
    }
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    /// The world's list stays empty until the end, since the job may grow.
    communicators: Vec<Vec<Rank>>,
    /// Per communicator, its collectives in order.
    sequences: Vec<Vec<CollectiveId>>,
    /// Per rank, how many of the world's collectives it has entered.
    world_entered: Vec<u32>,
    /// Elsewhere, a rank's member number and the same count.
    memberships: AHashMap<(CommId, Rank), (u32, u32)>,
    joints: Vec<Joint>,
}

/// A collective that some members have entered.
#[derive(Debug)]
struct Joint {
    kind: CollectiveKind,
    comm: CommId,
    root: Option<u32>,
    entered: u32,
    varying: bool,
    /// Who entered first, and on which line.
    first: (Rank, u32),
    /// The first single size given.
    common: Option<Bytes>,
    /// The members whose own block differs from it.
    others: Vec<(u32, Bytes)>,
    /// The lists given: every member's in an all-to-all, and otherwise the first.
    lists: Vec<(u32, Vec<Bytes>)>,
    /// The members that give totals, with what they send and receive.
    totals: Vec<(u32, [Bytes; 2])>,
}

impl Calls {
    pub(super) fn add_communicator(&mut self, members: Vec<Rank>) -> CommId {
        self.add_world();
        let comm = CommId(self.communicators.len() as u32);
        self.memberships
            .extend(members.iter().zip(0..).map(|(&rank, member)| ((comm, rank), (member, 0))));
        self.communicators.push(members);
        self.sequences.push(Vec::new());
        comm
    }

    pub(super) fn members(&self, comm: CommId) -> &[Rank] {
        self.communicators.get(comm.index()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn member_number(&self, comm: CommId, rank: Rank) -> Option<u32> {
        self.memberships.get(&(comm, rank)).map(|&(member, _)| member)
    }

    fn add_world(&mut self) {
        if self.communicators.is_empty() {
            self.communicators.push(Vec::new());
            self.sequences.push(Vec::new());
        }
    }

    /// Returns the collective that `rank` enters, and its member number there.
    pub(super) fn enter(
        &mut self,
        rank: Rank,
        line: u32,
        call: Call,
        origin: &Origin,
    ) -> Result<(CollectiveId, u32), BuildError> {
        self.add_world();
        let Call { kind, comm, .. } = call;
        let (member, entered) = if comm == CommId::WORLD {
            if rank.index() >= self.world_entered.len() {
                self.world_entered.resize(rank.index() + 1, 0);
            }
            (rank.0, &mut self.world_entered[rank.index()])
        } else {
            let outsider =
                || origin.invalid(rank, line, format!("it is no member of communicator {comm}"));
            let (member, calls) = self.memberships.get_mut(&(comm, rank)).ok_or_else(outsider)?;
            (*member, calls)
        };
        let sequence = &mut self.sequences[comm.index()];
        if *entered as usize == sequence.len() {
            sequence.push(CollectiveId(self.joints.len() as u32));
            self.joints.push(Joint {
                kind,
                comm,
                root: None,
                entered: 0,
                varying: false,
                first: (rank, line),
                common: None,
                others: Vec::new(),
                lists: Vec::new(),
                totals: Vec::new(),
            });
        }
        let id = sequence[*entered as usize];
        *entered += 1;
        let joint = &mut self.joints[id.index()];
        joint.join(member, call).map_err(|(theirs, mine)| {
            BuildError::Mismatch(format!(
                "in collective number {entered} of communicator {comm}, {} has {theirs}, but {} has {mine}",
                origin.place(joint.first.0, joint.first.1),
                origin.place(rank, line),
            ))
        })?;
        Ok((id, member))
    }

    /// Hands over communicators and collectives, and returns those that somebody never enters.
    pub(super) fn finish(
        mut self,
        workload: &mut Workload,
    ) -> Result<Vec<CollectiveId>, BuildError> {
        self.add_world();
        self.communicators[0] = (0..workload.ranks()).map(Rank).collect();
        workload.communicators = self.communicators;
        workload.collectives.reserve_exact(self.joints.len());
        let mut incomplete = Vec::new();
        for (joint, id) in self.joints.into_iter().zip(0..) {
            let members = workload.members(joint.comm).len();
            let (kind, comm, (rank, line)) = (joint.kind, joint.comm, joint.first);
            let root = joint.root.filter(|_| kind.is_rooted()).unwrap_or(0);
            let sizes = if joint.entered as usize == members {
                joint.sizes(members)
            } else {
                incomplete.push(CollectiveId(id));
                Ok(Sizes::Uniform(Bytes(0)))
            };
            let collective = sizes
                .map(|sizes| Collective { kind, comm, root, sizes })
                .and_then(|collective| collective.validate(members).map(|()| collective))
                .map_err(|cause| workload.origin.invalid(rank, line, cause))?;
            workload.collectives.push(collective);
        }
        Ok(incomplete)
    }
}

impl Joint {
    /// Fails with what the others said and what this member says.
    fn join(&mut self, member: u32, call: Call) -> Result<(), (String, String)> {
        let kind = self.kind;
        if call.kind != kind {
            return Err((kind.to_string(), call.kind.to_string()));
        }
        if let Some(mine) = call.root {
            let theirs = *self.root.get_or_insert(mine);
            if theirs != mine {
                return Err((format!("{kind} with root {theirs}"), format!("root {mine}")));
            }
        }
        self.varying |= call.varying;
        match call.share {
            Share::Same(mine) => {
                let theirs = *self.common.get_or_insert(mine);
                if theirs != mine {
                    return Err((format!("{kind} of {theirs}"), mine.to_string()));
                }
            }
            Share::Own(mine) => {
                if *self.common.get_or_insert(mine) != mine {
                    self.others.push((member, mine));
                }
            }
            Share::Each(mine) => match self.lists.first() {
                Some((_, theirs)) if kind != CollectiveKind::Alltoall => {
                    if *theirs != mine {
                        return Err((format!("{kind} with a list of sizes"), "another".into()));
                    }
                }
                _ => self.lists.push((member, mine)),
            },
            Share::Totals { sent, received } => self.totals.push((member, [sent, received])),
            Share::Unknown => {}
        }
        self.entered += 1;
        Ok(())
    }

    fn sizes(mut self, members: usize) -> Result<Sizes, String> {
        if let Some((_, list)) = self.lists.iter().find(|(_, list)| list.len() != members) {
            return Err(format!("{} has {} sizes for {members} members", self.kind, list.len()));
        }
        if self.kind == CollectiveKind::Alltoall && self.totals.len() == members {
            self.totals.sort_unstable();
            return Ok(spread(&self.totals));
        } else if !self.totals.is_empty() {
            return Err("totals are for an all-to-all in which every member gives them".into());
        }
        let common = self.common.unwrap_or_default();
        if self.kind == CollectiveKind::Alltoall && !self.lists.is_empty() {
            if self.lists.len() != members {
                return Err("only some members of an all-to-all give a size for each peer".into());
            }
            self.lists.sort_unstable_by_key(|&(member, _)| member);
            let mut pairs = Vec::with_capacity(members * members);
            self.lists.into_iter().for_each(|(_, row)| pairs.extend(row));
            return Ok(Sizes::PerPair(pairs.into()));
        }
        let blocks = match self.lists.pop() {
            Some((_, blocks)) => blocks,
            None if self.others.is_empty() && !self.varying => return Ok(Sizes::Uniform(common)),
            None => {
                let mut blocks = vec![common; members];
                self.others.iter().for_each(|&(member, own)| blocks[member as usize] = own);
                blocks
            }
        };
        Ok(Sizes::PerMember(blocks.into()))
    }
}

/// The blocks of an all-to-all, from what each member sends and receives in all.
fn spread(totals: &[(u32, [Bytes; 2])]) -> Sizes {
    let side = |side: usize| totals.iter().map(move |(_, both)| u128::from(both[side].0));
    let (members, all, most) = (totals.len() as u128, side(1).sum::<u128>(), side(1).max());
    // A size for each pair takes much memory, and tells little while no member gets half as much again as the mean.
    if 2 * most.unwrap_or(0) * members <= 3 * all {
        return Sizes::PerMember(
            side(0).map(|sent| Bytes(sent.div_ceil(members) as u64)).collect(),
        );
    }
    let row =
        |sent| side(1).map(move |received| Bytes(u128::div_ceil(sent * received, all) as u64));
    Sizes::PerPair(side(0).flat_map(row).collect())
}

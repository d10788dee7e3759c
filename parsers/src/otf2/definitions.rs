//! The anchor, and the global and local definitions.

use std::rc::Rc;

use ahash::{AHashMap, AHashSet};
use tracewind_workload::{CommId, Rank, Time};

use super::regions::Region;
use super::stream::{Fields, records};
use crate::error::Parsed;
use crate::mpi::{Recording, Scope};
use crate::waits::Instant;

pub(super) struct Anchor {
    pub(super) event_chunk: usize,
    definition_chunk: usize,
    pub(super) creator: String,
}

/// The tool that wrote an archive. Each has its own way with calls and sizes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracer {
    /// Also any tool that is not among the others.
    ScoreP,
    /// It writes every message as blocking, and no collective.
    Tau,
    /// SST's `dumpi2otf2`. It counts as Score-P does out of place, but only the root has a broadcast's size.
    Converter,
    /// It counts one block where Score-P counts all.
    EzTrace,
}

impl Tracer {
    pub(super) fn of(anchor: &Anchor, global: &Global) -> Self {
        match anchor.creator.to_lowercase() {
            // EZTrace 2.0 and the converter do not give their names.
            name if name.contains("eztrace") || name.is_empty() && global.has_eztraces_names => {
                Self::EzTrace
            }
            name if name.is_empty() => Self::Converter,
            name if name.starts_with("tau") => Self::Tau,
            _ => Self::ScoreP,
        }
    }
}

impl Anchor {
    pub(super) fn parse(bytes: &[u8]) -> Parsed<Self> {
        if !super::recognises(bytes) {
            return Err("it is not the anchor file (`.otf2`) of an OTF2 archive".into());
        }
        let mut fields = Fields::open(bytes)?;
        fields.take(10)?;
        let mut chunk = || {
            let size = usize::try_from(fields.fixed()?).ok().filter(|&size| size > 18);
            size.ok_or_else(|| String::from("the size of a chunk is impossible"))
        };
        let (event_chunk, definition_chunk) = (chunk()?, chunk()?);
        if (fields.byte()?, fields.byte()?) != (1, 1) {
            return Err("SION containers and OTF2's own compression are not read; record with SCOREP_TRACING_USE_SION=false".into());
        }
        fields.take(16)?;
        let (_machine, creator) = (fields.text()?, fields.text()?);
        Ok(Self {
            event_chunk,
            definition_chunk,
            creator: String::from_utf8_lossy(creator).into_owned(),
        })
    }
}

/// The kinds of group.
const LOCATIONS: u8 = 4;
const MEMBERS: u8 = 5;
const SELF: u8 = 6;
/// MPI, SHMEM and UPC, the first of which to be present numbers the ranks.
const PARADIGMS: [u8; 3] = [4, 13, 12];
/// The paradigms of the program's own regions.
const USER: u8 = 1;
const COMPILER: u8 = 2;

/// Reads on from a region's name. The first release of OTF2 has no paradigm.
fn paradigm_of_region(mut fields: Fields) -> Option<u8> {
    let (_description, _legacy_kind) = (fields.packed().ok()?, fields.byte().ok()?);
    let (_file_lines_and_name, _role) = (fields.several::<4>().ok()?, fields.byte().ok()?);
    fields.byte().ok()
}

struct Group {
    kind: u8,
    paradigm: u8,
    /// Events name peers by their place in the world, not in this group.
    has_global_peers: bool,
    members: Vec<u64>,
}

/// What events need to know of a communicator or a window.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) scope: Scope,
    /// `None` for a rank's own.
    pub(super) comm: Option<CommId>,
    pub(super) has_global_peers: bool,
}

/// One dimension of a Cartesian communicator.
#[derive(Clone, Copy)]
pub(super) struct Dimension {
    pub(super) size: u32,
    pub(super) is_periodic: bool,
}

#[derive(Default)]
pub(super) struct Global {
    /// The location of each rank.
    pub(super) ranks: Vec<u64>,
    /// By rank, its other threads and its devices.
    pub(super) threads: Vec<Vec<u64>>,
    /// The locations that belong to no rank.
    pub(super) strays: Vec<u64>,
    pub(super) regions: AHashMap<u64, Region>,
    pub(super) region_names: AHashMap<u64, std::sync::Arc<str>>,
    /// The region of each.
    pub(super) calling_contexts: AHashMap<u64, u64>,
    /// By communicator, its dimensions.
    pub(super) grids: AHashMap<u64, Vec<Dimension>>,
    dimensions: AHashMap<u64, Dimension>,
    /// The communicators and windows that join a rank with its threads or devices.
    pub(super) internal: AHashSet<Scope>,
    pub(super) contexts: AHashMap<Scope, Context>,
    pub(super) ticks_per_second: u64,
    has_eztraces_names: bool,
    /// The locations that have no events.
    silent: AHashSet<u64>,
    rank_at: AHashMap<u64, Rank>,
    hosts: Vec<Option<u64>>,
    groups: AHashMap<u64, Group>,
    /// Per paradigm, its locations in order.
    worlds: AHashMap<u8, Vec<u64>>,
    comms: Vec<(u64, u64)>,
    windows: Vec<(u64, u64)>,
    /// The id of each inter-communicator, and its two groups.
    inter_comms: Vec<[u64; 3]>,
}

impl Global {
    pub(super) fn parse(bytes: &[u8], anchor: &Anchor) -> Parsed<Self> {
        let mut global = Self::default();
        let mut strings: AHashMap<u64, Rc<str>> = AHashMap::new();
        let (mut regions, mut processes, mut hosts) =
            (Vec::new(), AHashMap::new(), AHashMap::new());
        records(bytes, anchor.definition_chunk, false, |kind, mut fields| {
            match kind {
                5 => global.ticks_per_second = fields.packed()?,
                10 => drop(
                    strings
                        .insert(fields.packed()?, String::from_utf8_lossy(fields.text()?).into()),
                ),
                13 => {
                    let ([id, _name], _kind, parent) =
                        (fields.several()?, fields.byte()?, fields.packed()?);
                    hosts.insert(id, parent);
                }
                14 => {
                    let ([id, _name], _kind, [events, process]) =
                        (fields.several()?, fields.byte()?, fields.several()?);
                    processes.insert(id, process);
                    global.silent.extend((events == 0).then_some(id));
                }
                15 => {
                    let names = fields.several::<2>()?;
                    regions.push((names, paradigm_of_region(fields)));
                }
                18 => global.group(fields)?,
                22 | 24 => {
                    let [id, _name, parent] = fields.several()?;
                    if kind == 22 { &mut global.comms } else { &mut global.windows }
                        .push((id, parent));
                }
                30 => {
                    let [id, _name, size] = fields.several()?;
                    let size = u32::try_from(size).unwrap_or(u32::MAX).max(1);
                    global
                        .dimensions
                        .insert(id, Dimension { size, is_periodic: fields.byte()? != 0 });
                }
                31 => global.grid(fields)?,
                34 => {
                    let [id, region] = fields.several()?;
                    global.calling_contexts.insert(id, region);
                }
                43 => {
                    let [id, _name, first, second] = fields.several()?;
                    global.inter_comms.push([id, first, second]);
                }
                _ => {}
            }
            Ok(())
        })?;
        if global.ticks_per_second == 0 {
            return Err("it does not define the clock".into());
        }
        let world = PARADIGMS.iter().find_map(|paradigm| global.worlds.get(paradigm));
        global.ranks = world.ok_or("it defines no MPI, SHMEM or UPC ranks")?.clone();
        global.rank_at = global.ranks.iter().copied().zip((0..).map(Rank)).collect();
        if global.rank_at.len() < global.ranks.len() {
            return Err("two ranks share a location".into());
        }
        let rank_in: AHashMap<_, _> = global
            .rank_at
            .iter()
            .filter_map(|(id, &rank)| Some((*processes.get(id)?, rank)))
            .collect();
        let mut others: Vec<_> =
            processes.iter().filter(|(id, _)| !global.rank_at.contains_key(id)).collect();
        others.sort_unstable();
        global.threads = vec![Vec::new(); global.ranks.len()];
        // Where ranks share a process, its other threads cannot be given to one of them.
        let is_clear = rank_in.len() == global.ranks.len();
        for (&id, process) in others {
            match rank_in.get(process).filter(|_| is_clear) {
                Some(rank) => global.threads[rank.index()].push(id),
                None => global.strays.push(id),
            }
        }
        global.has_eztraces_names =
            strings.values().any(|name| name.starts_with("P#") || name.starts_with("EZTrace"));
        global.hosts =
            global.ranks.iter().map(|rank| hosts.get(processes.get(rank)?).copied()).collect();
        global.region_names = regions
            .iter()
            .filter_map(|&([id, name], _)| Some((id, strings.get(&name)?[..].into())))
            .collect();
        // Some tracers call every region the user's, and then only its name can tell.
        let has_paradigms =
            regions.iter().any(|(_, paradigm)| paradigm.is_some_and(|it| PARADIGMS.contains(&it)));
        let region = |&([id, name], paradigm): &([u64; 2], Option<u8>)| {
            let is_own = paradigm == Some(COMPILER) || has_paradigms && paradigm == Some(USER);
            Some((id, if is_own { Region::Other } else { Region::named(strings.get(&name)?) }))
        };
        global.regions = regions.iter().filter_map(region).collect();
        Ok(global)
    }

    fn group(&mut self, mut fields: Fields) -> Parsed<()> {
        let ([id, _name], legacy_kind, count) =
            (fields.several()?, fields.byte()?, fields.packed()?);
        let members = (0..count).map(|_| fields.packed()).collect::<Parsed<Vec<_>>>()?;
        let (kind, paradigm, flags) = match legacy_kind {
            _ if !fields.is_empty() => (fields.byte()?, fields.byte()?, fields.packed()?),
            // Before OTF2 1.2 there was only MPI, and the kinds had another order.
            4 => (MEMBERS, PARADIGMS[0], 0),
            5 => (SELF, PARADIGMS[0], 0),
            6 => (LOCATIONS, PARADIGMS[0], 0),
            _ => return Ok(()),
        };
        match kind {
            LOCATIONS => drop(self.worlds.entry(paradigm).or_insert(members)),
            MEMBERS | SELF => {
                drop(self.groups.insert(
                    id,
                    Group { kind, paradigm, has_global_peers: flags & 1 != 0, members },
                ))
            }
            _ => {}
        }
        Ok(())
    }

    fn grid(&mut self, mut fields: Fields) -> Parsed<()> {
        let ([_id, _name, comm], count) = (fields.several()?, fields.byte()?);
        let ids = (0..count).map(|_| fields.packed()).collect::<Parsed<Vec<_>>>()?;
        let dimensions: Option<_> = ids.iter().map(|id| self.dimensions.get(id).copied()).collect();
        self.grids.extend(dimensions.map(|dimensions| (comm, dimensions)));
        Ok(())
    }

    pub(super) fn is_silent(&self, location: u64) -> bool {
        self.silent.contains(&location)
    }

    /// The members of a group, if all are ranks.
    pub(super) fn ranks_of(&self, group: u64) -> Option<Vec<Rank>> {
        let group = self.groups.get(&group).filter(|group| group.kind == MEMBERS)?;
        let locations = self.worlds.get(&group.paradigm)?;
        let rank = |&member: &u64| self.rank_at.get(locations.get(member as usize)?).copied();
        group.members.iter().map(rank).collect()
    }

    /// Gives the recording its hosts, communicators and windows.
    pub(super) fn define(&mut self, recording: &mut Recording) -> Parsed<()> {
        if !self.hosts.contains(&None) {
            recording.job.hosts(&self.hosts);
        }
        let mut has_world = false;
        for &(id, group_id) in &self.comms {
            let Some(group) = self.groups.get(&group_id) else { continue };
            let mut context =
                Context { scope: Scope::Own, comm: None, has_global_peers: group.has_global_peers };
            if group.kind == MEMBERS {
                let Some(members) = self.ranks_of(group_id) else {
                    self.internal.insert(Scope::Comm(id));
                    continue;
                };
                let is_world = !has_world
                    && members.iter().copied().eq((0..self.ranks.len() as u32).map(Rank));
                has_world |= is_world;
                let comm =
                    if is_world { CommId::WORLD } else { recording.job.communicator(members) };
                context.scope = Scope::Comm(id);
                context.comm = Some(comm);
                recording.define(context.scope, comm);
            }
            self.contexts.insert(Scope::Comm(id), context);
        }
        for &[id, first, second] in &self.inter_comms {
            let Some((own, other)) = self.ranks_of(first).zip(self.ranks_of(second)) else {
                continue;
            };
            let comm = recording.inter_communicator(own, other);
            recording.define(Scope::Comm(id), comm);
            let has_global_peers = self.groups[&first].has_global_peers;
            self.contexts.insert(
                Scope::Comm(id),
                Context { scope: Scope::Comm(id), comm: Some(comm), has_global_peers },
            );
        }
        for &(id, comm) in &self.windows {
            if self.internal.contains(&Scope::Comm(comm)) {
                self.internal.insert(Scope::Window(id));
            }
            let Some(mut context) = self.contexts.get(&Scope::Comm(comm)).copied() else {
                continue;
            };
            if let Some(comm) = context.comm {
                context.scope = Scope::Window(id);
                recording.define(context.scope, comm);
            }
            self.contexts.insert(Scope::Window(id), context);
        }
        Ok(())
    }
}

/// The kinds of id that a location may number in its own way.
#[derive(Clone, Copy)]
pub(super) enum Mapped {
    Region = 3,
    Group = 4,
    Comm = 6,
    Window = 8,
    CallingContext = 10,
}

#[derive(Default)]
pub(super) struct Local {
    ids: AHashMap<(u8, u64), u64>,
    /// Times in order, each with the correction that holds there.
    offsets: Vec<(u64, i64)>,
}

impl Local {
    pub(super) fn parse(bytes: &[u8], anchor: &Anchor) -> Parsed<Self> {
        let mut local = Self::default();
        records(bytes, anchor.definition_chunk, false, |kind, mut fields| {
            match kind {
                5 => {
                    let (mapped, count, has_pairs) =
                        (fields.byte()?, fields.packed()?, fields.byte()? != 0);
                    for position in 0..count {
                        let own = if has_pairs { fields.packed()? } else { position };
                        local.ids.insert((mapped, own), fields.packed()?);
                    }
                }
                6 => local.offsets.push((fields.fixed()?, fields.packed()? as i64)),
                _ => {}
            }
            Ok(())
        })?;
        local.offsets.sort_unstable();
        local.offsets.dedup_by_key(|(time, _)| *time);
        Ok(local)
    }

    pub(super) fn global(&self, mapped: Mapped, id: u64) -> u64 {
        self.ids.get(&(mapped as u8, id)).copied().unwrap_or(id)
    }

    /// How far the correction at `ticks` lies from the first one.
    fn drift(&self, ticks: u64) -> Option<f64> {
        let next = self.offsets.partition_point(|&(time, _)| time < ticks);
        let next = next.min(self.offsets.len().checked_sub(1)?).max(1);
        let ((start, before), &(end, after)) = (self.offsets[next - 1], self.offsets.get(next)?);
        let part = (i128::from(ticks) - i128::from(start)) as f64 / (end - start) as f64;
        Some(
            before.wrapping_sub(self.offsets[0].1) as f64
                + part * after.wrapping_sub(before) as f64,
        )
    }

    /// The time on the clock that all ranks share.
    pub(super) fn instant(&self, ticks: u64, ticks_per_second: u64) -> Instant {
        let offset = self.offsets.first().map_or(0, |&(_, offset)| offset);
        let ticks = i128::from(ticks)
            + i128::from(offset)
            + i128::from(self.drift(ticks).unwrap_or(0.0) as i64);
        (ticks * 1_000_000_000 / i128::from(ticks_per_second)) as Instant
    }

    /// The corrected time from `origin` to `ticks`, for which only the drift of the offsets counts.
    pub(super) fn elapsed(&self, origin: u64, ticks: u64, ticks_per_second: u64) -> Time {
        let correction =
            self.drift(ticks).zip(self.drift(origin)).map_or(0.0, |(now, then)| now - then);
        let ticks = ticks.saturating_sub(origin).saturating_add_signed(correction.round() as i64);
        Time(
            (u128::from(ticks) * 1_000_000_000_000 / u128::from(ticks_per_second))
                .try_into()
                .unwrap_or(u64::MAX),
        )
    }
}

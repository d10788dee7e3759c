//! The calls that make communicators and groups.

use super::calls::{Rank, scope};
use super::record::Record;
use crate::error::Parsed;
use crate::mpi::{Action, Creation, GroupOp, Handle, Scope};

const COMM_NULL: i64 = 1;

impl Rank {
    /// Returns whether the call is one of these.
    pub(super) fn management(&mut self, name: &str, record: &Record) -> Parsed<bool> {
        let create = |parent, new: i64, how: Creation| Action::Create {
            parent: scope(parent),
            new: (new > COMM_NULL).then_some(new as Handle),
            how: how.into(),
        };
        let group = |new: i64, op: GroupOp| Action::Group(new as Handle, op.into());
        let action = match (name, &record.numbers[..], &record.lists[..]) {
            ("Comm_size", &[2, size], _) if size != i64::from(self.ranks) => {
                return Err(format!(
                    "the job had {size} ranks, but there are files of {}",
                    self.ranks
                ));
            }
            ("Comm_size" | "Comm_rank", &[comm, told], _) if matches!(scope(comm), Scope::Comm(handle) if !self.comms.contains_key(&handle)) =>
            {
                let told = Some(told as u32);
                let (size, member) = if name == "Comm_size" { (told, None) } else { (None, told) };
                Action::Describe { comm: comm as Handle, size, member }
            }
            ("Comm_free", &[comm], _) => {
                self.comms.remove(&(comm as Handle));
                Action::Free(comm as Handle)
            }
            ("Intercomm_create", &[local, leader, bridge, remote_leader, tag, new], _) => {
                let (leader, remote_leader) = (leader as u32, remote_leader as u32);
                create(
                    local,
                    new,
                    Creation::Inter { leader, bridge: scope(bridge), remote_leader, tag },
                )
            }
            ("Intercomm_merge", &[parent, high, new], _) => {
                create(parent, new, Creation::Merge { high: high != 0 })
            }
            ("Comm_remote_group", &[comm, new], _) => group(new, GroupOp::RemoteOf(scope(comm))),
            ("Comm_dup" | "Graph_create", &[.., new], _) => {
                create(record.numbers[usize::from(name != "Comm_dup")], new, Creation::Duplicate)
            }
            ("Comm_split", &[parent, colour, key, new], _) => {
                create(parent, new, Creation::Split { colour, key })
            }
            ("Comm_create", &[parent, members, new], _) => {
                create(parent, new, Creation::Group(members as Handle))
            }
            ("Cart_create", &[parent, .., new], [widths, _]) => create(
                parent,
                new,
                Creation::Cartesian(widths.iter().map(|&width| width as u32).collect()),
            ),
            ("Cart_sub", &[_, parent, new], [kept]) => {
                create(parent, new, Creation::Slice(kept.iter().map(|&kept| kept != 0).collect()))
            }
            ("Comm_group", &[comm, new], _) => group(new, GroupOp::Of(scope(comm))),
            ("Win_get_group", &[window, new], _) => {
                group(new, GroupOp::Of(Scope::Window(window as Handle)))
            }
            ("Group_union", &[a, b, new], _) => {
                group(new, GroupOp::Union(a as Handle, b as Handle))
            }
            ("Group_intersection", &[a, b, new], _) => {
                group(new, GroupOp::Intersection(a as Handle, b as Handle))
            }
            ("Group_difference", &[a, b, new], _) => {
                group(new, GroupOp::Difference(a as Handle, b as Handle))
            }
            (
                "Group_incl" | "Group_excl" | "Group_range_incl" | "Group_range_excl",
                &[old, _, new],
                [members],
            ) => {
                let runs = if name.contains("range") {
                    members.as_chunks().0.to_vec()
                } else {
                    members.iter().map(|&member| [member, member, 1]).collect()
                };
                group(
                    new,
                    if name.ends_with("incl") { GroupOp::Include } else { GroupOp::Exclude }(
                        old as Handle,
                        runs,
                    ),
                )
            }
            (
                "Comm_spawn" | "Comm_spawn_multiple" | "Comm_accept" | "Comm_connect" | "Comm_join",
                ..,
            ) => {
                return Err("the trace does not hold the processes of the other job".into());
            }
            _ => return Ok(false),
        };
        if let Action::Create { parent, new: Some(new), how } = &action {
            let is_inter = match (&**how, parent) {
                (Creation::Inter { .. }, _) => true,
                (Creation::Merge { .. }, _) => false,
                (_, parent) => {
                    matches!(parent, Scope::Comm(parent) if self.comms.get(parent) == Some(&true))
                }
            };
            self.comms.insert(*new, is_inter);
        }
        self.log.call(action);
        Ok(true)
    }
}

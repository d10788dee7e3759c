//! Neighbourhood collectives. Score-P writes them as those of all members, and only their names tell them apart.

use tracewind_workload::{Bytes, SendMode};

use super::Process;
use crate::error::Parsed;
use crate::mpi::{Action, Handle, NEIGHBOUR_TAG, Scope};
use crate::otf2::collectives::has_size_for_each_peer;
use crate::otf2::definitions::{Context, Dimension};

impl Process<'_> {
    pub(super) fn is_in_neighbourhood_call(&self) -> bool {
        self.call.starts_with("MPI_Neighbor_") || self.call.starts_with("MPI_Ineighbor_")
    }

    /// Makes room for the messages of a non-blocking one, which only its end describes.
    pub(super) fn post_to_neighbours(&mut self, request: Handle) {
        let dimensions = self.archive.global.grids.values().map(Vec::len).max().unwrap_or(0);
        self.log.post_all(request, vec![Action::Nothing; 4 * dimensions]);
        self.neighbourhoods.insert(request);
    }

    /// The receives and the sends of one in which the rank has `sent` so many bytes.
    pub(super) fn neighbours_messages(
        &mut self,
        operation: u8,
        context: Context,
        sent: u64,
    ) -> Parsed<Vec<Action>> {
        let (job, scope) = (&mut self.job.recording.job, context.scope);
        let grid = match scope {
            Scope::Comm(id) => self.archive.global.grids.get(&id),
            _ => None,
        };
        let member = context.comm.and_then(|comm| job.member_number(comm, self.rank));
        let Some((grid, member)) = grid.zip(member) else {
            if scope != Scope::Own && !self.archive.options.lenient {
                return Err("a neighbourhood collective is on a communicator whose neighbours the archive does not \
                            tell; use `tracewind record`, or `trace.lenient=true` to leave such calls out"
                    .into());
            }
            job.ignore("neighbourhood collectives whose neighbours are not recorded", 1);
            return Ok(Vec::new());
        };
        let peers = neighbours(grid, member);
        job.assume("a neighbourhood collective is a message to each neighbour", 1);
        // Score-P counts a block for the missing neighbours at an edge too.
        let mut blocks = 2 * grid.len();
        if has_size_for_each_peer(operation) {
            job.assume("a neighbourhood alltoallv's total is spread evenly over the neighbours", 1);
            blocks = peers.len();
        }
        let (bytes, tag) = (Bytes(sent / blocks.max(1) as u64), NEIGHBOUR_TAG);
        let receive = |&from: &u32| Action::Recv { scope, from: Some(from), tag: Some(tag) };
        let send = |&to: &u32| Action::Send { scope, to, tag, bytes, mode: SendMode::Standard };
        Ok(peers.iter().map(receive).chain(peers.iter().map(send)).collect())
    }
}

/// The members before and after one along each dimension. MPI numbers them with the last dimension counting fastest.
fn neighbours(grid: &[Dimension], member: u32) -> Vec<u32> {
    let (mut peers, mut stride) = (Vec::new(), 1u64);
    for &Dimension { size, is_periodic } in grid.iter().rev() {
        let (size, member) = (u64::from(size), u64::from(member));
        let own = member / stride % size;
        let ways = [((own + size - 1) % size, own > 0), ((own + 1) % size, own + 1 < size)];
        let places = ways.into_iter().filter(|&(_, is_within)| is_within || is_periodic);
        let members = places
            .map(|(place, _)| (member - own * stride).saturating_add(place.saturating_mul(stride)));
        peers.splice(..0, members.map(|peer| peer.try_into().unwrap_or(u32::MAX)));
        stride = stride.saturating_mul(size);
    }
    peers
}

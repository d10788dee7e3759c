//! Where each node's NICs attach.

use crate::ids::Address;
use crate::{NodeId, RouterId};

/// The NICs by node, and the nodes by NIC. A NIC's *number* counts them all by router and port.
pub(crate) struct Nodes {
    /// Per node, where its NICs begin in `nics`, and at last how many there are.
    first_nics: Vec<u32>,
    nics: Vec<Address>,
    /// Per router that has NICs, the number of its first, and at last how many there are.
    first_numbers: Vec<u32>,
    /// By number, the node and the NIC's position there.
    owners: Vec<(NodeId, u32)>,
}

impl Nodes {
    /// Takes every NIC, node by node. Together they fill the first ports of the first routers.
    pub(crate) fn new(attached: impl Iterator<Item = (NodeId, Address)>) -> Self {
        let (mut first_nics, mut nics, mut first_numbers) = (Vec::new(), Vec::new(), vec![0]);
        for (node, nic) in attached {
            first_nics.resize(node.index() + 1, nics.len() as u32);
            nics.push(nic);
            first_numbers.resize(first_numbers.len().max(nic.router().index() + 2), 0);
            first_numbers[nic.router().index() + 1] += 1;
        }
        first_nics.push(nics.len() as u32);
        for router in 1..first_numbers.len() {
            first_numbers[router] += first_numbers[router - 1];
        }
        let owners = vec![(NodeId(0), 0); nics.len()];
        let mut nodes = Self { first_nics, nics, first_numbers, owners };
        for node in nodes.all() {
            for position in 0..nodes.nics_of(node).len() {
                let number = nodes.number(nodes.nics_of(node)[position]);
                nodes.owners[number as usize] = (node, position as u32);
            }
        }
        nodes
    }

    /// Nodes of `nics` NICs, which fill `leaves` routers of `terminals` ports. Every `rails` routers in a row share
    /// their nodes, whose NICs go to them in turn.
    pub(crate) fn on_rails(leaves: u32, terminals: u32, nics: u32, rails: u32) -> Self {
        let (sharing, on_each) = (terminals / nics * rails, nics / rails);
        let attach = move |node: u32, nic: u32| {
            let router = RouterId(node / sharing * rails + nic % rails);
            (NodeId(node), Address::new(router, node % sharing * on_each + nic / rails))
        };
        let nodes = 0..leaves * (terminals / nics);
        Self::new(nodes.flat_map(|node| (0..nics).map(move |nic| attach(node, nic))))
    }

    pub(crate) fn count(&self) -> u32 {
        self.first_nics.len() as u32 - 1
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.count()).map(NodeId)
    }

    pub(crate) fn nic_count(&self) -> u32 {
        self.nics.len() as u32
    }

    #[inline]
    pub(crate) fn nics_of(&self, node: NodeId) -> &[Address] {
        let (first, end) = (self.first_nics[node.index()], self.first_nics[node.index() + 1]);
        &self.nics[first as usize..end as usize]
    }

    /// The node's NIC at this position, counting on from its first after its last.
    #[inline]
    pub(crate) fn nic(&self, node: NodeId, position: u32) -> Address {
        let own = self.nics_of(node);
        own.get(position as usize).copied().unwrap_or_else(|| own[position as usize % own.len()])
    }

    /// The lowest router that a node is attached to.
    pub(crate) fn home(&self, node: NodeId) -> RouterId {
        self.nics_of(node).iter().map(|nic| nic.router()).min().unwrap_or_default()
    }

    /// How many NICs a router has.
    pub(crate) fn nics_on(&self, router: RouterId) -> u32 {
        match self.first_numbers.get(router.index()..router.index() + 2) {
            Some(&[first, end]) => end - first,
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn number(&self, nic: Address) -> u32 {
        self.first_numbers[nic.router().index()] + nic.port()
    }

    /// The node that has this NIC, and the NIC's position there.
    #[inline]
    pub(crate) fn owner(&self, nic: Address) -> (NodeId, u32) {
        self.owners[self.number(nic) as usize]
    }
}

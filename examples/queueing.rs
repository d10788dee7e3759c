//! A queueing scheme that gives each block of consecutive destinations the next queue.
//!
//! `cargo run --release --example queueing -- compare gen:alltoall,ranks=72 --queueing dbbm,blocks`

use std::num::NonZeroU32;
use std::process::ExitCode;

use tracewind::policy::{Crossing, Policies, QueueingScheme, Setting};

const SIZE: Setting<NonZeroU32> = Setting::new("blocks.size", "2", "The NICs in a block.");

struct Blocks(NonZeroU32);

impl QueueingScheme for Blocks {
    fn queue(&self, packet: &Crossing) -> u32 {
        packet.destination() / self.0
    }
}

pub(crate) fn add(policies: Policies) -> Policies {
    policies
        .queueing("blocks", "By block of destinations.", |_, settings| {
            Ok(Blocks(SIZE.get(settings)))
        })
        .setting(SIZE)
}

pub(crate) fn main() -> ExitCode {
    tracewind::main_with(add(Policies::default()))
}

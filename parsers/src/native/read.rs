//! Reads the native format.

use std::sync::Arc;

use tracewind_workload::{
    Bytes, Collective, CollectiveId, CommId, Edge, Graph, Notes, Op, OpId, Partner, Parts, Program,
    Rank, Sizes, Time, Workload,
};
use xxhash_rust::xxh3::xxh3_64;

use super::{ACCESSES, KINDS, MAGIC, MODES, VERSION, code};
use crate::input::File;
use crate::{Format, LoadError};

pub(crate) fn read(file: &File) -> Result<Workload, LoadError> {
    let bytes = file.bytes()?;
    let damaged = "the file is cut off or damaged: its checksum does not match";
    match bytes.strip_prefix(MAGIC) {
        Some([VERSION, ..]) => {}
        Some([version, ..]) => Err(format!(
            "it has version {version} of the native format, and this Tracewind reads version {VERSION}"
        ))?,
        None if !super::recognises(&bytes) => Err("it is not in the native format")?,
        _ => Err(damaged)?,
    }
    let (content, checksum) = bytes.split_last_chunk().ok_or(damaged)?;
    if xxh3_64(content) != u64::from_le_bytes(*checksum) {
        return Err(damaged.into());
    }
    let mut decoder = Decoder(content.get(MAGIC.len() + 1..).ok_or(damaged)?);
    let parts = decoder.parts().filter(|_| decoder.0.is_empty());
    let offset = content.len() - decoder.0.len();
    Ok(parts.ok_or_else(|| format!("it is malformed at byte {offset}"))?.try_into()?)
}

/// The bytes not yet read. Every method gives `None` for what the writer cannot have written.
struct Decoder<'a>(&'a [u8]);

impl Decoder<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28, 35, 42, 49, 56, 63] {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline(always)]
    fn small(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    #[inline(always)]
    fn near(&mut self, base: u32) -> Option<u32> {
        let coded = self.small()?;
        Some(base.wrapping_add((coded >> 1) ^ (coded & 1).wrapping_neg()))
    }

    /// A number of items. Each takes a byte at least, which bounds what is allocated for them.
    fn count(&mut self) -> Option<usize> {
        self.number()?.try_into().ok().filter(|&count| count <= self.0.len())
    }

    #[inline(always)]
    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = self.count()?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(read(self)?);
        }
        Some(items)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.list(Self::byte)?).ok()
    }

    fn notes(&mut self) -> Option<Notes> {
        Some(self.list(|d| Some((d.text()?, d.number()?)))?.into_iter().collect())
    }

    fn parts(&mut self) -> Option<Parts> {
        let mut parts = Parts { format: Format::Native.to_string(), ..Parts::default() };
        parts.origin.binary = self.number()? != 0;
        parts.assumed = self.notes()?;
        parts.ignored = self.notes()?;
        parts.hosts = Some(self.list(Self::small)?).filter(|hosts| !hosts.is_empty());
        parts.communicators = self.list(|d| d.list(|d| d.small().map(Rank)))?;
        parts.collectives = self.list(Self::collective)?;
        let mut file: Option<Arc<str>> = None;
        for rank in 0..self.small().filter(|&ranks| ranks <= Rank::LIMIT)? {
            if self.number()? != 0 {
                file = Some(self.text()?).filter(|name| !name.is_empty()).map(Arc::from);
            }
            parts.origin.files.push(file.clone());
            parts.origin.tags.push(self.list(Self::small)?);
            parts.programs.push(self.program(rank)?);
        }
        Some(parts)
    }

    fn collective(&mut self) -> Option<Collective> {
        let kind = *KINDS.get(usize::from(self.byte()?))?;
        let (comm, root) = (CommId(self.small()?), self.small()?);
        let sizes = match (self.byte()?, self.list(|d| d.number().map(Bytes))?) {
            (0, sizes) if sizes.len() == 1 => Sizes::Uniform(sizes[0]),
            (1, sizes) => Sizes::PerMember(sizes.into()),
            (2, sizes) => Sizes::PerPair(sizes.into()),
            _ => return None,
        };
        Some(Collective { kind, comm, root, sizes })
    }

    fn program(&mut self, rank: u32) -> Option<Program> {
        let count = self.count()?;
        let mut ops = Vec::with_capacity(count);
        let mut line = 0;
        // A copy on the stack stays in registers.
        let mut local = Decoder(self.0);
        for at in 0..count.try_into().ok()? {
            ops.push(local.op(rank, at, &mut line)?);
        }
        self.0 = local.0;
        let graph = if self.number()? != 0 { Some(self.graph(count)?) } else { None };
        Some(Program { ops, graph })
    }

    fn graph(&mut self, ops: usize) -> Option<Graph> {
        let cpus = self.0.split_off(..ops)?.to_vec();
        let mut graph = Graph { cpus, offsets: Vec::with_capacity(ops + 1), edges: Vec::new() };
        graph.offsets.push(0);
        for at in 0..ops as u32 {
            let coded = self.number()?;
            for _ in 0..coded >> 1 {
                let to = OpId(self.near(at)?);
                graph.edges.push(Edge { to, on_start: coded & 1 != 0 && self.byte()? != 0 });
            }
            graph.offsets.push(graph.edges.len().try_into().ok()?);
        }
        graph.edges.shrink_to_fit();
        Some(graph)
    }

    #[inline(always)]
    fn time(&mut self, first: u8) -> Option<Time> {
        Some(Time(self.number()?) * if first & code::NANOSECONDS != 0 { 1000 } else { 1 })
    }

    #[inline(always)]
    fn partner(&mut self, first: u8, at: u32) -> Option<Partner> {
        Some(if first & code::PARTNER != 0 { OpId(self.near(at)?).into() } else { Partner::NONE })
    }

    #[inline(always)]
    fn line(&mut self, latest: &mut u32) -> Option<u32> {
        *latest = self.near(*latest)?;
        Some(*latest)
    }

    #[inline(always)]
    fn op(&mut self, rank: u32, at: u32, latest_line: &mut u32) -> Option<Op> {
        let first = self.byte()?;
        let blocking = first & code::BLOCKING != 0;
        let variant = usize::from(first >> code::VARIANT_SHIFT);
        Some(match first & code::KIND {
            code::COMPUTE => Op::Compute(self.time(first)?),
            code::FLOPS => Op::Flops(self.time(first)?),
            code::SLEEP => Op::Sleep(self.time(first)?),
            code::UNTIL => Op::Until(self.time(first)?),
            code::SEND => Op::Send {
                to: Rank(self.near(rank)?),
                recv: self.partner(first, at)?,
                bytes: Bytes(self.number()?),
                mode: MODES[variant],
                blocking,
                line: self.line(latest_line)?,
            },
            code::RECV => Op::Recv {
                from: Rank(self.near(rank)?),
                send: OpId(self.near(at)?),
                blocking,
                line: self.line(latest_line)?,
            },
            code::REMOTE => Op::Remote {
                access: ACCESSES[variant],
                target: Rank(self.near(rank)?),
                watcher: self.partner(first, at)?,
                bytes: Bytes(self.number()?),
                blocking,
                line: self.line(latest_line)?,
            },
            code::WATCH => Op::Watch {
                from: Rank(self.near(rank)?),
                write: OpId(self.near(at)?),
                line: self.line(latest_line)?,
            },
            code::COLLECTIVE => Op::Collective {
                id: CollectiveId(self.small()?),
                member: self.near(rank)?,
                blocking,
                line: self.line(latest_line)?,
            },
            code::WAIT => Op::Wait {
                first: OpId(self.near(at)?),
                count: self.small()?,
                line: self.line(latest_line)?,
            },
            _ => return None,
        })
    }
}

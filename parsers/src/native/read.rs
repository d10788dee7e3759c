//! Reads the native format.

use std::io::{BufReader, Read};
use std::sync::Arc;

use tracewind_workload::leb128;
use tracewind_workload::{
    Bytes, Collective, CollectiveId, CommId, Context, ContextId, Contexts, Edge, Graph, Notes, Op,
    OpId, OutOfMemory, Partner, Preamble, Program, Rank, Restorer, Sizes, Time, Workload, hints,
};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{ACCESSES, KINDS, MAGIC, MODES, PLAIN_VERSION, VERSION, code, form};
use crate::error::{Cause, LoadError};
use crate::format::Format;
use crate::input::File;
use crate::options::LoadOptions;

const DAMAGED: &str = "the file is cut off or damaged: its checksum does not match";

/// With its tag, and its share of what checking the workload takes.
const BYTES_PER_OPERATION: u64 = 32;

pub(crate) fn read(file: &File, options: &LoadOptions) -> Result<Workload, LoadError> {
    let mut stream = Stream {
        reader: BufReader::new(file.open()?),
        checksum: Xxh3::new(),
        buffer: Vec::new(),
        offset: 0,
    };
    let head = stream.take(MAGIC.len() as u64 + 1)?;
    let has_contexts = head.last() == Some(&VERSION);
    match head.strip_prefix(MAGIC) {
        Some([PLAIN_VERSION | VERSION]) => {}
        Some([version]) => Err(format!(
            "it has version {version} of the native format, and this Tracewind reads up to version {VERSION}"
        ))?,
        None if !super::recognises(head) => Err("it is not in the native format")?,
        _ => Err(DAMAGED)?,
    }
    // Damage may show as any fault before the checksum is reached, and is then the true cause.
    let error = match stream.workload(has_contexts, options) {
        Err(error) if !matches!(error.cause(), Cause::Memory(_)) => error,
        other => return other,
    };
    match file.bytes()?.split_last_chunk() {
        Some((content, checksum)) if xxh3_64(content).to_le_bytes() == *checksum => Err(error),
        _ => Err(DAMAGED.into()),
    }
}

/// The file, a section at a time.
struct Stream {
    reader: BufReader<Box<dyn Read>>,
    checksum: Xxh3,
    buffer: Vec<u8>,
    offset: usize,
}

impl Stream {
    fn workload(
        &mut self,
        has_contexts: bool,
        options: &LoadOptions,
    ) -> Result<Workload, LoadError> {
        let mut preamble = self.section(|d| d.preamble())?;
        for key in options.set_for_other_formats() {
            let what =
                format!("the setting {key}, which a native trace has to get when it is converted");
            preamble.ignored.insert(what, 1);
        }
        let available = options.memory.unwrap_or(Bytes(u64::MAX));
        let (ranks, mut held) = (preamble.communicators.first().map_or(0, Vec::len) as u64, 0);
        let mut restorer = Restorer::new(preamble)?;
        let mut file: Option<Arc<str>> = None;
        while let Some(rank) = restorer.next_rank() {
            let (tags, program) = self.section(|d| {
                if d.number()? != 0 {
                    file = Some(d.text()?).filter(|name| !name.is_empty()).map(Arc::from);
                }
                Some((d.list(Decoder::small)?, d.program(rank.0)?))
            })?;
            held += program.ops.len() as u64 * BYTES_PER_OPERATION;
            if held > available.0 {
                let needed = Bytes((held / u64::from(rank.0 + 1)).saturating_mul(ranks));
                return Err(OutOfMemory { needed, available }.into());
            }
            restorer.push(program, file.clone(), tags)?;
        }
        if has_contexts {
            restorer.set_contexts(self.section(|d| d.contexts())?)?;
        }
        let checksum = self.checksum.digest().to_le_bytes();
        if self.take(checksum.len() as u64 + 1)? != checksum {
            return Err("it goes on after its last rank".into());
        }
        Ok(restorer.finish()?)
    }

    /// The next bytes, or as many as are left.
    fn take(&mut self, length: u64) -> Result<&[u8], LoadError> {
        self.buffer.clear();
        self.offset += self.reader.by_ref().take(length).read_to_end(&mut self.buffer)?;
        self.checksum.update(&self.buffer);
        Ok(&self.buffer)
    }

    fn section<T>(
        &mut self,
        decode: impl FnOnce(&mut Decoder) -> Option<T>,
    ) -> Result<T, LoadError> {
        let length = self.take(8)?.try_into().map_or(0, u64::from_le_bytes);
        let mut decoder = Decoder(self.take(length)?);
        let (content, left) = (decode(&mut decoder), decoder.0.len());
        let malformed = || format!("it is malformed at byte {}", self.offset - left).into();
        content.filter(|_| left == 0).ok_or_else(malformed)
    }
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
        leb128::read(&mut self.0)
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

    fn preamble(&mut self) -> Option<Preamble> {
        Some(Preamble {
            format: Format::Native.to_string(),
            binary: self.number()? != 0,
            assumed: self.notes()?,
            ignored: self.notes()?,
            hosts: Some(self.list(Self::small)?).filter(|hosts| !hosts.is_empty()),
            communicators: self.list(|d| d.list(|d| d.small().map(Rank)))?,
            collectives: self.list(Self::collective)?,
            library: if self.0.is_empty() { None } else { Some(self.text()?.parse().ok()?) },
        })
    }

    fn contexts(&mut self) -> Option<Contexts> {
        let name = |d: &mut Self| Some(Some(d.text()?).filter(|it| !it.is_empty()).map(Arc::from));
        let changes = |d: &mut Self| {
            let mut line = 0;
            d.list(|d| Some((d.line(&mut line)?, ContextId(d.small()?))))
        };
        Some(Contexts {
            all: self
                .list(|d| Some(Context { operation: name(d)?, site: name(d)?, phase: name(d)? }))?,
            changes: self.list(changes)?,
        })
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
        hints::populate(&ops);
        let mut line = 0;
        // A copy on the stack stays in registers.
        let mut local = Decoder(self.0);
        for at in 0..count.try_into().ok()? {
            ops.push(local.op(rank, at, &mut line)?);
        }
        self.0 = local.0;
        let nics = match self.byte()? {
            form::SEQUENCE => return Some(Program { ops, graph: None }),
            form::GRAPH => Vec::new(),
            form::GRAPH_WITH_NICS => self.list(|d| d.number()?.try_into().ok())?,
            _ => return None,
        };
        let mut graph = self.graph(count)?;
        graph.set_nics(nics);
        Some(Program { ops, graph: Some(graph) })
    }

    fn graph(&mut self, ops: usize) -> Option<Graph> {
        let mut graph = Graph::with_capacity(ops);
        for at in 0..ops as u32 {
            let coded = self.number()?;
            graph.push(if coded & 2 != 0 { self.byte()? } else { 0 });
            for _ in 0..coded >> 2 {
                let to = OpId(self.near(at)?);
                graph.connect(Edge { to, on_start: coded & 1 != 0 && self.byte()? != 0 });
            }
        }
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
            code::KERNEL => Op::Kernel { flops: self.number()?, bytes: Bytes(self.number()?) },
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

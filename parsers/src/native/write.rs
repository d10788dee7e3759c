//! Writes the native format.

use std::io::{self, BufWriter, Write};

use tracewind_workload::leb128;
use tracewind_workload::{Notes, Op, OpId, Partner, Rank, Sizes, Time, Workload};
use xxhash_rust::xxh3::Xxh3;

use super::{ACCESSES, KINDS, MAGIC, MODES, PLAIN_VERSION, VERSION, code, form};

/// Writes `workload` in the native format. Equal workloads give equal bytes.
pub fn save(workload: &Workload, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let mut checksum = Xxh3::new();
    let mut write = |bytes: &[u8]| {
        checksum.update(bytes);
        out.write_all(bytes)
    };
    write(MAGIC)?;
    let has_contexts = !workload.origin().contexts.all.is_empty() || workload.library().is_some();
    write(&[if has_contexts { VERSION } else { PLAIN_VERSION }])?;
    let mut end_section = |encoder: &mut Encoder| {
        write(&(encoder.0.len() as u64).to_le_bytes())?;
        write(&encoder.0).map(|()| encoder.0.clear())
    };
    let mut encoder = Encoder(Vec::new());
    encoder.preamble(workload);
    end_section(&mut encoder)?;
    let origin = workload.origin();
    let mut previous = None;
    for rank in workload.all_ranks() {
        let recorded = workload.recorded_rank(rank).index();
        let file = origin.files.get(recorded).and_then(Option::as_ref);
        encoder.number(file != previous);
        if file != previous {
            encoder.text(file.map_or("", |name| name));
        }
        previous = file;
        encoder
            .list(origin.tags.get(recorded).map_or(&[][..], |tags| tags), |e, &tag| e.number(tag));
        encoder.program(workload, rank);
        end_section(&mut encoder)?;
    }
    if has_contexts {
        encoder.contexts(workload);
        end_section(&mut encoder)?;
    }
    out.write_all(&checksum.digest().to_le_bytes())?;
    out.flush()
}

struct Encoder(Vec<u8>);

fn position<T: PartialEq>(list: &[T], item: T) -> u8 {
    list.iter().position(|other| *other == item).expect("the list has every variant") as u8
}

impl Encoder {
    fn number(&mut self, number: impl Into<u64>) {
        leb128::write(&mut self.0, number.into());
    }

    fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    /// `value` as its distance from `base`, with the sign in the lowest bit.
    fn near(&mut self, base: u32, value: u32) {
        let distance = value.wrapping_sub(base) as i32;
        self.number(((distance << 1) ^ (distance >> 31)) as u32);
    }

    fn text(&mut self, text: &str) {
        self.count(text.len());
        self.0.extend(text.as_bytes());
    }

    fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.count(items.len());
        items.iter().for_each(|item| write(self, item));
    }

    fn notes(&mut self, notes: &Notes) {
        self.count(notes.len());
        for (what, &count) in notes {
            self.text(what);
            self.number(count);
        }
    }

    fn preamble(&mut self, workload: &Workload) {
        self.number(workload.origin().binary);
        self.notes(workload.assumed());
        self.notes(workload.ignored());
        self.list(workload.hosts().unwrap_or_default(), |e, &host| e.number(host));
        self.list(workload.communicators(), |e, members| {
            e.list(members, |e, rank| e.number(rank.0))
        });
        self.list(workload.collectives(), |e, call| {
            e.number(position(&KINDS, call.kind));
            e.number(call.comm.0);
            e.number(call.root);
            let (shape, sizes): (u8, &[_]) = match &call.sizes {
                Sizes::Uniform(size) => (0, std::slice::from_ref(size)),
                Sizes::PerMember(sizes) => (1, sizes),
                Sizes::PerPair(sizes) => (2, sizes),
            };
            e.number(shape);
            e.list(sizes, |e, size| e.number(size.0));
        });
        workload.library().into_iter().for_each(|library| self.text(library.name()));
    }

    fn contexts(&mut self, workload: &Workload) {
        let contexts = &workload.origin().contexts;
        self.list(&contexts.all, |e, context| {
            for name in [&context.operation, &context.site, &context.phase] {
                e.text(name.as_deref().unwrap_or_default());
            }
        });
        let ranks = if contexts.all.is_empty() { 0 } else { workload.ranks() };
        self.number(ranks);
        for rank in (0..ranks).map(Rank) {
            let mut previous_line = 0;
            self.list(&contexts.changes[workload.recorded_rank(rank).index()], |e, &(line, id)| {
                e.near(std::mem::replace(&mut previous_line, line), line);
                e.number(id.0);
            });
        }
    }

    fn program(&mut self, workload: &Workload, rank: Rank) {
        let program = workload.program(rank);
        self.count(program.ops.len());
        let mut previous_line = 0;
        for (at, op) in (0..).zip(workload.ops(rank)) {
            if let Some(line) = self.op(rank.0, at, op) {
                self.near(std::mem::replace(&mut previous_line, line), line);
            }
        }
        let Some(graph) = &program.graph else { return self.number(form::SEQUENCE) };
        if graph.nics().is_empty() {
            self.number(form::GRAPH);
        } else {
            self.number(form::GRAPH_WITH_NICS);
            self.list(graph.nics(), |e, &nic| e.number(nic));
        }
        for at in (0..program.ops.len() as u32).map(OpId) {
            let (cpu, edges) = (graph.cpu(at), graph.successors(at));
            let has_start = edges.clone().any(|edge| edge.on_start);
            self.count(
                edges.clone().count() << 2 | usize::from(cpu > 0) << 1 | usize::from(has_start),
            );
            self.0.extend((cpu > 0).then_some(cpu));
            for edge in edges {
                self.near(at.0, edge.to.0);
                self.0.extend(has_start.then_some(u8::from(edge.on_start)));
            }
        }
    }

    /// Writes all but the line, and returns that.
    fn op(&mut self, rank: u32, at: u32, op: Op) -> Option<u32> {
        let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let mut duration = |kind: u8, Time(ps): Time| {
            self.0.push(kind | flag(ps % 1000 == 0, code::NANOSECONDS));
            self.number(if ps % 1000 == 0 { ps / 1000 } else { ps });
            None
        };
        let (kind, variant, blocking, peer, far, bytes, line) = match op {
            Op::Compute(time) => return duration(code::COMPUTE, time),
            Op::Flops(time) => return duration(code::FLOPS, time),
            Op::Sleep(time) => return duration(code::SLEEP, time),
            Op::Until(time) => return duration(code::UNTIL, time),
            Op::Kernel { flops, bytes } => {
                self.0.push(code::KERNEL);
                self.number(flops);
                self.number(bytes.0);
                return None;
            }
            Op::Collective { id, member, blocking, line } => {
                self.0.push(code::COLLECTIVE | flag(blocking, code::BLOCKING));
                self.number(id.0);
                self.near(rank, member);
                return Some(line);
            }
            Op::Wait { first, count, line } => {
                self.0.push(code::WAIT);
                self.near(at, first.0);
                self.number(count);
                return Some(line);
            }
            Op::Send { to, recv, bytes, mode, blocking, line } => {
                (code::SEND, position(&MODES, mode), blocking, to, recv, Some(bytes), line)
            }
            Op::Remote { access, target, watcher, bytes, blocking, line } => (
                code::REMOTE,
                position(&ACCESSES, access),
                blocking,
                target,
                watcher,
                Some(bytes),
                line,
            ),
            Op::Recv { from, send, blocking, line } => {
                (code::RECV, 0, blocking, from, send.into(), None, line)
            }
            Op::Watch { from, write, line } => {
                (code::WATCH, 0, false, from, write.into(), None, line)
            }
        };
        let flags = flag(blocking, code::BLOCKING) | flag(far != Partner::NONE, code::PARTNER);
        self.0.push(kind | flags | variant << code::VARIANT_SHIFT);
        self.near(rank, peer.0);
        far.get().into_iter().for_each(|far| self.near(at, far.0));
        bytes.into_iter().for_each(|bytes| self.number(bytes.0));
        Some(line)
    }
}

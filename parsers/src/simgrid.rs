//! SimGrid's time-independent traces: one action per line, in one file or in one per rank.

mod action;
mod arguments;
mod collectives;
mod files;
mod halves;
mod naming;
mod numbers;
mod parts;
mod repeats;
mod requests;
mod types;
mod verb;

use std::sync::{Arc, OnceLock};

use nom::IResult;
use tracewind_workload::{BuildError, Builder, Losses, Rank, Time, Workload};

use crate::error::{Cause, LoadError, Parsed};
use crate::input::File;
use crate::options::{LoadOptions, SimgridSyntax};
use crate::text::{Fields, Lines, Miss, excerpt, first_lines, u32};
use action::Action;
pub(crate) use files::{begins_with_action, recognises, recognises_index};
use halves::Balance;
use repeats::{Repeats, Text};
use requests::{Backlog, Keeping};
use verb::Verb;

const LOST_COMMUNICATORS: &str = "SimGrid's format does not record communicators, so collectives on \
    sub-communicators look like the world's and cannot be replayed. Record such a program with \
    `tracewind record`.";

const LOST_HALVES: &str = "SimGrid records no tags for a sendRecv, and no line at all if one of its \
    peers is the null process. Not all of those could be put back; `trace.lenient=true` drops the rest.";

pub(crate) fn read(
    files: &[File],
    new_job: &dyn Fn() -> Builder,
    options: &LoadOptions,
) -> Result<Workload, LoadError> {
    let listed;
    let files = match files {
        [index] if recognises_index(index, &first_lines(&index.head()?)) => {
            listed = files::list(index)?;
            &listed
        }
        _ => files,
    };
    let size = OnceLock::new();
    let mut reader = Reader::new(new_job(), files, options, &size, Keeping::Nothing);
    let mut read = reader.read();
    if let Some(keeping) = reader.needs_keeping().filter(|_| read.is_ok()) {
        reader = Reader::new(new_job(), files, options, &size, keeping);
        read = reader.read();
    }
    read.and_then(|()| reader.finish(options.lenient)).map_err(|error| match error.cause() {
        Cause::Build(BuildError::Mismatch(_)) => error.hint(LOST_COMMUNICATORS),
        Cause::Stall(stall) if stall.involves_collective() => error.hint(LOST_COMMUNICATORS),
        Cause::Stall(_) if reader.losses.tags => error.hint(LOST_HALVES),
        _ => error,
    })
}

struct Reader<'a> {
    job: Builder,
    files: &'a [File],
    options: &'a LoadOptions,
    keeping: Keeping,
    ranks: Vec<Process>,
    /// The buffer of the latest rank to finish, for the next to use.
    spare: Vec<(u32, Action)>,
    /// The arguments of the current line, and its text if that can be learnt.
    numbers: Vec<f64>,
    text: Option<Text>,
    repeats: Repeats,
    /// The number of ranks, once a line has needed it.
    size: &'a OnceLock<usize>,
    /// `Auto` until a line needs it, and then `Tagged` or `Untagged`.
    syntax: SimgridSyntax,
    /// The largest communicator that a line speaks of.
    stated: usize,
    losses: Losses,
    balance: Balance,
    counts: types::Counts,
    /// Those of rank 0 that have no list of counts, which would show the size of their communicator.
    uncertain_collectives: u64,
}

#[derive(Default)]
struct Process {
    /// Which of the files has it.
    file: Option<usize>,
    backlog: Backlog,
    /// Elements whose type is not given are doubles rather than bytes.
    doubles: bool,
    initialised: bool,
    finalised: bool,
}

impl<'a> Reader<'a> {
    fn new(
        job: Builder,
        files: &'a [File],
        options: &'a LoadOptions,
        size: &'a OnceLock<usize>,
        keeping: Keeping,
    ) -> Self {
        Self {
            job,
            files,
            options,
            keeping,
            ranks: Vec::new(),
            spare: Vec::new(),
            numbers: Vec::new(),
            text: None,
            repeats: Repeats::default(),
            size,
            syntax: match options.simgrid_syntax {
                SimgridSyntax::TaggedBytes => SimgridSyntax::Tagged,
                syntax => syntax,
            },
            stated: 0,
            losses: Losses::default(),
            balance: match keeping {
                Keeping::Everything => Balance::of_pairs(),
                Keeping::Nothing | Keeping::Waitalls => Balance::default(),
            },
            counts: types::Counts::default(),
            uncertain_collectives: 0,
        }
    }

    /// What a second reading has to hold back, if the first shows that the trace needs one.
    fn needs_keeping(&mut self) -> Option<Keeping> {
        let is_recorded = self.ranks.iter().all(|process| process.finalised);
        if is_recorded && self.losses.tags && !self.balance.is_even() {
            // Putting lost halves back takes every rank's actions at once.
            return Some(Keeping::Everything);
        }
        self.lower();
        self.ranks.iter().any(|it| it.backlog.has_ended_too_much).then_some(Keeping::Waitalls)
    }

    fn lower(&mut self) {
        for (rank, process) in (0..).map(Rank).zip(&mut self.ranks) {
            process.backlog.lower(&mut self.job, rank);
        }
    }

    fn read_file(&mut self, at: usize) -> Result<(), LoadError> {
        let file = &self.files[at];
        let (mut lines, name) = (Lines::without_comments(file)?, file.name());
        let mut is_empty = true;
        self.repeats.forget();
        loop {
            let (text, before) = (self.read_repeats(&mut lines), lines.number());
            self.job.status()?;
            let Some((number, line)) = lines.next()? else { break };
            is_empty = false;
            // Blank lines and comments are passed over.
            self.text = text.filter(|_| number - before == 1);
            self.line(at, &name, number, line).map_err(|cause| lines.error(cause))?;
        }
        if is_empty { Err(LoadError::at(file, "the file holds no action")) } else { Ok(()) }
    }

    /// Reads on for as long as the lines need no parsing. Returns the text of the next, if that is short.
    #[inline(never)]
    fn read_repeats(&mut self, lines: &mut Lines) -> Option<Text> {
        let compute = self.repeats.compute();
        loop {
            if let Some(compute) = &compute {
                let mut flops = 0;
                while let Some((length, more)) = lines.ahead().and_then(|it| compute.flops(it)) {
                    lines.pass(length);
                    flops += more;
                }
                if flops > 0 {
                    self.push(compute.rank, lines.number(), Action::Flops(Time::from_ns(flops)));
                }
            }
            let (text, length) = Text::of(lines.ahead()?)?;
            let Some(meaning) = self.repeats.meaning(&text) else { return Some(text) };
            lines.pass(length);
            let backlog = &mut self.ranks[meaning.rank.index()].backlog;
            if let Some(call) = &meaning.call {
                backlog.calls.push_back((**call).clone());
            }
            backlog.push(&mut self.job, meaning.rank, lines.number(), &meaning.action);
            self.add(meaning.tally);
        }
    }

    fn finish(&mut self, lenient: bool) -> Result<Workload, LoadError> {
        let has = |rank: u32| self.ranks.get(rank as usize).is_some_and(|it| it.file.is_some());
        // One file with several ranks is no rank's file, and those beside it are other traces.
        let is_whole =
            self.files.len() == 1 && self.ranks.iter().flat_map(|it| it.file).count() > 1;
        if !is_whole && let Some((rank, file)) = files::left_out(self.files, has) {
            let cause = format!("rank {rank} is left out, though {file} lies beside the others");
            return Err(LoadError::from(cause).hint(
                "Give the whole index or the folder, and not one rank's file or an index that is cut off.",
            ));
        }
        self.job.assume(
            "the trace has a single rank, and no others lie beside it",
            (self.ranks.len() == 1).into(),
        );
        let is_cut = |process: &Process| process.initialised && !process.finalised;
        let cuts = self.ranks.iter().filter(|process| is_cut(process)).count();
        self.job.assume("lenient: ranks without `finalize` end early", cuts as u64);
        let cut = self.ranks.iter().position(is_cut).filter(|_| !lenient).map(|rank| {
            let process = &self.ranks[rank];
            let line = process.backlog.line.max(1);
            let place = format!("{}:{line}", self.files[process.file.unwrap_or(0)]);
            LoadError::at(
                place,
                format!("rank {rank} has `init` but no `finalize`: the trace is cut off"),
            )
            .hint("`trace.lenient=true` replays what there is.")
        });
        if self.stated > self.ranks.len() {
            let (stated, found) = (self.stated, self.ranks.len());
            return Err(format!(
                "`comm_size` states {stated} ranks, but those from {found} on are missing"
            )
            .into());
        }
        let some_finalise = self.ranks.iter().any(|process| process.finalised);
        if let (Some(rank), true) = (
            self.ranks.iter().position(|p| p.file.is_none()),
            some_finalise || self.files.len() > 1,
        ) {
            return Err(format!(
                "rank {rank} of {} is missing: no line begins with it",
                self.ranks.len()
            )
            .into());
        }
        let idle = self.ranks.iter().filter(|process| process.file.is_none()).count();
        self.job.assume("ranks without a line do nothing", idle as u64);
        self.counts.report(&mut self.job);
        if self.ranks.len() > 1 {
            let what =
                "collectives are taken for the world's, since SimGrid records no communicators";
            self.job.assume(what, self.uncertain_collectives);
        }
        if let Some(pairs) = self.balance.pairs.take() {
            let mut programs: Vec<_> =
                self.ranks.iter_mut().map(|it| &mut it.backlog.actions).collect();
            let what =
                "a sendRecv with the null process, which has no line, is put back from its peer's";
            self.job.assume(what, pairs.restore(&mut programs));
        }
        self.lower();
        self.job.repair(self.losses);
        let workload = std::mem::take(&mut self.job).finish();
        let Some(cut) = cut else { return Ok(workload?) };
        // With no `finalize` anywhere it may be handwritten, and a stall says more.
        match workload.map(|workload| workload.check()) {
            Err(BuildError::Stall(stall)) | Ok(Err(stall))
                if !some_finalise && self.files.len() == 1 =>
            {
                Err(LoadError::from(stall)
                    .hint("No rank reaches `finalize`: the trace may be cut off."))
            }
            _ => Err(cut),
        }
    }

    #[inline(always)]
    fn push(&mut self, rank: Rank, line: u32, action: Action) {
        self.ranks[rank.index()].backlog.push(&mut self.job, rank, line, &action);
    }

    #[inline(never)]
    fn line(&mut self, file: usize, name: &Arc<str>, line: u32, text: &[u8]) -> Parsed<()> {
        let mut fields = Fields(text);
        let rank = Rank(fields.take("a rank", rank)?);
        if self.ranks.get(rank.index()).is_none_or(|process| process.file != Some(file)) {
            self.meet(rank, file, name)?;
        }
        let word = fields.word("an action")?;
        let verb = Verb::named(word).ok_or_else(|| verb::unknown(word))?;
        let process = &mut self.ranks[rank.index()];
        if process.finalised && verb != Verb::Compute {
            return Err(format!("rank {rank} has `{}` after its `finalize`", excerpt(word)));
        }
        if let Verb::Init | Verb::Finalize = verb {
            self.repeats.forget();
        }
        match verb {
            Verb::Init => {
                process.initialised = true;
                process.doubles = !fields.is_empty();
            }
            Verb::Finalize if process.backlog.is_held() => process.finalised = true,
            Verb::Finalize => {
                process.finalised = true;
                process.backlog.lower(&mut self.job, rank);
                self.job.close(rank);
                self.spare = std::mem::take(&mut process.backlog.actions);
            }
            // Half of all lines are whole numbers of flops.
            Verb::Compute if let Ok(([], flops)) = u32(fields.0) => {
                self.repeats.learn_compute(&text[..text.len() - fields.0.len()], rank);
                self.push(rank, line, Action::Flops(Time::from_ns(flops.into())));
            }
            Verb::Note => {}
            Verb::Size => self.stated = self.stated.max(fields.natural("a number of ranks")?),
            Verb::Unmodelled => self.job.ignore(&String::from_utf8_lossy(word).to_lowercase(), 1),
            _ => self.act(rank, line, verb, fields)?,
        }
        Ok(())
    }

    #[cold]
    fn meet(&mut self, rank: Rank, file: usize, name: &Arc<str>) -> Parsed<()> {
        self.job.grow(u64::from(rank.0) + 1);
        self.job.status().map_err(|error| error.to_string())?;
        self.ranks.resize_with(self.job.ranks() as usize, Process::default);
        let process = &mut self.ranks[rank.index()];
        if let Some(other) = process.file.replace(file) {
            let other = &self.files[other];
            return Err(format!(
                "rank {rank} is also in {other}; if these are separate traces, name one"
            ));
        }
        process.backlog.actions = std::mem::take(&mut self.spare);
        process.backlog.keeping = self.keeping;
        self.job.file(rank, name);
        Ok(())
    }

    /// The number of ranks, which the lists of counts need and no line states.
    fn size(&self) -> usize {
        *self.size.get_or_init(|| {
            let mut last = 0;
            survey(self.files, |rank, _| {
                last = rank.max(last);
                None::<()>
            });
            last as usize + 1
        })
    }

    /// Whether `send 1 5 0` has a tag. Only other lines can tell.
    fn syntax(&mut self) -> SimgridSyntax {
        if self.syntax == SimgridSyntax::Auto {
            let mut hints = verb::Hints::default();
            let proven = survey(self.files, |_, fields| hints.syntax_of(fields));
            self.syntax = proven.unwrap_or_else(|| hints.likelier(&mut self.job));
        }
        self.syntax
    }
}

/// A rank's number. The oldest traces put a name before it, as in `p0`.
#[inline(always)]
fn rank(text: &[u8]) -> IResult<&[u8], u32, Miss> {
    u32(text)
        .or_else(|_| u32(&text[text.iter().take_while(|it| it.is_ascii_alphabetic()).count()..]))
}

/// Looks through all lines until `visit` finds something. Errors are left for the real reading.
fn survey<T>(files: &[File], mut visit: impl FnMut(u32, Fields) -> Option<T>) -> Option<T> {
    files.iter().find_map(|file| {
        let mut lines = Lines::without_comments(file).ok()?;
        loop {
            let mut fields = Fields(lines.next().ok()??.1);
            if let Some(rank) = fields.try_take(rank)
                && let Some(found) = visit(rank, fields)
            {
                return Some(found);
            }
        }
    })
}

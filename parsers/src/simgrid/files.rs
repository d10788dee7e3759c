//! Finds the files of a trace. Nothing in them says how many there are.

use ahash::AHashSet;

use super::rank;
use super::verb::Verb;
use crate::error::LoadError;
use crate::input::File;
use crate::text::{Fields, Lines, first_lines, statements};

pub(crate) fn recognises(head: &[String]) -> bool {
    let verbs = statements(head).map_while(|line| verb_of(line.as_bytes()));
    verbs.into_iter().any(|verb| Verb::named(verb).is_some())
}

pub(crate) fn begins_with_action(head: &[u8]) -> bool {
    verb_of(head).and_then(Verb::named).is_some()
}

/// The word after a line's rank.
fn verb_of(line: &[u8]) -> Option<&[u8]> {
    let mut fields = Fields(line);
    fields.try_take(rank).and_then(|_| fields.word("").ok())
}

/// Whether `file` lists the files of a trace.
pub(crate) fn recognises_index(file: &File, head: &[String]) -> bool {
    let mut named = statements(head).take(4).filter_map(|line| file.refer(line));
    named.any(|file| file.head().is_ok_and(|head| recognises(&first_lines(&head))))
}

/// The files that an index lists.
pub(super) fn list(index: &File) -> Result<Vec<File>, LoadError> {
    let mut lines = Lines::without_comments(index)?;
    let (mut files, mut names) = (Vec::new(), AHashSet::new());
    while let Some((_, line)) = lines.next()? {
        let name = String::from_utf8_lossy(line).into_owned();
        // SimGrid's one-file mode lists the same file for every rank.
        if names.insert(name.clone()) {
            let missing =
                || lines.error(format!("the rank file `{}` is missing", name.escape_debug()));
            files.push(index.refer(&name).ok_or_else(missing)?);
        }
    }
    File::expect(&files);
    Ok(files)
}

/// A file that is named like the trace's and lies beside them, but holds a rank that the trace lacks.
pub(super) fn left_out(files: &[File], has: impl Fn(u32) -> bool) -> Option<(u32, File)> {
    // SimGrid names files `TIME_rank-N.txt`, and leaves those of earlier runs where they are.
    let series = |name: &str| {
        let (before, after) = name.split_at(name.rfind(|it: char| it.is_ascii_digit())? + 1);
        Some([before.trim_end_matches(|it: char| it.is_ascii_digit()), after].map(str::to_owned))
    };
    let last = files.last()?;
    let (own, read) =
        (series(&last.name())?, files.iter().map(File::name).collect::<AHashSet<_>>());
    let others = last.siblings().into_iter().filter(|file| !read.contains(&file.name()));
    others.filter(|file| series(&file.name()).as_ref() == Some(&own)).find_map(|file| {
        let head = first_lines(&file.head().ok()?);
        let rank = Fields(statements(&head).next()?.as_bytes()).try_take(rank)?;
        (recognises(&head) && !has(rank)).then_some((rank, file))
    })
}

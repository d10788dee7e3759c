//! Tells formats apart, and finds the trace among a folder's files.

use std::collections::BTreeSet;

use crate::error::LoadError;
use crate::format::Format;
use crate::input::{File, Input, is_archive};
use crate::text::{excerpt, first_lines};
use crate::{chakra, dumpi, gasnet, goal, kineto, native, otf2, recorder, simgrid, vef};

/// What a file is to its trace.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It holds a whole trace, or names the files that do.
    Whole,
    /// It holds some of the ranks.
    Part,
}

/// The format, and the one file that is or names the trace, or else all its parts.
pub(crate) fn find(input: Input, wanted: Option<Format>) -> Result<(Format, Vec<File>), LoadError> {
    let files = match input {
        Input::Folder(files) => files,
        Input::File(file) => {
            let format = match wanted {
                Some(format) => format,
                None => recognise(&file)?.ok_or_else(|| unknown(&file))?.0,
            };
            return Ok((format, vec![file]));
        }
    };
    let (mut found, mut strays) = (Vec::new(), Vec::new());
    for file in files {
        match recognise(&file) {
            Ok(Some((format, role))) if wanted.is_none_or(|wanted| wanted == format) => {
                found.push((format, role, file));
            }
            other => strays.push((file, other.err())),
        }
    }
    let Some(&(format, ..)) = found.first() else {
        let is_packed = |(file, _): &&(File, _)| file.head().is_ok_and(|head| is_archive(&head));
        if let Some((archive, _)) = strays.iter().find(is_packed) {
            return Err(
                format!("it holds no trace but in archives, such as {archive}; name one").into()
            );
        }
        return Err(strays.into_iter().find_map(|(_, error)| error).unwrap_or_else(|| {
            let what =
                wanted.map_or("any known format".into(), |format| format!("format {format}"));
            format!("it holds no trace of {what}").into()
        }));
    };
    if found.iter().any(|&(other, role, _)| (other, role) == (format, Role::Whole)) {
        found.retain(|&(other, role, _)| (other, role) != (format, Role::Part));
    }
    let apart = |&&(other, role, _): &&(Format, Role, File)| other != format || role == Role::Whole;
    if let Some((.., second)) = found[1..].iter().find(apart) {
        let first = &found[0].2;
        return Err(
            format!("it holds several traces, such as {first} and {second}; name one").into()
        );
    }

    // An empty or damaged rank file would otherwise pass for a stray, and its rank would vanish.
    let parts = found.iter().filter(|(_, role, _)| *role == Role::Part);
    let patterns: BTreeSet<_> = parts.map(|(.., file)| pattern(file)).collect();
    let mut lost = strays.into_iter().filter(|(file, _)| {
        let (folder, name) = pattern(file);
        let unpacked = [".bz", ".z", ".zip", ".lz", ".lzma", ".Z", ".tar", ".tgz", ".br"]
            .map(|it| name.strip_suffix(it));
        let names = unpacked.into_iter().flatten().chain([&*name]);
        let is_found = |whole: &str| found.iter().any(|(.., it)| *it.name() == *whole);
        // A packed copy beside the file itself does no harm.
        names.into_iter().any(|name| patterns.contains(&(folder.clone(), name.to_owned())))
            && !file.name().rsplit_once('.').is_some_and(|(whole, _)| is_found(whole))
    });
    if let Some((file, error)) = lost.next() {
        return Err(error.unwrap_or_else(|| unknown(&file)));
    }
    Ok((format, found.into_iter().map(|(.., file)| file).collect()))
}

/// What the names of one trace's rank files have in common.
fn pattern(file: &File) -> (std::path::PathBuf, String) {
    (file.folder().to_owned(), file.name().replace(|c: char| c.is_ascii_digit(), ""))
}

fn recognise(file: &File) -> Result<Option<(Format, Role)>, LoadError> {
    let head = file.head()?;
    let is_index = || !is_archive(&head) && simgrid::recognises_index(file, &first_lines(&head));
    let by_name = || chakra::split_name(&file.name()).map(|_| (Format::Chakra, Role::Part));
    Ok(recognise_head(&head)
        .or_else(by_name)
        .or_else(|| is_index().then_some((Format::Simgrid, Role::Whole))))
}

/// Whether a file that begins so holds a trace itself.
pub(crate) fn begins_trace(head: &[u8]) -> bool {
    recognise_head(head).is_some()
}

fn recognise_head(head: &[u8]) -> Option<(Format, Role)> {
    if is_archive(head) {
        None
    } else if native::recognises(head) {
        Some((Format::Native, Role::Whole))
    } else if recorder::recognises(head) {
        Some((Format::Recorder, Role::Part))
    } else if otf2::recognises(head) {
        Some((Format::Otf2, Role::Whole))
    } else if dumpi::recognises(head) {
        Some((Format::Dumpi, Role::Part))
    } else if simgrid::begins_with_action(head) {
        // Such a trace has thousands of files, and splitting all their heads into lines would take long.
        Some((Format::Simgrid, Role::Part))
    } else {
        recognise_lines(head, first_lines(head))
    }
}

fn recognise_lines(head: &[u8], text: Vec<String>) -> Option<(Format, Role)> {
    if dumpi::recognises_meta(&text) {
        Some((Format::Dumpi, Role::Whole))
    } else if chakra::recognises(head) {
        Some((Format::Chakra, Role::Part))
    } else if kineto::recognises(&text) {
        Some((Format::Kineto, Role::Part))
    } else if gasnet::recognises(&text) {
        Some((Format::Gasnet, Role::Part))
    } else if vef::recognises(&text) {
        Some((Format::Vef, Role::Whole))
    } else if goal::recognises_binary(head) || goal::recognises(&text) {
        Some((Format::Goal, Role::Whole))
    } else if simgrid::recognises(&text) {
        Some((Format::Simgrid, Role::Part))
    } else {
        None
    }
}

fn unknown(file: &File) -> LoadError {
    let head = file.head().unwrap_or_default();
    let cause: String = match (&head[..], first_lines(&head).first()) {
        ([b'B', b'Z', b'h', ..] | [b'7', b'z', 0xbc, 0xaf, ..], _) => {
            "it is packed with bzip2 or 7-Zip; unpack it, or use gzip, zstd, xz or zip".into()
        }
        _ if is_archive(&head) => "it is an archive among the files of a trace; unpack it".into(),
        (_, None) => "the file is empty".into(),
        (_, Some(line)) if line.starts_with("version https://git-lfs") => {
            "it is a Git LFS pointer; fetch the trace with `git lfs pull`".into()
        }
        (_, Some(line)) if line.contains("entering at walltime") => {
            "it is the text of dumpi2ascii; give the binary DUMPI files instead".into()
        }
        _ if [&b"\"schema\""[..], b"\"nodes\""].iter().all(|key| memchr::memmem::find(&head, key).is_some()) => {
            "it is PyTorch's execution trace, which has no times; give the profiler's trace, or convert both with Chakra".into()
        }
        (_, Some(line)) => format!(
            "line 1, `{}`, begins no known trace format and names no SimGrid file",
            excerpt(line.as_bytes())
        ),
    };
    LoadError::at(file, cause)
}

//! A placement by name, from a file of nodes or hosts, or from a Slurm host list.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracewind_sim::{NodeId, Placement, PlacementPolicy};

use super::frame::{self, Frame};
use super::host_list::{MAX_HOSTS, expand};
use super::text::read_text;
use crate::error::{Error, Place, Result, refuse};

/// Where a job's ranks go.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placing {
    Policy(PlacementPolicy),
    /// Nodes or hosts, and the file that has them unless `name` is the list itself.
    Listed {
        name: String,
        path: Option<PathBuf>,
        placement: Arc<Placement>,
    },
}

/// Whether a text that is no policy and no file is meant as hosts, and not as one of those.
pub(super) fn is_host_list(text: &str) -> bool {
    let is_numbered = text.contains(|it: char| it.is_ascii_digit() || it == ',');
    text.contains('[')
        || is_numbered && !text.contains('/') && (text.contains(',') || !text.contains('.'))
}

impl Placing {
    /// The policy called `name`, or else the file of that name in `folder`, or else the hosts that it lists.
    pub(crate) fn new(name: &str, folder: &Path) -> Result<Self> {
        let path = folder.join(name);
        let (placement, path) = match name.parse() {
            Ok(policy) => return Ok(Self::Policy(policy)),
            Err(_) if !path.exists() && is_host_list(name) => {
                (Placement::Hosts(expand(name, MAX_HOSTS)?), None)
            }
            Err(unknown) if !path.exists() && !name.contains(['.', '/']) => {
                return Err(unknown.into());
            }
            Err(_) => (read_placement(&path)?, Some(path)),
        };
        Ok(Self::Listed { name: name.to_owned(), path, placement: placement.into() })
    }

    pub(super) fn of_frame(frame: &Frame) -> Result<Self> {
        let placement = frame::read_placement(frame)?.into();
        Ok(Self::Listed { name: frame.name.clone(), path: None, placement })
    }

    /// The name as the user wrote it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Policy(policy) => policy.name(),
            Self::Listed { name, .. } => name,
        }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Policy(_) => None,
            Self::Listed { path, .. } => path.as_deref(),
        }
    }

    /// A name that means the same from any folder.
    pub(crate) fn absolute(&self) -> String {
        self.file().map_or_else(|| self.name().to_owned(), |it| absolute(it).display().to_string())
    }

    pub(crate) fn placement(&self) -> Placement {
        match self {
            Self::Policy(policy) => Placement::Policy(*policy),
            Self::Listed { placement, .. } => Placement::clone(placement),
        }
    }
}

/// A path that means the same from any folder. A link stays a link, since an index names the files beside it.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let folder = whole.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(whole.file_name()).map_or(whole.clone(), |(folder, name)| folder.join(name))
}

/// The first line tells whether the file has nodes' numbers or hosts.
fn read_placement(path: &Path) -> Result<Placement> {
    let text = read_text(path)?;
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty()).peekable();
    let blame = |line, error: Error| error.at(Some(&Place { file: path.into(), line }));
    let Some((_, first)) = lines.peek() else {
        refuse!("{} names no node; a placement file has one line per rank", path.display());
    };
    if first.contains(char::is_alphabetic) {
        let mut hosts = Vec::new();
        for (number, line) in lines {
            let more = expand(line, MAX_HOSTS - hosts.len());
            hosts.extend(more.map_err(|error| blame(number, error))?);
        }
        return Ok(Placement::Hosts(hosts));
    }
    let nodes = lines.map(|(number, word)| {
        word.parse().map(NodeId).map_err(|_| {
            let word: String = word.chars().take(40).collect();
            let cause = format!(
                "{word:?} is not a node's number; a placement file has one number on each line, for rank 0, 1 and so on, or else only hosts"
            );
            blame(number, Error::Invalid(cause))
        })
    });
    Ok(Placement::Nodes(nodes.collect::<Result<_>>()?))
}

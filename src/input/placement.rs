//! A placement by name, or from a file of one node per rank.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracewind_sim::{NodeId, Placement, PlacementPolicy};

use super::text::read_text;
use crate::error::{Error, Place, Result, refuse};

/// Where a job's ranks go.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placing {
    Policy(PlacementPolicy),
    File { name: String, path: PathBuf, nodes: Arc<[NodeId]> },
}

impl Placing {
    /// The policy called `name`, or else the file of that name in `folder`.
    pub(crate) fn new(name: &str, folder: &Path) -> Result<Self> {
        let path = folder.join(name);
        match name.parse() {
            Ok(policy) => Ok(Self::Policy(policy)),
            Err(unknown) if !path.exists() && !name.contains(['.', '/']) => Err(unknown.into()),
            Err(_) => Ok(Self::File { name: name.to_owned(), nodes: read_nodes(&path)?, path }),
        }
    }

    /// The name as the user wrote it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Policy(policy) => policy.name(),
            Self::File { name, .. } => name,
        }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Policy(_) => None,
            Self::File { path, .. } => Some(path),
        }
    }

    /// A name that means the same from any folder.
    pub(crate) fn absolute(&self) -> String {
        match self {
            Self::Policy(policy) => policy.name().to_owned(),
            Self::File { path, .. } => absolute(path).display().to_string(),
        }
    }

    pub(crate) fn placement(&self) -> Placement {
        match self {
            Self::Policy(policy) => Placement::Policy(*policy),
            Self::File { nodes, .. } => Placement::Nodes(nodes.to_vec()),
        }
    }
}

/// A path that means the same from any folder. A link stays a link, since an index names the files beside it.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let folder = whole.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(whole.file_name()).map_or(whole.clone(), |(folder, name)| folder.join(name))
}

fn read_nodes(path: &Path) -> Result<Arc<[NodeId]>> {
    let mut nodes = Vec::new();
    for (index, line) in read_text(path)?.lines().enumerate() {
        let word = line.split('#').next().unwrap_or_default().trim();
        if word.is_empty() {
            continue;
        }
        nodes.push(NodeId(word.parse().map_err(|_| {
            let word: String = word.chars().take(40).collect();
            let cause = format!(
                "{word:?} is not a node's number; a placement file has one number on each line, for rank 0, 1 and so on"
            );
            Error::Invalid(cause).at(Some(&Place { file: path.into(), line: index + 1 }))
        })?));
    }
    if nodes.is_empty() {
        refuse!("{} names no node; a placement file has one line per rank", path.display());
    }
    Ok(nodes.into())
}

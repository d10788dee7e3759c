//! Finds the baseline that a user names among a study's lists.

use tracewind_workload::UnknownName;

use crate::error::{Place, Result, refuse};
use crate::input::{Axis, Grid};

/// Values that the baseline has, as the user wrote them.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    pub(super) text: String,
    pub(super) place: Option<Place>,
}

impl Reference {
    /// The axes and choices that the text names. An axis of one value is no part of a comparison.
    pub(super) fn resolve(&self, grid: &Grid) -> Result<Vec<(usize, usize)>> {
        let axes = || grid.axes.iter().enumerate().filter(|(_, axis)| axis.key != "seed");
        let find = |text: &str| {
            let pair = text.split_once('=').map(|(key, value)| (Axis::key(key), value.trim()));
            let mut found = axes().filter_map(|(index, axis)| {
                let named = |name: &str| name == text.trim() || pair == Some((&axis.key, name));
                Some((index, axis.choices.iter().position(|choice| named(&choice.name))?))
            });
            match (found.next(), found.next()) {
                (Some(only), None) => Ok(only),
                (Some(_), Some(_)) => {
                    refuse!("the baseline `{text}` is a value of two lists; write KEY={text}")
                }
                _ => {
                    let of_key =
                        axes().filter(|(_, axis)| pair.is_none_or(|(key, _)| key == axis.key));
                    let names =
                        of_key.flat_map(|(_, axis)| &axis.choices).map(|choice| &*choice.name);
                    Err(UnknownName::new("baseline", text, names).into())
                }
            }
        };
        let mut found = match find(&self.text) {
            Ok(only) => vec![only],
            Err(_) => self.text.split(',').map(find).collect::<Result<_>>()?,
        };
        found.sort_unstable();
        if let Some(&[(axis, _), _]) = found.array_windows().find(|[a, b]| a.0 == b.0 && a != b) {
            refuse!("the baseline names two values of `{}`; give one", grid.axes[axis].key);
        }
        found.retain(|&(axis, _)| grid.axes[axis].choices.len() > 1);
        Ok(found)
    }
}

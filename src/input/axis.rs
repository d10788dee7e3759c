//! A key with the list of values that it takes in turn.

use std::path::Path;

use tracewind_sim::policy::{congestion_policies, queueing_schemes};
use tracewind_sim::{FlowControlKind, Model, PlacementPolicy, Preset, Settings, routings};
use tracewind_workload::{Algorithms, CollectiveKind, Library};

use super::Value;
use super::config::Change;
use super::machine_file::read_machine;
use super::placement::is_host_list;
use crate::error::{Error, Place, Result, refuse};

/// One value of an [`Axis`].
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub(crate) name: String,
    pub(crate) place: Option<Place>,
    pub(super) changes: Vec<Change>,
    /// It came from `all`, so the user will not miss it where it makes no sense.
    pub(super) optional: bool,
    /// Its name is all of its value, so another of that name is the same.
    is_text: bool,
}

impl Choice {
    /// A choice that changes nothing yet.
    pub(crate) fn named(name: &str, place: Option<&Place>) -> Self {
        let (name, place) = (name.to_owned(), place.cloned());
        Self { name, place, changes: Vec::new(), optional: false, is_text: true }
    }

    /// Makes the choice set `key` too. A path in `value` is relative to `folder`.
    pub(crate) fn set(&mut self, key: &str, value: &str, folder: &Path) -> Result<()> {
        self.changes.push(match Axis::key(key) {
            "machine" => Change::Machine(Box::new(read_machine(value, folder)?)),
            key => Change::new(key, value, folder)?,
        });
        Ok(())
    }
}

/// A key and the values that it takes in turn.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub(crate) key: String,
    pub(crate) choices: Vec<Choice>,
}

impl Axis {
    const LIMIT: usize = 10_000;

    pub(crate) fn new(key: &str) -> Self {
        Self { key: Self::key(key).to_owned(), choices: Vec::new() }
    }

    /// The one name of a key that has two.
    pub(crate) fn key(key: &str) -> &str {
        if key.trim() == "queueing.scheme" { "queueing" } else { key.trim() }
    }

    /// Adds a value, or for `all` every name that the key takes.
    pub(crate) fn add(&mut self, value: &str, folder: &Path, place: Option<&Place>) -> Result<()> {
        let all = self.names().filter(|_| value.trim() == "all");
        let optional = all.is_some();
        for name in all.unwrap_or_else(|| vec![value.trim()]) {
            if !self.has(name, true)? {
                let mut choice = Choice { optional, ..Choice::named(name, place) };
                choice.set(&self.key, name, folder).map_err(|error| error.at(place))?;
                self.choices.push(choice);
            }
        }
        if self.choices.len() > Self::LIMIT {
            let cause = format!("`{}` has more than {} values", self.key, Self::LIMIT);
            return Err(Error::Invalid(cause).at(place));
        }
        Ok(())
    }

    /// The same for a value that need not be a text.
    pub(super) fn add_value(&mut self, value: &Value) -> Result<()> {
        let name = value.name();
        if let Value::Text(text) = value {
            return self.add(text, Path::new(""), None);
        }
        self.has(name, false)?;
        let changes = vec![value.change(&self.key)?];
        self.choices.push(Choice { changes, is_text: false, ..Choice::named(name, None) });
        Ok(())
    }

    /// Whether it has this value already. Another one of the same name is refused.
    fn has(&self, name: &str, is_text: bool) -> Result<bool> {
        let earlier = self.choices.iter().find(|choice| choice.name == name);
        if earlier.is_some_and(|earlier| !earlier.is_text || !is_text) {
            refuse!("`{}` has two values that are called `{name}`", self.key);
        }
        Ok(earlier.is_some())
    }

    fn names(&self) -> Option<Vec<&'static str>> {
        macro_rules! names {
            ($type:ty) => {
                <$type>::ALL.iter().map(|choice| choice.name()).collect()
            };
        }
        Some(match &*self.key {
            "machine" => names!(Preset),
            "routing" => routings().map(|routing| routing.name).collect(),
            "queueing" => queueing_schemes().map(|(name, _)| name).collect(),
            "congestion" => congestion_policies().map(|(name, _)| name).collect(),
            "placement" => names!(PlacementPolicy),
            "model" => names!(Model),
            "switch.flow_control" => names!(FlowControlKind),
            "mpi.library" => names!(Library),
            key => {
                let kind: CollectiveKind = key.strip_prefix("collective.")?.parse().ok()?;
                Algorithms::names(kind).collect()
            }
        })
    }
}

/// The values in a list: commas part them, unless they stand within brackets or within a file's name.
/// For a setting that is a list itself, `4,4,4` is one value, and `4x4,8x8` or `[4,4],[8,8]` are two.
pub fn split_list<'a>(key: &str, list: &'a str) -> Vec<&'a str> {
    if is_one_value(key, list) || Path::new(list).is_file() {
        return vec![list];
    }
    let mut depth = 0;
    let parts = list.split(|letter| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        letter == ',' && depth == 0
    });
    parts.collect()
}

/// Whether `key` is a setting that is a list itself, and takes all of `list` as one value.
pub(crate) fn is_one_value(key: &str, list: &str) -> bool {
    if key == "placement" {
        let is_host =
            |part: &str| part.parse::<PlacementPolicy>().is_err() && !Path::new(part).exists();
        return is_host_list(list) && list.split(',').all(is_host);
    }
    let printed = || Settings::default().with(key, list).and_then(|settings| settings.get(key));
    // In a list of routers, an `x` is part of a name.
    let is_several = |value: &str| list.contains('[') || list.contains('x') && !value.contains('"');
    printed().is_ok_and(|value| value.starts_with('[') && !is_several(&value))
}

#[cfg(test)]
mod tests {
    use super::split_list;

    #[test]
    fn commas_part_values_but_not_a_value_that_is_a_list() {
        assert_eq!(split_list("link.latency", "10 ns,20 ns"), ["10 ns", "20 ns"]);
        assert_eq!(split_list("queueing.queues", "2,4"), ["2", "4"]);
        assert_eq!(split_list("topology.widths", "4,4,4"), ["4,4,4"]);
        assert_eq!(split_list("topology.widths", "4x4,8x8"), ["4x4", "8x8"]);
        assert_eq!(split_list("topology.widths", "[4, 4],[16]"), ["[4, 4]", "[16]"]);
        assert_eq!(split_list("link.slow.between", "0-1,3-17"), ["0-1,3-17"]);
        assert_eq!(split_list("switch.failed.list", "x1,x2"), ["x1,x2"]);
        assert_eq!(split_list("placement", "a[1,3],b2"), ["a[1,3],b2"]);
        assert_eq!(split_list("placement", "a[1,3],random"), ["a[1,3]", "random"]);
    }
}

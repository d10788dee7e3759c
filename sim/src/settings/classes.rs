//! The settings that name traffic classes.

use tracewind_workload::UnknownName;

use super::Settings;
use super::value::{Limited, NameList, Value};
use crate::network::Share;

/// The class of a job that names none.
pub(crate) const NORMAL: &str = "normal";

/// A number for each of some classes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ByClass(Vec<(String, f64)>);

impl ByClass {
    fn of(&self, class: &str) -> Option<f64> {
        self.0.iter().find(|(name, _)| name == class).map(|&(_, number)| number)
    }
}

impl Value for ByClass {
    fn read(text: &str) -> Result<Self, String> {
        let mut classes = Self(Vec::new());
        let mistake = || {
            format!(
                "`{text}` is not a list of classes and numbers such as [\"gold: 3\", \"bulk: 1\"]"
            )
        };
        for item in NameList::read(text).map_err(|_| mistake())?.0 {
            let (name, number) = item
                .split_once(':')
                .filter(|(name, _)| !name.trim().is_empty())
                .ok_or_else(mistake)?;
            if classes.of(name.trim()).is_some() {
                return Err(format!("the class `{}` is named twice", name.trim()));
            }
            classes.0.push((name.trim().to_owned(), Value::read(number.trim())?));
        }
        Ok(classes)
    }

    fn print(&self) -> String {
        NameList(self.0.iter().map(|(name, number)| format!("{name}: {number}")).collect()).print()
    }
}

impl Limited<f64> for ByClass {
    fn check(&self, low: &f64, high: &f64) -> Result<(), String> {
        self.0.iter().try_for_each(|(_, number)| number.check(low, high))
    }
}

impl Settings {
    /// The claim of a class that `class.priority` or `class.weight` names.
    pub(crate) fn share_of(&self, class: &str) -> Result<Share, UnknownName> {
        let [priority, weight] =
            [&self.class_priority, &self.class_weight].map(|list| list.of(class));
        if priority.or(weight).is_none() && class != NORMAL {
            let named =
                self.class_priority.0.iter().chain(&self.class_weight.0).map(|(name, _)| &**name);
            return Err(UnknownName::new("traffic class", class, named.chain([NORMAL])));
        }
        Ok(Share {
            priority: priority.unwrap_or(Share::NORMAL.priority),
            weight: weight.unwrap_or(Share::NORMAL.weight),
        })
    }
}

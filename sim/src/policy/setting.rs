//! A setting of a user's own policy.

use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

use crate::Settings;

/// A setting that `--set`, machine files and studies take once it is among the [`Policies`](super::Policies).
#[derive(Clone, Copy, Debug)]
pub struct Setting<T> {
    key: &'static str,
    default: &'static str,
    description: &'static str,
    value: PhantomData<T>,
}

/// The same, whatever its type.
pub(crate) struct OwnKey {
    pub(crate) name: &'static str,
    pub(crate) default: &'static str,
    pub(crate) description: &'static str,
    /// Checks a value, and gives it as it is printed.
    pub(crate) read: fn(&str) -> Result<String, String>,
}

impl<T: FromStr<Err: Display> + Display> Setting<T> {
    /// The key has two parts, as in `detour.bias`. The default is written as a user would write it.
    pub const fn new(key: &'static str, default: &'static str, description: &'static str) -> Self {
        Self { key, default, description, value: PhantomData }
    }

    /// Its value in `settings`.
    ///
    /// # Panics
    ///
    /// If the type cannot read the default, or what it prints itself. Installing the setting checks the default.
    pub fn get(&self, settings: &Settings) -> T {
        let text = settings.own.get(self.key).map_or(self.default, String::as_str);
        text.parse().unwrap_or_else(|error| panic!("{}: `{text}`: {error}", self.key))
    }

    pub(super) fn erased(&self) -> OwnKey {
        let read = |text: &str| match text.parse::<T>() {
            Ok(value) => Ok(value.to_string()),
            Err(error) => Err(format!("`{text}` is refused: {error}")),
        };
        OwnKey { name: self.key, default: self.default, description: self.description, read }
    }
}

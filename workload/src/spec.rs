//! The text that names a pattern or a generator: `name,key=value,...`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::BuildError;
use crate::memory::OutOfMemory;
use crate::names::UnknownName;
use crate::units::Bytes;

/// A pattern or a generator that was refused.
#[derive(Debug, thiserror::Error)]
pub enum GeneratorError {
    /// A name or a parameter does not exist.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// A parameter has a wrong value.
    #[error("parameter `{key}`: {cause}")]
    Value {
        /// The parameter.
        key: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The pattern does not fit its nodes.
    #[error("pattern `{pattern}` {cause}")]
    Unfit {
        /// Its name.
        pattern: &'static str,
        /// What it needs.
        cause: &'static str,
    },
    /// The workload would be too large to hold.
    #[error("that would be {operations} operations, and the limit is {limit}")]
    TooLarge {
        /// About how many it would have.
        operations: u64,
        /// The most that are allowed.
        limit: u64,
    },
    /// The workload would not fit in memory.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// The workload is past another limit.
    #[error(transparent)]
    Build(#[from] BuildError),
}

impl GeneratorError {
    pub(crate) fn value(key: &str, cause: impl Display) -> Self {
        Self::Value { key: key.to_owned(), cause: cause.to_string() }
    }
}

/// The name in a spec.
pub(crate) fn name(spec: &str) -> &str {
    spec.split(',').next().unwrap_or_default().trim()
}

/// The parameters of a spec, over their defaults.
pub(crate) struct Parameters<'a> {
    /// Key, value, and whether the user gave it.
    values: Vec<(&'a str, &'a str, bool)>,
    /// The most memory that the workload may take while it is made.
    pub(crate) memory: Bytes,
}

impl<'a> Parameters<'a> {
    /// `defaults` is `key=value,...`, and lists every key that is allowed.
    pub(crate) fn new(spec: &'a str, defaults: &'a str) -> Result<Self, GeneratorError> {
        let pairs = defaults.split(',').filter_map(|pair| pair.split_once('='));
        let mut values: Vec<_> = pairs.map(|(key, value)| (key, value, false)).collect();
        for pair in spec.split(',').skip(1).map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| GeneratorError::value(pair, "write it as key=value"))?;
            let Some(entry) = values.iter_mut().find(|entry| entry.0 == key.trim()) else {
                return Err(
                    UnknownName::new("parameter", key, values.iter().map(|entry| entry.0)).into()
                );
            };
            if entry.2 {
                return Err(GeneratorError::value(key, "it is given twice"));
            }
            entry.1 = value.trim();
            entry.2 = true;
        }
        Ok(Self { values, memory: Bytes(u64::MAX) })
    }

    pub(crate) fn is_given(&self, key: &str) -> bool {
        self.values.iter().any(|entry| entry.0 == key && entry.2)
    }

    fn text(&self, key: &str) -> &'a str {
        self.values.iter().find(|entry| entry.0 == key).map_or("", |entry| entry.1)
    }

    pub(crate) fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<T, GeneratorError> {
        self.text(key).parse().map_err(|error| GeneratorError::value(key, error))
    }

    pub(crate) fn within<T: FromStr + PartialOrd + Display>(
        &self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Result<T, GeneratorError> {
        let text = self.text(key);
        let cause = || format!("`{text}` is not a value from {} to {}", range.start(), range.end());
        text.parse()
            .ok()
            .filter(|value| range.contains(value))
            .ok_or_else(|| GeneratorError::value(key, cause()))
    }

    pub(crate) fn bytes(&self, key: &str) -> Result<Bytes, GeneratorError> {
        self.get::<Bytes>(key)?;
        self.within(key, Bytes(0)..=Bytes::LIMIT)
    }

    /// Sizes such as `16x16x8`, and their product, which is at most `limit`.
    pub(crate) fn grid(&self, key: &str, limit: u64) -> Result<(Vec<u32>, u64), GeneratorError> {
        let text = self.text(key);
        let sizes: Option<Vec<u32>> =
            text.split(['x', 'X', '×']).map(|size| size.trim().parse().ok()).collect();
        let with_product = sizes.map(|sizes| {
            let product =
                sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
            (sizes, product)
        });
        let cause =
            || format!("`{text}` is not sizes such as `16x16x8`, with a product from 1 to {limit}");
        with_product
            .filter(|(_, product)| (1..=limit).contains(product))
            .ok_or_else(|| GeneratorError::value(key, cause()))
    }
}

//! Choices that users make by name.

/// A name that is not among the valid ones.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {what} `{name}`{hint}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
    hint: String,
}

impl UnknownName {
    /// Refuses `name`, and points to the nearest of `valid`.
    pub fn new<'a>(
        what: &'static str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let name: String = name.chars().take(80).collect();
        let lower = name.to_lowercase();
        let likeness = |other: &str| {
            strsim::normalized_damerau_levenshtein(&lower, other)
                + strsim::sorensen_dice(&lower, other)
        };
        let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let mut hint =
            nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
        if (2..=16).contains(&valid.len()) {
            hint += &format!(" The choices are {}", valid.join(", "));
        }
        Self { what, name, hint }
    }
}

/// Declares an enum that is read from and printed as names. A variant's doc comment is its description for users.
#[macro_export]
macro_rules! named_enum {
    ($(#[$doc:meta])* $visibility:vis enum $type:ident as $what:literal {
        $($(#[doc = $about:literal])+ $variant:ident = $name:literal $(| $alias:literal)*,)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility enum $type {
            $($(#[doc = $about])+ $variant,)+
        }

        impl $type {
            /// Every choice.
            $visibility const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that users write.
            $visibility const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// What the choice means, in a line.
            $visibility const fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($($about),+).trim_ascii(),)+
                }
            }
        }

        impl ::std::str::FromStr for $type {
            type Err = $crate::UnknownName;

            fn from_str(name: &str) -> ::std::result::Result<Self, Self::Err> {
                match name.trim() {
                    $($name $(| $alias)* => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownName::new($what, name, [$($name),+])),
                }
            }
        }

        impl ::std::fmt::Display for $type {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

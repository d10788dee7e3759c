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
    /// Refuses `name`, and points to one of `valid` if that is near.
    pub fn new<'a>(
        what: &'static str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let name: String = name.chars().take(80).collect();
        let nearest = Self::nearest(&name, valid.iter().copied());
        let choices = (1..=24).contains(&valid.len()).then(|| valid.join(", "));
        let hint = match (nearest, choices) {
            (Some(nearest), Some(choices)) if valid.len() > 1 => {
                format!("; did you mean `{nearest}`? The choices are {choices}")
            }
            (Some(nearest), _) => format!("; did you mean `{nearest}`?"),
            (None, Some(choices)) => format!("; the choices are {choices}"),
            (None, None) => format!("; `tracewind list` has every {what}"),
        };
        Self { what, name, hint }
    }

    /// The one of `valid` that `name` was probably meant to be.
    pub fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let valid: Vec<&str> = valid.into_iter().collect();
        let lower = name.chars().take(80).collect::<String>().to_lowercase();
        let distance = |other: &&str| strsim::damerau_levenshtein(&lower, other);
        // A slip in every third letter at most, or the same words shortened or in another order.
        let misspelt = valid.iter().copied().min_by_key(distance).filter(|nearest| {
            distance(nearest) <= (lower.chars().count().max(nearest.len()) / 3).max(1)
        });
        let likeness = |other: &str| strsim::sorensen_dice(&lower, other);
        let is_abbreviated = |other: &str| {
            let mut letters = other.chars();
            lower.get(..2) == other.get(..2) && lower.chars().all(|it| letters.any(|own| own == it))
        };
        let is_part =
            |other: &str| lower.len() > 2 && (other.contains(&lower) || is_abbreviated(other));
        let is_alike = |other: &&str| likeness(other) >= 0.6 || is_part(other);
        let alike = valid.iter().copied().filter(is_alike);
        misspelt.or_else(|| alike.max_by(|a, b| likeness(a).total_cmp(&likeness(b))))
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

#[cfg(test)]
mod tests {
    use super::UnknownName;

    #[test]
    fn a_suggestion_is_made_only_when_it_is_near() {
        let valid = ["dragonfly", "fat-tree", "hyperx", "link.latency", "ugal", "par"];
        let suggestion = |name| {
            let text = UnknownName::new("name", name, valid).to_string();
            text.split_once("did you mean `")
                .map(|(_, rest)| rest.split('`').next().unwrap().to_owned())
        };
        for (typed, meant) in [
            ("fattree", "fat-tree"),
            ("Dragonfyl", "dragonfly"),
            ("ugl", "ugal"),
            ("latency", "link.latency"),
        ] {
            assert_eq!(suggestion(typed).as_deref(), Some(meant));
        }
        for typed in ["torus", "mesh", "ecmp", "slim-fly", "x", ""] {
            assert_eq!(suggestion(typed), None, "{typed}");
        }
    }
}

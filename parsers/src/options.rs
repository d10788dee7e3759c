//! The settings of loading.

use tracewind_workload::{Bytes, QuantityError, UnknownName, Window, WindowError, named_enum};

use crate::format::Format;

named_enum! {
    /// How SimGrid's sends and receives are written.
    pub enum SimgridSyntax as "SimGrid syntax" {
        /// Told from the trace's own lines.
        Auto = "auto",
        /// `send PEER TAG COUNT [TYPE]`, since SimGrid 3.20.
        Tagged = "tagged" | "new",
        /// The same from SimGrid 3.20 to 3.28, which count all but the basic types in bytes.
        TaggedBytes = "tagged-bytes",
        /// `send PEER COUNT [TYPE]`, up to SimGrid 3.19.
        Untagged = "untagged" | "old",
    }
}

named_enum! {
    /// What becomes of the gap after a blocking GASNet operation, which holds both the operation
    /// and the computation that followed.
    pub enum GapRule as "gap rule" {
        /// What the same operation typically took in the recording is subtracted.
        Subtract = "subtract",
        /// All of it is computation.
        Keep = "keep",
        /// None of it is computation.
        Drop = "drop",
    }
}

named_enum! {
    /// Whether the collectives of an OTF2 archive were called with `MPI_IN_PLACE`, which Score-P
    /// counts one block less for, and does not record.
    pub enum InPlace as "choice" {
        /// Told from the sizes.
        Auto = "auto",
        /// None was.
        Never = "never" | "false",
        /// All were whose sizes allow it.
        Always = "always" | "true",
    }
}

/// How to load a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadOptions {
    /// The format, if it is not to be recognised.
    pub format: Option<Format>,
    /// Drop and count the operations that have no counterpart.
    pub lenient: bool,
    /// Keep only this span.
    pub window: Option<Window>,
    /// Keep only this phase of the program, by its level of `MPI_Pcontrol`.
    pub phase: Option<i32>,
    /// How SimGrid's sends and receives are written.
    pub simgrid_syntax: SimgridSyntax,
    /// What becomes of the gap after a blocking GASNet operation.
    pub gasnet_gap: GapRule,
    /// The size of a derived datatype in a SimGrid trace, which does not record it.
    pub simgrid_derived_size: Option<Bytes>,
    /// Whether the collectives of an OTF2 archive were called in place.
    pub otf2_in_place: InPlace,
    /// The size of an element in a Chakra trace from STAGE, which counts elements.
    pub chakra_element_size: Option<Bytes>,
    /// Lets one rank of a training trace stand for so many, unless the trace has just those.
    pub ranks: Option<u32>,
    /// The memory beyond which those copies, and a native file, are refused. Either can be far larger than its input.
    pub memory: Option<Bytes>,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            format: None,
            lenient: false,
            window: None,
            phase: None,
            simgrid_syntax: SimgridSyntax::Auto,
            gasnet_gap: GapRule::Subtract,
            simgrid_derived_size: None,
            otf2_in_place: InPlace::Auto,
            chakra_element_size: None,
            ranks: None,
            memory: None,
        }
    }
}

/// A key or a value that [`LoadOptions::set`] does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    /// An unknown key or choice.
    #[error(transparent)]
    Name(#[from] UnknownName),
    /// A malformed size.
    #[error(transparent)]
    Size(#[from] QuantityError),
    /// A malformed phase.
    #[error("`{0}` is neither a level of MPI_Pcontrol, such as 2, nor `all`")]
    Phase(String),
    /// A malformed window.
    #[error(transparent)]
    Window(#[from] WindowError),
}

impl LoadOptions {
    /// Every key, with what it means.
    pub const KEYS: &[(&str, &str)] = &[
        ("trace.format", "The format of the trace, or `auto` to recognise it"),
        ("trace.lenient", "Drop and count the operations that have no counterpart"),
        ("trace.window", "Replay only a span, such as `10 ms..20 ms` or `25%..75%`, or `all`"),
        (
            "trace.phase",
            "Replay only the phase that began with this level of MPI_Pcontrol, or `all`",
        ),
        (
            "trace.simgrid_syntax",
            "`tagged` since SimGrid 3.29, `tagged-bytes` since 3.20, `untagged` before, or `auto`",
        ),
        (
            "trace.gasnet_gap",
            "The gap after a blocking GASNet operation: `subtract` its usual time, `keep` or `drop`",
        ),
        (
            "trace.simgrid_derived_size",
            "The size of a derived datatype, which SimGrid does not record, or `unknown`",
        ),
        (
            "trace.otf2_in_place",
            "Whether collectives used MPI_IN_PLACE: `always`, `never`, or `auto` to tell by their sizes",
        ),
        (
            "trace.chakra_element_size",
            "The size of an element in a trace from STAGE, or `unknown` for 1 B",
        ),
    ];

    /// Sets one of [`KEYS`](Self::KEYS) from text.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), OptionError> {
        match (key, value.trim()) {
            ("trace.format", "auto") => self.format = None,
            ("trace.format", name) => self.format = Some(name.parse()?),
            ("trace.lenient", "true") => self.lenient = true,
            ("trace.lenient", "false") => self.lenient = false,
            ("trace.lenient", other) => Err(UnknownName::new("value", other, ["true", "false"]))?,
            ("trace.window", "all") => self.window = None,
            ("trace.window", span) => self.window = Some(span.parse()?),
            ("trace.phase", "all") => self.phase = None,
            ("trace.phase", level) => {
                self.phase = Some(level.parse().map_err(|_| OptionError::Phase(level.to_owned()))?)
            }
            ("trace.simgrid_syntax", name) => self.simgrid_syntax = name.parse()?,
            ("trace.gasnet_gap", name) => self.gasnet_gap = name.parse()?,
            ("trace.simgrid_derived_size", "unknown") => self.simgrid_derived_size = None,
            ("trace.simgrid_derived_size", size) => self.simgrid_derived_size = Some(size.parse()?),
            ("trace.chakra_element_size", "unknown") => self.chakra_element_size = None,
            ("trace.chakra_element_size", size) => self.chakra_element_size = Some(size.parse()?),
            ("trace.otf2_in_place", name) => self.otf2_in_place = name.parse()?,
            _ => Err(UnknownName::new("setting", key, Self::KEYS.iter().map(|(key, _)| *key)))?,
        }
        Ok(())
    }

    /// The keys that are set, of those that only tell how to read one of the formats other than the native one.
    pub(crate) fn set_for_other_formats(&self) -> impl Iterator<Item = &str> {
        let keys = Self::KEYS.iter().map(|&(key, _)| key);
        let general = ["trace.format", "trace.lenient", "trace.window", "trace.phase"];
        keys.filter(move |key| !general.contains(key) && self.get(key) != Self::default().get(key))
    }

    /// The value of a key as [`set`](Self::set) reads it; empty for an unknown key.
    pub fn get(&self, key: &str) -> String {
        match key {
            "trace.format" => self.format.map_or("auto", Format::name).into(),
            "trace.lenient" => self.lenient.to_string(),
            "trace.window" => self.window.map_or("all".into(), |window| window.to_string()),
            "trace.phase" => self.phase.map_or("all".into(), |level| level.to_string()),
            "trace.simgrid_syntax" => self.simgrid_syntax.to_string(),
            "trace.gasnet_gap" => self.gasnet_gap.to_string(),
            "trace.simgrid_derived_size" => {
                self.simgrid_derived_size.map_or("unknown".into(), |size| size.to_string())
            }
            "trace.chakra_element_size" => {
                self.chakra_element_size.map_or("unknown".into(), |size| size.to_string())
            }
            "trace.otf2_in_place" => self.otf2_in_place.to_string(),
            _ => String::new(),
        }
    }
}

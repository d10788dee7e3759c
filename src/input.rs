//! What users write: settings and lists of them, jobs, and machine and placement files.

mod config;
mod document;
mod grid;
mod job;
mod machine_file;
mod placement;
mod text;

pub(crate) use config::Config;
pub(crate) use document::{Item, read_document};
pub use grid::Grid;
pub(crate) use grid::{Axis, Choice, POLICIES, label};
pub use job::{JobSpec, Source};
pub use machine_file::machine_file;
pub(crate) use machine_file::settings_file;
pub(crate) use placement::Placing;

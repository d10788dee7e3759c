//! What users write: settings and lists of them, jobs, and machine and placement files.

mod axis;
mod config;
mod document;
mod fabric;
mod frame;
mod grid;
mod host_list;
mod job;
mod machine_file;
mod measurements;
mod placement;
mod source;
mod text;
mod value;

pub use axis::split_list;
pub(crate) use axis::{Axis, Choice, is_one_value};
pub(crate) use config::Config;
pub(crate) use document::{Item, read_document};
pub use frame::{Frame, Operations};
pub use grid::Grid;
pub(crate) use grid::{POLICIES, label};
pub use job::JobSpec;
pub(crate) use machine_file::settings_file;
pub use machine_file::{changed_settings_file, machine_file};
pub use measurements::read_measurements;
pub(crate) use placement::{Placing, absolute};
pub use source::{Built, Source};
pub use value::{MachineSpec, Value};

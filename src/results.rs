//! Results as tables, and the folder that holds them.

mod combination;
mod details;
mod draft;
mod figures;
mod file;
mod folder;
mod manifest;
mod parquet;
mod saved;
mod table;
mod traffic;

pub(crate) use combination::{distinct, setting_columns};
pub(crate) use details::{Details, messages_table};
pub(crate) use draft::Draft;
pub(crate) use figures::{Figures, PATH_PARTS, latency_columns};
pub(crate) use file::temporary_in;
pub use file::{check_file, write_file};
pub use folder::Output;
pub(crate) use folder::{DRAFTS, REPORT};
pub(crate) use manifest::{Kind, Manifest};
pub(crate) use saved::Saved;
pub use table::Table;
pub(crate) use table::table;
pub use traffic::save_inspection;
pub(crate) use traffic::traffic_blocks;

/// The version of the tables' layout. It rises only when a column changes its meaning or goes away.
pub const SCHEMA_VERSION: u32 = 1;

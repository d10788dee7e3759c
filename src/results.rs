//! Results as tables, and the folder that holds them.

mod file;
mod folder;
mod measured;
mod parquet;
mod table;
mod traffic;

pub(crate) use file::temporary_in;
pub use file::{check_file, write_file};
pub use folder::Output;
pub(crate) use folder::{DRAFTS, Draft, Kind, Manifest, Saved};
pub(crate) use measured::{Details, Figures, PATH_PARTS, latency_columns, messages_table};
pub use table::Table;
pub(crate) use table::table;
pub use traffic::save_inspection;
pub(crate) use traffic::traffic_blocks;

/// The version of the tables' layout. It rises only when a column changes its meaning or goes away.
pub const SCHEMA_VERSION: u32 = 1;

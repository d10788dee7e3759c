//! Results as tables, and the folder that holds them.

mod calls;
mod combination;
mod details;
mod draft;
mod figures;
mod file;
mod folder;
mod frame;
mod lock;
mod manifest;
mod parquet;
mod rows;
mod tables;
mod traffic;
mod verdict;

pub(crate) use calls::{CallFigures, CallKey};
pub(crate) use combination::{distinct, fixed_settings, setting_columns};
pub(crate) use details::{Details, messages_table};
pub(crate) use draft::Draft;
pub(crate) use figures::{COMPUTE_BOUND, Figures, PATH_PARTS, latency_columns};
pub use file::{check_file, spare_inputs, write_file};
pub use folder::Output;
pub(crate) use folder::{DRAFTS, REPORT, SAVED_NAME_LENGTH};
pub use frame::json_rows;
pub(crate) use frame::{counts, flags, ids, reals, texts};
pub(crate) use lock::Lock;
pub(crate) use manifest::{Kind, Manifest};
pub(crate) use rows::{Rows, table};
pub use tables::Tables;
pub(crate) use traffic::{exact_traffic, save_inspection, traffic_blocks};
pub(crate) use verdict::ties;
pub use verdict::why_no_winner;

/// The version of the tables' layout. It rises only when a column changes its meaning or goes away.
pub const SCHEMA_VERSION: u32 = 1;

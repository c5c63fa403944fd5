//! The vocabulary that servers and clients share, as `apimachinery` is upstream. It does no I/O.
//!
//! - [`Status`] is every error that the API returns, and [`FieldError`] one cause of a 422.
//! - [`LabelSelector`] and [`FieldSelector`] parse and match selectors.
//! - [`Quantity`] is an amount such as `100m` or `1.5Gi`; [`BigQuantity`] is exact at any size.
//! - [`names`] validates and generates names, [`time`] reads and writes times and Go durations, and
//!   [`cron`] reads a CronJob's schedule.
//!
//! Each module can be read alone.

mod api_version;
pub mod cron;
mod field_error;
mod field_selector;
mod label_selector;
pub mod names;
mod quantity;
mod status;
pub mod time;
pub mod well_known;

pub use api_version::compare_versions;
pub use field_error::{FieldError, Problem};
pub use field_selector::{FieldRequirement, FieldSelector};
pub use label_selector::{LabelSelector, Operator, Requirement, SelectorError};
pub use quantity::{BigQuantity, Quantity, QuantityError};
pub use status::{Cause, Details, GroupResource, Status};

//! The vocabulary that servers and clients share: names, selectors, quantities, times, schedules and `Status` errors.

pub mod cron;
mod field_error;
mod field_selector;
mod label_selector;
pub mod names;
mod quantity;
mod status;
pub mod time;

pub use field_error::{FieldError, Problem};
pub use field_selector::{FieldRequirement, FieldSelector};
pub use label_selector::{LabelSelector, Operator, Requirement, SelectorError};
pub use quantity::{BigQuantity, Quantity, QuantityError};
pub use status::{Cause, Details, GroupResource, Status};

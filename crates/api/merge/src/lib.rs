//! Patches, field ownership and server-side apply, on JSON values and without I/O.
//!
//! [`json_patch()`], [`merge_patch`] and [`strategic_merge_patch`] change an object in place.
//! [`apply()`] is server-side apply, and [`track_update`] keeps `metadata.managedFields` right for
//! every other write. Both take a [`Writer`], which says who writes and in which version.
//!
//! Start with `apply.rs`. It lays the configuration over the live object (`overlay`), removes what
//! its manager no longer applies (`prune`), and moves fields between managers (`ownership`). Sets
//! of fields stay in the `FieldsV1` form that objects carry (`field_set`).

mod apply;
mod changes;
mod configuration;
mod error;
mod field_set;
mod json_patch;
mod last_applied;
mod managers;
mod mutation;
mod overlay;
mod ownership;
mod prune;
mod raw;
mod scale;
mod shape;
mod step;
mod strategic;
mod strategic_list;
mod writer;

pub use self::json_patch::{OperationError, json_patch, json_patch_operations, merge_patch};
pub use apply::{Force, apply};
pub use error::{ApplyError, Conflict, PatchError};
pub use managers::{managers_are_valid, same_but_for_manager_times, same_but_for_managers};
pub use mutation::{Duplicates, MutationError, merge_configuration};
pub use ownership::track_update;
pub use raw::{replay_json_patch, replay_merge_patch};
pub use scale::{merge_scale_managers, scale_managers};
pub use strategic::strategic_merge_patch;
pub use writer::{Ownable, Versions, Writer};

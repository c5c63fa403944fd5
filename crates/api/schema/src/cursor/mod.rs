//! Typed access to objects in canonical form, so that a misspelt field name fails a test.
//!
//! A [`Cursor`] reads. One that comes from a [`Report`] also knows its path, and validation reports
//! bad fields through it (`checks.rs`). An [`Editor`] writes, and makes what it is given canonical;
//! a [`PlainEditor`] writes what is canonical already.

mod checks;
mod editor;
mod plain_editor;
mod read;
mod report;

pub use editor::Editor;
pub use plain_editor::PlainEditor;
pub use read::{Cursor, is_zero};
pub use report::Report;

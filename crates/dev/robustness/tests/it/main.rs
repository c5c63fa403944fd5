//! Input that is not clean: damaged on purpose, or saved by somebody's editor.

mod fuzz;
mod saved_files;

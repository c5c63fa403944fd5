//! Which Kubernetes skiff plays: a [`Version`], its feature [`Gate`]s and its API versions.
//!
//! The user's [`Settings`] are resolved once, at start, to a [`Release`], which is then handed down. A rule asks it for
//! a gate. For a change that Kubernetes made without a gate, the rule's crate names a [`Span`] in its `changes.rs`.
//!
//! ```
//! use skiff_release::{Gate, Settings, Version};
//!
//! let mut settings = Settings::default();
//! settings.version = Some(Version::V1_34);
//! settings.feature_gates.push(("ImageVolume".into(), true));
//!
//! let release = settings.resolve(None)?;
//! assert!(release.on(Gate::ImageVolume));
//! assert!(!release.on(Gate::StrictIPCIDRValidation));
//! # Ok::<(), skiff_release::Error>(())
//! ```
//!
//! `generated/` holds Kubernetes' facts, and `support.rs` says which gates skiff can switch.

mod api;
mod gate;
#[rustfmt::skip]
mod generated;
mod release;
mod settings;
mod support;
mod version;

pub use api::{Api, is_builtin_group};
pub use gate::{Stage, State};
pub use generated::gates::Gate;
pub use release::Release;
pub use settings::{Error, Settings};
pub use version::{Span, UnknownVersion, Version};

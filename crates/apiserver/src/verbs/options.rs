//! The query parameters of a create, an update or a patch.

use http::header::USER_AGENT;
use skiff_merge::Force;
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_value::{Value, json};

use crate::web::{Request, Verb, media};

const MAX_MANAGER_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct WriteOptions<'a> {
    pub(super) is_patch: bool,
    pub(crate) dry_run: bool,
    /// The field manager.
    pub(crate) manager: &'a str,
    pub(crate) force: Force,
    /// `fieldManager` and `fieldValidation` as they were given.
    given_manager: &'a str,
    pub(crate) validation: &'a str,
}

impl<'a> WriteOptions<'a> {
    /// Those of the server's own writes.
    pub(super) const INTERNAL: Self = Self {
        is_patch: false,
        dry_run: false,
        manager: "kube-apiserver",
        force: Force::No,
        given_manager: "",
        validation: "",
    };

    pub(super) fn read(request: &'a Request, verb: Verb) -> Result<Self, Status> {
        let query = &request.query;
        let given_manager = query.text("fieldManager");
        let options = Self {
            is_patch: verb == Verb::Patch,
            dry_run: query.all("dryRun").next().is_some(),
            manager: if given_manager.is_empty() {
                manager_from_user_agent(request)
            } else {
                given_manager
            },
            force: if query.flag("force") == Some(true) {
                Force::Yes
            } else {
                Force::No
            },
            given_manager,
            validation: query.text("fieldValidation"),
        };

        let errors = options.validate(request, verb);
        if errors.is_empty() {
            return Ok(options);
        }
        let kind = match verb {
            Verb::Create => "CreateOptions",
            Verb::Update => "UpdateOptions",
            _ => "PatchOptions",
        };
        Err(invalid_options(kind, &errors))
    }

    fn validate(&self, request: &Request, verb: Verb) -> Vec<FieldError> {
        let mut errors = Vec::from_iter(dry_run_error(request.query.all("dryRun")));
        let mut refuse =
            |path: &str, problem, detail: &str| errors.push(FieldError::new(path, problem, detail));

        let manager = self.given_manager;
        let is_apply = verb == Verb::Patch && media::body_type(request) == media::APPLY_PATCH;
        if is_apply && manager.is_empty() {
            refuse(
                "fieldManager",
                Problem::Required,
                "is required for apply patch",
            );
        }

        if verb == Verb::Patch && !is_apply && request.query.flag("force").is_some() {
            refuse(
                "force",
                Problem::Forbidden,
                "may not be specified for non-apply patch",
            );
        }

        if manager.len() > MAX_MANAGER_BYTES {
            refuse(
                "fieldManager",
                Problem::TooLong,
                "may not be more than 128 bytes",
            );
        }

        if !manager.chars().all(is_printable) {
            refuse(
                "fieldManager",
                Problem::Invalid(manager.into()),
                "must hold only printable characters",
            );
        }

        if !matches!(self.validation, "" | "Ignore" | "Warn" | "Strict") {
            let supported = r#"supported values: "", "Ignore", "Strict", "Warn""#;
            refuse(
                "fieldValidation",
                Problem::NotSupported(self.validation.into()),
                supported,
            );
        }
        errors
    }

    /// The options object that webhooks are shown.
    pub(super) fn to_value(self, kind: &str) -> Value {
        let given = |text: &'a str| Some(text).filter(|text| !text.is_empty());
        let mut options = json!({"kind": kind, "apiVersion": "meta.k8s.io/v1"});
        let rest = json!({
            "dryRun": self.dry_run.then_some(["All"]),
            "fieldManager": given(self.given_manager),
            "fieldValidation": given(self.validation),
        });
        skiff_merge::merge_patch(&mut options, &rest);
        options
    }
}

/// The product's name, such as `kubectl` in `kubectl/v1.34.3`.
fn manager_from_user_agent<'r>(request: &'r Request) -> &'r str {
    let product = request
        .header(USER_AGENT)
        .split('/')
        .next()
        .unwrap_or_default()
        .trim_matches('\t');
    &product[..product.floor_char_boundary(MAX_MANAGER_BYTES)]
}

/// Rust's debug form escapes the same characters beyond ASCII that Go calls unprintable, and a leading accent.
fn is_printable(letter: char) -> bool {
    if letter.is_ascii() {
        !letter.is_ascii_control()
    } else {
        format!(" {letter}").escape_debug().count() == 2
    }
}

pub(super) fn dry_run_error<'v>(mut values: impl Iterator<Item = &'v str>) -> Option<FieldError> {
    let other = values.find(|value| *value != "All")?;
    Some(FieldError::new(
        "dryRun",
        Problem::NotSupported(json!([other])),
        r#"supported values: "All""#,
    ))
}

pub(super) fn invalid_options(kind: &str, errors: &[FieldError]) -> Status {
    Status::invalid(GroupResource("meta.k8s.io", kind), "", errors)
}

//! The steps between mutating and validating admission, around a kind's strategy.

use skiff_merge::Ownable;
use skiff_meta::FieldError;
use skiff_schema::{Cursor, Editor, Report, Type};
use skiff_value::Value;

use super::changes;
use super::kind::Kind;
use super::metadata;
use super::resource::{Property, Resource};
use super::strategy::{Context, Strategy};

/// How writes to one endpoint are treated.
pub struct Rules {
    /// The kind's own part.
    pub strategy: Box<dyn Strategy>,
    /// The fields that a write here can change. Those under `Except` are restored before the strategy runs; with
    /// `Only`, the strategy restores the rest.
    pub ownable: Ownable,
}

impl Rules {
    pub(crate) fn new(strategy: impl Strategy + 'static, ownable: Ownable) -> Self {
        Self {
            strategy: Box::new(strategy),
            ownable,
        }
    }

    /// Prepares and validates a defaulted object for a create, or for an update of `old`. Only some `warnings` come
    /// with a refusal.
    pub fn admit(
        &self,
        resource: &Resource,
        new: &mut Value,
        old: Option<&Value>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) -> Result<(), Vec<FieldError>> {
        let ty = &resource.kind.ty;
        let old = old.map(|old| Cursor::new(old, ty));

        let mut early = Vec::new();
        match old {
            None => {
                early = self.early_warnings(new, ty, context);
                self.prepare_create(resource, &mut Editor::new(new, ty), context);
            }
            Some(old) => self.prepare_update(resource, &mut Editor::new(new, ty), old, context),
        }

        self.validate(resource, new, old, context, warnings)?;
        let (advice, _) = Report::gather(|report| {
            let mut warnings = early.clone();
            self.strategy.warnings(
                Cursor::reporting(new, ty, report),
                old,
                context,
                &mut warnings,
            );
            warnings
        });
        warnings.extend(advice);

        self.strategy.finish(&mut Editor::new(new, ty));
        // Kubernetes defaults once more as it reads back what it stored.
        resource.kind.apply_defaults(new);
        Ok(())
    }

    fn early_warnings(&self, new: &Value, ty: &Type, context: &Context) -> Vec<String> {
        let (warnings, _) = Report::gather(|report| {
            let mut warnings = Vec::new();
            self.strategy.early_warnings(
                Cursor::reporting(new, ty, report),
                context,
                &mut warnings,
            );
            warnings
        });
        warnings
    }

    fn validate(
        &self,
        resource: &Resource,
        new: &Value,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) -> Result<(), Vec<FieldError>> {
        let is_main = std::ptr::eq(self, &resource.rules);
        let (advice, mut findings) = Report::gather(|report| {
            let new = Cursor::reporting(new, &resource.kind.ty, report);
            let old_metadata = old.map(|old| old.get("metadata"));
            metadata::validate(
                resource,
                new.get("metadata"),
                old_metadata,
                is_main,
                context.release,
            );
            self.strategy.validate(new, old, context);
            report.take_warnings()
        });
        warnings.extend(advice);

        if context.release.has(changes::OLDER_LABEL_WORDS) {
            for finding in &mut findings {
                finding.detail = skiff_meta::names::in_older_words(&finding.detail);
            }
        }

        if findings.is_empty() {
            Ok(())
        } else {
            Err(findings)
        }
    }

    fn prepare_create(&self, resource: &Resource, new: &mut Editor, context: &Context) {
        if !resource.has(Property::KeepsStatusOnCreate) {
            self.kept(resource).iter().for_each(|path| new.clear(path));
        }
        if !resource.generation.is_empty() {
            new.set("metadata.generation", 1);
        }
        metadata::drop_repeated_owners(new);
        self.drop_gated_fields(resource, new, None);
        self.strategy.prepare_create(new, context);
    }

    fn prepare_update(
        &self,
        resource: &Resource,
        new: &mut Editor,
        old: Cursor,
        context: &Context,
    ) {
        for &path in self.kept(resource) {
            if path == "metadata" {
                metadata::restore_for_status(new, old)
            } else {
                new.copy(path, old)
            }
        }

        new.copy("metadata.generation", old);
        metadata::drop_repeated_owners(new);

        let is_changed = |new: &Editor| {
            resource
                .generation
                .iter()
                .any(|path| !new.at(path).same(old.at(path)))
        };
        let was_changed = resource.has(Property::CountsDroppedFields) && is_changed(new);
        self.drop_gated_fields(resource, new, Some(old));
        self.strategy.prepare_update(new, old, context);
        let is_status = self.kept(resource).contains(&"spec");
        if !is_status && (was_changed || is_changed(new)) {
            new.set(
                "metadata.generation",
                old.at("metadata.generation").int().saturating_add(1),
            );
        }

        metadata::keep_system_fields(new, old);
    }

    /// The fields that a write here leaves as they were. A custom kind need not declare them, so its
    /// strategy restores them itself.
    fn kept(&self, resource: &Resource) -> &'static [&'static str] {
        match self.ownable {
            Ownable::Except(paths) if !resource.kind.is_custom() => paths,
            _ => &[],
        }
    }

    fn drop_gated_fields(&self, resource: &Resource, new: &mut Editor, old: Option<Cursor>) {
        if let Some(gated) = &resource.gated
            && !self.strategy.keeps_gated_fields(new.raw())
        {
            gated.drop_from(new.raw(), old.map(Cursor::value), &resource.kind.ty);
        }
    }
}

/// What is wrong with the body of an [`Action`](crate::Action), whose metadata names no object of its own.
pub fn validate_action(
    strategy: &dyn Strategy,
    body: &Value,
    kind: &Kind,
    context: &Context,
) -> Vec<FieldError> {
    Report::gather(|report| {
        strategy.validate(Cursor::reporting(body, &kind.ty, report), None, context)
    })
    .1
}

//! CEL selectors: each is compiled once, and evaluated once for each device.

use std::cell::RefCell;
use std::sync::Arc;

use skiff_cel::{DeviceSelector, Dialect};
use skiff_chance::HashMap;
use skiff_release::Release;

use crate::slice::Device;
use crate::text::Text;

/// At this many, all compiled selectors are dropped.
const MAX_COMPILED: usize = 1024;
/// At this many, a device drops its oldest verdict.
const MAX_VERDICTS: usize = 32;

pub(crate) struct Selector {
    /// Never given to another.
    id: u64,
    pub(crate) expression: Text,
    program: Result<DeviceSelector, Text>,
}

#[derive(Default)]
pub(crate) struct Selectors {
    by_expression: HashMap<Text, Arc<Selector>>,
    compiled: u64,
}

impl Selectors {
    pub(crate) fn compile(&mut self, expression: &Text, release: Release) -> Arc<Selector> {
        if let Some(known) = self.by_expression.get(expression) {
            return known.clone();
        }
        if self.by_expression.len() >= MAX_COMPILED {
            self.by_expression.clear();
        }

        self.compiled += 1;
        let program = DeviceSelector::compile(expression, Dialect::of_stored(release));
        let selector = Arc::new(Selector {
            id: self.compiled,
            expression: expression.clone(),
            program: program.map_err(|error| format!("CEL compile error: {error}").into()),
        });

        self.by_expression
            .insert(expression.clone(), selector.clone());
        selector
    }
}

/// Whether a selector picks a device, or why it cannot say.
type Verdict = Result<bool, Text>;

/// What selectors have said of one device.
#[derive(Default)]
pub(crate) struct Verdicts(RefCell<Vec<(u64, Verdict)>>);

impl Verdicts {
    pub(crate) fn of(&self, selector: &Selector, driver: &str, device: &Device) -> Verdict {
        let mut known = self.0.borrow_mut();
        if let Some((_, verdict)) = known.iter().find(|(id, _)| *id == selector.id) {
            return verdict.clone();
        }

        let verdict = selector
            .program
            .as_ref()
            .map_err(Text::clone)
            .and_then(|program| {
                let verdict = program.matches(&device.fields(driver));
                verdict.map_err(|error| format!("CEL runtime error: {error}").into())
            });

        if known.len() >= MAX_VERDICTS {
            drop(known.remove(0));
        }
        known.push((selector.id, verdict.clone()));
        verdict
    }
}

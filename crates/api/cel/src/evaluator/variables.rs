//! Reads the variables of a scope, and among them those of a policy, which are evaluated when first read.

use super::{Scope, Variable, absorb};
use crate::error::{EvalError, Outcome, failure};
use crate::program::Program;
use crate::value::{Data, Opaque, Value};

impl<'a> Scope<'a> {
    pub(super) fn global(&self, name: &str) -> Outcome<Value<'a>> {
        match self.variables.get(name) {
            Some(Variable::Given(value)) => Ok(value.clone()),
            Some(Variable::Lazy(program, known)) => known.get().cloned().unwrap_or_else(|| {
                let result = self.evaluate_variable(name, program);
                known.get_or_init(|| result).clone()
            }),
            None if name == "variables" => Ok(Opaque::Variables.into()),
            None => Err(failure(format_args!("no such attribute(s): {name}"))),
        }
    }

    fn evaluate_variable(&self, name: &str, program: &'a Program) -> Outcome<Value<'a>> {
        let held = self.meter.held_bytes();
        let result = self.run_program(program);
        self.meter.keep_since(held);

        result.map_err(|error| match error {
            EvalError::Failed(_) | EvalError::CostLimit => failure(format_args!(
                "composited variable {:?} fails to evaluate: {error}",
                name.trim_start_matches("variables.")
            )),
            limit => limit,
        })
    }

    /// `variables` as a map to select `name` from. It has no other entry, so that no other variable is evaluated.
    #[cold]
    pub(super) fn variables_with(&self, name: &str) -> Outcome<Value<'a>> {
        let full_name = format!("variables.{name}");

        let mut entries = Vec::new();
        if self.variables.contains_key(&*full_name) {
            entries.push((name.into(), self.global(&full_name)?));
        }
        Value::map(entries, &self.meter)
    }

    /// What a macro with this many variables of its own loops over. Kubernetes gives it the values in place of the names.
    #[cold]
    pub(super) fn variables_as_range(&self, count: usize) -> Outcome<Value<'a>> {
        let invalid = Value(Data::Invalid);

        let mut values = Vec::new();
        for name in &self.lazy_names {
            self.meter.build_items(1)?;
            values.push(absorb(self.global(name), &mut None)?.unwrap_or(invalid.clone()));
        }
        if count == 1 {
            return Value::list(values);
        }

        let entries = values.into_iter().map(|value| (value, invalid.clone()));
        Value::map(entries.collect(), &self.meter)
    }
}

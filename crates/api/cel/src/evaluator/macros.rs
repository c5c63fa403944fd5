//! Runs the macros that bind variables: loops such as `all` and `map`, and `optMap` and `optFlatMap`.

use super::{Locals, Scope, absorb, decide, truth};
use crate::cost;
use crate::error::{Outcome, failure, no_overload};
use crate::program::{Macro, Node};
use crate::value::Value;

impl<'a> Scope<'a> {
    pub(super) fn comprehension(
        &self,
        kind: Macro,
        variables: usize,
        range: &Value<'a>,
        rest: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let (body, filter) = rest.split_last().ok_or_else(no_overload)?;
        // A single variable takes a list's items, but a map's keys.
        let hides_index = variables == 1 && range.kind() == "list";
        self.meter.charge(cost::of_loop(kind))?;
        let turn_cost = cost::of_turn(kind, body);

        let turns = range.entries()?.map(|(key, value)| {
            if hides_index {
                [value, key]
            } else {
                [key, value]
            }
        });
        let mut run = |bound: &[Value<'a>; 2], node| {
            self.with(locals, bound.iter().take(variables).cloned(), node)
        };

        if matches!(kind, Macro::All | Macro::Exists) {
            let mut turns = turns;
            let tests = turns.by_ref().map(|bound| {
                self.meter
                    .charge(turn_cost)
                    .and_then(|()| truth(run(&bound, body)))
            });
            let result = decide(kind == Macro::Exists, tests);

            // A loop that ends early has begun its next turn, up to the test of its condition.
            if result.is_ok() && turns.next().is_some() {
                self.meter.charge(turn_cost - 1)?;
            }
            return result;
        }

        // In Kubernetes a loop goes on after an error, and is charged for that.
        let mut failed = None;
        let mut results = Vec::new();
        for bound in turns {
            let is_chosen = filter
                .first()
                .map_or(Ok(true), |filter| truth(run(&bound, filter)));
            if absorb(is_chosen, &mut failed)? != Some(true) {
                continue;
            }

            let result = absorb(run(&bound, body), &mut failed)?;
            let is_test = matches!(kind, Macro::Filter | Macro::ExistsOne);
            if !is_test || result.as_ref().and_then(Value::as_bool) == Some(true) {
                self.meter.charge(turn_cost)?;
            }

            if is_test && result.as_ref().and_then(Value::as_bool) == Some(false) {
                continue;
            }

            let [first, _] = bound;
            self.meter.build_items(2)?;
            results.extend(result.map(|result| (first, result)));
        }
        failed.map_or_else(|| self.gather(kind, results), Err)
    }

    /// A macro's value, from its first variable and its body's value in each turn.
    fn gather(&self, kind: Macro, results: Vec<(Value<'a>, Value<'a>)>) -> Outcome<Value<'a>> {
        let mut entries = Vec::new();
        for (first, result) in results {
            match kind {
                Macro::Filter | Macro::ExistsOne
                    if !result.as_bool().ok_or_else(no_overload)? => {}
                Macro::ToEntries if result.kind() != "map" => return Err(no_overload()),
                Macro::ToEntries => {
                    self.meter.build_items(result.len())?;
                    entries.extend(result.entries()?);
                }
                _ => entries.push((first, result)),
            }
        }

        match kind {
            Macro::ExistsOne => Ok((entries.len() == 1).into()),
            Macro::Filter => Value::list(entries.into_iter().map(|(first, _)| first)),
            Macro::ToMap | Macro::ToEntries => {
                Value::map_with(entries, &self.meter, |map, key| match map.get(key) {
                    Some(_) => Err(failure(format_args!(
                        "insert failed: key {} already exists",
                        key.shown_as_key()
                    ))),
                    None => Ok(()),
                })
            }
            _ => Value::list(entries.into_iter().map(|(_, result)| result)),
        }
    }

    pub(super) fn map_optional(
        &self,
        kind: Macro,
        optional: &'a Node,
        body: &'a Node,
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let before = self.meter.allowed();
        let held = self
            .run(optional, locals)
            .and_then(|optional| optional.held());
        let held = held.or_else(|error| self.meter.charge(1).and(Err(error)))?;

        let receiver_cost = before.saturating_sub(self.meter.allowed());
        self.meter
            .charge(cost::of_optional_macro(kind, held.is_some()))?;
        let Some(held) = held else {
            return Value::optional(None);
        };

        self.unwrapping
            .borrow_mut()
            .push((locals.len(), receiver_cost + 1));
        let result = self.with(locals, [held], body);
        self.unwrapping.borrow_mut().pop();

        if kind == Macro::OptFlatMap {
            result
        } else {
            Value::optional(Some(result?))
        }
    }

    /// Reads the variable of an `optMap` or `optFlatMap`. The first reading is charged for the receiver again.
    pub(super) fn unwrapped(&self, index: usize, locals: &Locals<'a>) -> Outcome<Value<'a>> {
        if let Some((_, cost)) = self
            .unwrapping
            .borrow_mut()
            .iter_mut()
            .rfind(|(local, _)| *local == index)
        {
            self.meter.charge(std::mem::take(cost))?;
        }
        locals.get(index).cloned().ok_or_else(no_overload)
    }
}

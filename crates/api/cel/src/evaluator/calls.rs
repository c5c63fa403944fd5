//! Runs calls of functions and operators: evaluates the arguments, picks the overload and charges for it.

use super::{Locals, Scope, absorb, decide};
use crate::Pattern;
use crate::cost::{self, Price};
use crate::error::{EvalError, Outcome, failure, no_overload};
use crate::library::{Call, Overload};
use crate::program::{Node, Step};
use crate::value::{Data, Value};

impl<'a> Scope<'a> {
    pub(super) fn call(
        &self,
        node: &'a Node,
        overloads: &[&'static Overload],
        pattern: Option<&Pattern>,
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let price = node.cost.price;
        if let (Price::Lookup, [wanted, list]) = (price, node.children.as_slice()) {
            return self.look_up(wanted, &list.children, locals);
        }

        let mut values = Vec::with_capacity(node.children.len());
        for argument in &node.children {
            match self.run(argument, locals) {
                Ok(value @ Value(Data::Optional(..)))
                    if price == Price::Selection && values.is_empty() =>
                {
                    let is_stored = self.is_stored_optional.replace(false);
                    if is_stored && overloads[0].name == "[]" {
                        return Err(failure(
                            "no such key: an optional in a list or a map cannot be indexed in place",
                        ));
                    } else if is_stored || value.is_empty_optional() {
                        return Value::optional(None);
                    }
                    values.push(value);
                }
                Ok(value) => values.push(value),
                Err(error @ EvalError::Failed(_)) => {
                    return self.charge_failed(node, values, locals).and(Err(error));
                }
                Err(limit) => return Err(limit),
            }
        }

        if price == Price::Selection {
            if values[0].is_variables() {
                values[0] = self.variables_with(values[1].as_str().ok_or_else(no_overload)?)?;
            }
            self.is_stored_optional
                .set(overloads[0].name == "[]" && !values[0].is_optional());
        }

        let Scope {
            meter,
            patterns,
            authorizer,
            ..
        } = self;
        price.charge_before(&values, meter)?;

        let result = match overloads.iter().find(|overload| overload.takes(&values)) {
            Some(overload) => Call {
                overload,
                values: &values,
                meter,
                pattern,
                patterns,
                authorizer: *authorizer,
            }
            .run(),
            None => Err(no_overload()),
        };

        price.charge_after(result.as_ref().ok(), meter)?;
        result
    }

    /// Charges a call whose argument after `values` has failed, since `||` or `&&` may yet absorb the error.
    #[cold]
    fn charge_failed(
        &self,
        node: &'a Node,
        mut values: Vec<Value<'a>>,
        locals: &mut Locals<'a>,
    ) -> Outcome<()> {
        let price = node.cost.price;
        values.push(Value(Data::Invalid));

        if let ([_], [_, second]) = (values.as_slice(), node.children.as_slice())
            && cost::evaluates_both(node)
        {
            values
                .push(absorb(self.run(second, locals), &mut None)?.unwrap_or(Value(Data::Invalid)));
        }

        let is_optional_index = price == Price::Selection && node.ty.parts().0 == "optional";
        if values.len() < node.children.len() || is_optional_index {
            return Ok(());
        }

        price.charge_before(&values, &self.meter)?;
        price.charge_after(None, &self.meter)
    }

    /// `in` over a list of constants. As in Kubernetes, an empty list gives false without evaluating `wanted`.
    fn look_up(
        &self,
        wanted: &'a Node,
        constants: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        if constants.is_empty() {
            return Ok(false.into());
        }

        let wanted = self.run(wanted, locals)?;
        self.meter.work(constants.len() / 8)?;
        let is_wanted = |constant: &'a Node| match &constant.step {
            Step::Literal(literal) => Value::from(literal).equals(&wanted, &self.meter),
            _ => self.run(constant, locals)?.equals(&wanted, &self.meter),
        };
        decide(true, constants.iter().map(is_wanted))
    }
}

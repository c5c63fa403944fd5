//! The worst-case cost of a rule, from the bounds in its schema.
//!
//! The figure decides whether a definition is accepted, so it is Kubernetes' figure, with its blind spots.

mod functions;
mod size;

use skiff_release::Release;

use self::size::{Guess, Path, Size, total};
use crate::lexer::Literal;
use crate::program::{Macro, Node, Program, Step};
use crate::schema::{ELEMENT, Schema};
use crate::stack;

const NEW_LIST: u64 = crate::cost::NEW_LIST as u64;
const NEW_MAP: u64 = crate::cost::NEW_MAP as u64;
const NEW_MESSAGE: u64 = crate::cost::NEW_MESSAGE as u64;

pub(crate) fn cost(program: &Program, schema: &dyn Schema) -> u64 {
    stack::with_room(program.height, || {
        Estimator {
            release: program.release,
            schema,
            locals: Vec::new(),
        }
        .guess(&program.root)
        .cost
    })
}

struct Estimator<'a> {
    release: Release,
    schema: &'a dyn Schema,
    locals: Vec<Local<'a>>,
}

/// A macro's variable.
#[derive(Clone, Default)]
struct Local<'a> {
    path: Path<'a>,
    /// The size to assume if the path leads nowhere.
    fallback: Option<Size>,
    entries: Option<[Size; 2]>,
}

impl<'a> Estimator<'a> {
    fn guess(&mut self, node: &'a Node) -> Guess<'a> {
        let mut guess = Guess::new(node, self.schema);
        match (&node.step, node.children.as_slice()) {
            (Step::Global(_) | Step::Literal(Literal::Type(_)), _) => {
                guess.cost = 1;
                guess.path = guess.path.then("");
            }
            (Step::Literal(Literal::String(text)), _) => {
                guess.size = Some(Size::exactly(text.chars().count()))
            }
            (Step::Literal(Literal::Bytes(bytes)), _) => {
                guess.size = Some(Size::exactly(bytes.len()))
            }
            (Step::Literal(_), _) => guess.size = Some(Size::exactly(1)),
            (Step::Local(index), _) => {
                guess.cost = 1;
                let local = self.locals.get(*index).cloned().unwrap_or_default();
                guess.path = local.path;
                guess.fallback = local.fallback;
                guess.entries = local.entries;
            }
            (Step::IfPresent, [held]) => return self.guess(held),
            (Step::Has(_), [operand]) => guess.cost = self.guess(operand).cost,
            (Step::Field(name), [operand]) => {
                let is_lookup = matches!(operand.ty.parts().0, "map" | "object");
                let operand = self.guess(operand);
                guess.cost = total([operand.cost, is_lookup.into()]);
                guess.path = operand.path.then(name);
            }
            (Step::List | Step::Map, elements) => self.literal(&mut guess, elements),
            (Step::Macro(Macro::Bind, _), [value, body]) => self.bind(&mut guess, value, body),
            (Step::Macro(Macro::OptMap | Macro::OptFlatMap, _), [optional, body]) => {
                let optional = self.guess(optional).cost;
                self.locals.push(Default::default());
                let wrapping = u64::from(matches!(node.step, Step::Macro(Macro::OptMap, _)));
                guess.cost = total([
                    optional,
                    optional,
                    2 + NEW_LIST + wrapping,
                    self.guess(body).cost,
                ]);
                self.locals.pop();
            }
            (Step::Macro(kind, variables), [range, rest @ ..]) => {
                self.turns(&mut guess, *kind, *variables, range, rest)
            }
            (_, operands) => self.call(&mut guess, operands),
        }

        guess
    }

    /// With its size settled, before anything else can move its path.
    fn operand(&mut self, node: &'a Node) -> Guess<'a> {
        let mut guess = self.guess(node);
        guess.size = guess.known_size();
        guess
    }

    fn literal(&mut self, guess: &mut Guess<'a>, elements: &'a [Node]) {
        let elements: Vec<_> = elements
            .iter()
            .map(|element| self.operand(element))
            .collect();

        let (base, width) = if matches!(guess.node.step, Step::List) {
            (NEW_LIST, 1)
        } else {
            (NEW_MAP, 2)
        };
        let widest = |first| {
            elements
                .iter()
                .skip(first)
                .step_by(width)
                .map(Guess::size)
                .reduce(Size::union)
        };

        guess.cost = total(elements.iter().map(|element| element.cost).chain([base]));
        guess.size = Some(Size::exactly(elements.len() / width));
        guess.entries = Some([widest(0), widest(width - 1)].map(Option::unwrap_or_default));
    }

    fn call(&mut self, guess: &mut Guess<'a>, nodes: &'a [Node]) {
        // A method's receiver is looked at after its arguments.
        let first = usize::from(
            matches!(&guess.node.step, Step::Call(all, _) if all.iter().any(|it| it.is_method)),
        );
        let mut operands: Vec<_> = nodes
            .iter()
            .skip(first)
            .chain(nodes.iter().take(first))
            .map(|it| self.operand(it))
            .collect();
        operands.rotate_right(first);

        let sum = total(operands.iter().map(|operand| operand.cost));
        guess.cost = match (&guess.node.step, operands.as_slice()) {
            (Step::Logic(_), _) => sum,
            (Step::Message(..) | Step::Unbuildable(_), _) => total([sum, NEW_MESSAGE]),
            (Step::Conditional, [condition, then, otherwise]) => {
                guess.size = Some(then.size().union(otherwise.size()));
                guess.entries = then.joint_entries(otherwise);
                total([condition.cost, then.cost.max(otherwise.cost)])
            }
            (Step::Call(overloads, _), _) => {
                let costs = overloads
                    .iter()
                    .map(|overload| functions::cost(overload, &operands, guess, self.release));
                total([sum, costs.max().unwrap_or_default()])
            }
            _ => total([sum, 1]),
        };

        guess.size = guess.known_size();
    }

    fn bind(&mut self, guess: &mut Guess<'a>, value: &'a Node, body: &'a Node) {
        let value = self.operand(value);
        self.locals.push(Local {
            path: value.path,
            fallback: value.size,
            entries: value.entries,
        });
        let body = self.operand(body);
        self.locals.pop();

        guess.cost = total([NEW_LIST, value.cost, body.cost]);
        guess.size = body.size;
    }

    /// A macro costs as much as the loop that it expands to.
    fn turns(
        &mut self,
        guess: &mut Guess<'a>,
        kind: Macro,
        variables: usize,
        range: &'a Node,
        rest: &'a [Node],
    ) {
        let range = self.guess(range);
        let outer = self.locals.len();

        let is_list = range.node.ty.parts().0 == "list";
        let steps = [
            (if is_list { "@index" } else { size::KEY }, 0),
            (ELEMENT, 1),
        ];
        for (step, side) in steps
            .into_iter()
            .skip(usize::from(is_list && variables == 1))
            .take(variables)
        {
            let fallback = range.entries.map(|entries| entries[side]);
            self.locals.push(Local {
                path: range.path.then(step),
                fallback,
                entries: None,
            });
        }

        let parts: Vec<_> = rest.iter().map(|part| self.operand(part)).collect();
        let item = match (kind, self.locals.get(outer)) {
            (Macro::Filter, Some(local)) => local.path.size(self.schema).or(local.fallback),
            _ => parts.last().and_then(|body| body.size),
        };
        self.locals.truncate(outer);

        let (once, each_turn) = loop_overhead(kind);
        let turn = total(parts.iter().map(|part| part.cost).chain([each_turn]));
        guess.cost = total([range.cost, once, range.size().most.saturating_mul(turn)]);

        guess.size = Some(if once < NEW_LIST {
            Size::exactly(1)
        } else {
            range.size()
        });
        if matches!(kind, Macro::Filter | Macro::ToList) {
            guess.entries = Some([
                Size::exactly(1),
                Size::up_to(item.unwrap_or(Size::UNKNOWN).most),
            ]);
        }
    }
}

/// What the loop of a macro costs apart from its filter and body: once, and in each turn.
fn loop_overhead(kind: Macro) -> (u64, u64) {
    match kind {
        Macro::All => (1, 3),
        Macro::Exists => (1, 4),
        Macro::ExistsOne => (2, 2),
        Macro::Filter => (NEW_LIST + 1, NEW_LIST + 3),
        Macro::ToList => (NEW_LIST + 1, NEW_LIST + 2),
        Macro::ToMap => (NEW_MAP + 1, 3),
        _ => (NEW_MAP + 1, 2),
    }
}

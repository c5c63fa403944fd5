//! The functions: each library is a table of signatures with their code.

mod authorizer;
mod call;
mod formats;
mod list_extensions;
mod lists;
mod network;
mod ordered;
mod patterns;
pub(crate) mod printf;
pub(crate) mod standard;
mod strings;
mod time;
mod url;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use self::call::{Call, Overload};
use self::call::{Code, Table};
use crate::changes;
use crate::dialect::Library::{self, Added, Base, Patches};
use crate::types::Type;

const LIBRARIES: &[(Table, Library)] = &[
    (standard::TABLE, Base),
    (time::TABLE, Base),
    (strings::TABLE, Base),
    (printf::TABLE, Base),
    (patterns::TABLE, Base),
    (lists::TABLE, Base),
    (ordered::TABLE, Base),
    (network::TABLE, Base),
    (url::TABLE, Base),
    (formats::TABLE, Base),
    (authorizer::TABLE, Base),
    (list_extensions::TABLE, Added(changes::LIST_EXTENSIONS)),
    (lists::INCLUDES, Added(changes::INCLUDES)),
    (strings::JSON_PATCH, Patches),
];

/// In all libraries, whichever an environment has.
pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    static ALL: LazyLock<HashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
        let mut all = HashMap::<_, Vec<_>>::new();
        for &(table, library) in LIBRARIES {
            for overload in table
                .iter()
                .flat_map(|(signature, code)| read(signature, *code, library))
            {
                all.entry(overload.name).or_default().push(overload);
            }
        }
        all
    });
    ALL.get(name).map_or(&[], Vec::as_slice)
}

/// The overloads that one signature of a [`Table`] stands for.
fn read(signature: &'static str, code: Code, library: Library) -> impl Iterator<Item = Overload> {
    let (signature, variants) = signature.split_once(" for ").unwrap_or((signature, "dyn"));
    let (receiver, signature) = signature.split_once("::").unwrap_or(("", signature));
    let (names, types) = signature.split_once('(').unwrap_or((signature, ""));

    let overload = move |name, variant| {
        let words = [receiver, types]
            .into_iter()
            .flat_map(|text| text.split([' ', ',', '<', '>', ')']));
        let mut words = words
            .filter(|word| !word.is_empty())
            .map(|word| if word == "T" { variant } else { word });

        let mut parameters: Vec<_> = std::iter::from_fn(|| read_type(&mut words)).collect();
        let result = parameters.pop().unwrap_or(Type::Dyn);
        Overload {
            name,
            is_method: !receiver.is_empty(),
            parameters,
            result,
            library,
            code,
        }
    };

    names.split('|').flat_map(move |name| {
        variants
            .split(' ')
            .map(move |variant| overload(name, variant))
    })
}

fn read_type(words: &mut dyn Iterator<Item = &'static str>) -> Option<Type> {
    Some(match words.next()? {
        "dyn" => Type::Dyn,
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "map" => Type::map(read_type(words)?, read_type(words)?),
        name @ ("list" | "optional" | "type") => Type::container(name, &[read_type(words)?]),
        name => Type::Named(name),
    })
}

//! Field selectors, such as `spec.nodeName=worker,status.phase!=Failed`.

use crate::SelectorError;

/// Requirements that must all hold. The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector {
    /// In the order given.
    pub requirements: Vec<FieldRequirement>,
}

/// A field that must, or must not, have a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct FieldRequirement {
    pub field: String,
    pub equal: bool,
    pub value: String,
}

impl FieldSelector {
    /// Reads the `fieldSelector` syntax. In values, a backslash escapes `\`, `,` and `=`.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });

        let requirements = terms.filter(|term| !term.is_empty()).map(|term| {
            let unreadable = || {
                SelectorError(format!(
                    "invalid selector: '{text}'; can't understand '{term}'"
                ))
            };
            let (field, value) = term.split_once('=').ok_or_else(unreadable)?;
            let (field, equal, value) = match field.strip_suffix('!') {
                Some(field) => (field, false, value),
                None => (field, true, value.strip_prefix('=').unwrap_or(value)),
            };
            Ok(FieldRequirement {
                field: field.into(),
                equal,
                value: unescape(value)?,
            })
        });

        Ok(Self {
            requirements: requirements.collect::<Result<_, _>>()?,
        })
    }

    /// The value that `field` must have, if the selector pins it.
    pub fn exact(&self, field: &str) -> Option<&str> {
        self.requirements
            .iter()
            .find(|term| term.equal && term.field == field)
            .map(|term| term.value.as_str())
    }
}

fn unescape(value: &str) -> Result<String, SelectorError> {
    let refuse = |why: &str| SelectorError(format!("invalid field selector: {why} in {value:?}"));
    let mut characters = value.chars();
    std::iter::from_fn(|| {
        Some(match characters.next()? {
            '\\' => characters
                .next()
                .filter(|c| "\\,=".contains(*c))
                .ok_or_else(|| refuse("invalid escape sequence")),
            '=' => Err(refuse("unescaped character '='")),
            plain => Ok(plain),
        })
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_and_escapes_are_read() {
        let selector = FieldSelector::parse(r"a==1,b!=,,c=x\,y\=\\").unwrap();
        let terms: Vec<_> = selector
            .requirements
            .iter()
            .map(|term| (&*term.field, term.equal, &*term.value))
            .collect();
        assert_eq!(
            terms,
            [("a", true, "1"), ("b", false, ""), ("c", true, r"x,y=\")]
        );
        for text in ["a", "a=b=c", r"a=\x"] {
            assert!(FieldSelector::parse(text).is_err(), "{text}");
        }
    }
}

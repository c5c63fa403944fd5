//! Reads type and constant declarations out of gofmt-formatted Go source, as text.

use std::collections::BTreeMap;

/// The declarations of several packages, under names such as `core.v1.Pod`.
#[derive(Default)]
pub(super) struct Declarations {
    pub(super) types: BTreeMap<String, Declaration>,
    /// String constants: name to type and value.
    pub(super) constants: BTreeMap<String, (String, String)>,
}

pub(super) struct Declaration {
    pub(super) markers: Markers,
    pub(super) body: Body,
}

pub(super) enum Body {
    Struct(Vec<GoField>),
    Named(GoType),
}

pub(super) struct GoField {
    pub(super) ty: GoType,
    pub(super) markers: Markers,
    tags: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum GoType {
    /// A predeclared type, or a qualified name.
    Name(String),
    Pointer(Box<GoType>),
    Slice(Box<GoType>),
    Map(Box<GoType>),
}

/// The `+name=value` comment lines above a declaration.
#[derive(Default)]
pub(super) struct Markers(Vec<(String, String)>);

impl Markers {
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |marker| marker.0 == name)
            .map(|marker| marker.1.as_str())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }
}

impl GoField {
    pub(super) fn tag(&self, name: &str) -> Option<&str> {
        self.tags
            .split_once(&format!("{name}:\""))?
            .1
            .split('"')
            .next()
    }
}

/// `k8s.io/api/core/v1` is known as `core.v1`.
pub(super) fn package_name(path: &str) -> String {
    let mut parts: Vec<_> = path.rsplit('/').take(2).collect();
    parts.reverse();
    parts.join(".")
}

impl Declarations {
    pub(super) fn read(&mut self, package: &str, source: &str) {
        let mut scope = Scope {
            package,
            imports: BTreeMap::new(),
        };
        let mut markers = Markers::default();
        let mut open_struct = None::<String>;
        let mut in_block_comment = false;

        for line in source.lines() {
            let text = line.trim();
            if in_block_comment || text.starts_with("/*") {
                in_block_comment = !text.ends_with("*/");
                continue;
            }

            if let Some(comment) = text.strip_prefix("//") {
                if let Some(marker) = comment.trim().strip_prefix('+') {
                    let (name, value) = marker.split_once('=').unwrap_or((marker, ""));
                    markers.0.push((name.into(), value.into()));
                }
                continue;
            }

            let words: Vec<_> = text
                .split('`')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            let above = std::mem::take(&mut markers);
            match (&open_struct, &words[..]) {
                // A type's markers may stand a blank line above its comment.
                (None, []) => markers = above,
                (Some(_), ["}"]) => open_struct = None,
                (Some(name), [.., ty]) => {
                    let tags = text.split('`').nth(1).unwrap_or_default().into();
                    if let Some(Declaration {
                        body: Body::Struct(fields),
                        ..
                    }) = self.types.get_mut(name)
                    {
                        fields.push(GoField {
                            ty: scope.resolve(ty),
                            markers: above,
                            tags,
                        });
                    }
                }
                (None, ["type", name, rest @ ..]) if line.starts_with("type") => {
                    let name = format!("{package}.{name}");
                    let body = match rest {
                        ["struct", ..] | ["struct{}"] => Body::Struct(Vec::new()),
                        ["=", ty, ..] | [ty, ..] => Body::Named(scope.resolve(ty)),
                        [] => continue,
                    };
                    open_struct = (rest == ["struct", "{"]).then(|| name.clone());
                    self.types.insert(
                        name,
                        Declaration {
                            markers: above,
                            body,
                        },
                    );
                }
                (None, ["const", name, ty, "=", ..] | [name, ty, "=", ..]) => {
                    self.add_constant(&scope, name, ty, text)
                }
                (None, [name, "=", conversion, ..])
                    if conversion.ends_with(')') || conversion.contains("(\"") =>
                {
                    self.add_constant(
                        &scope,
                        name,
                        conversion.split('(').next().unwrap_or_default(),
                        text,
                    );
                }
                (None, [before @ .., path]) if path.starts_with("\"k8s.io/") => {
                    let path = path.trim_matches('"');
                    let alias = before.last().copied().filter(|word| *word != "import");
                    let alias = alias.or(path.rsplit('/').next()).unwrap_or(path);
                    scope.imports.insert(alias.into(), package_name(path));
                }
                _ => {}
            }
        }
    }

    fn add_constant(&mut self, scope: &Scope, name: &str, ty: &str, line: &str) {
        // The value is a literal, or a constant of a package that was read before, in a conversion.
        let converted = || match scope.resolve(line.split_once('(')?.1.strip_suffix(')')?) {
            GoType::Name(other) => self.constants.get(&other).map(|found| found.1.clone()),
            _ => None,
        };
        if let (GoType::Name(ty), Some(value)) = (
            scope.resolve(ty),
            line.split('"').nth(1).map(String::from).or_else(converted),
        ) {
            self.constants
                .insert(format!("{}.{name}", scope.package), (ty, value));
        }
    }
}

struct Scope<'a> {
    package: &'a str,
    imports: BTreeMap<String, String>,
}

impl Scope<'_> {
    fn resolve(&self, text: &str) -> GoType {
        if let Some(rest) = text.strip_prefix('*') {
            GoType::Pointer(Box::new(self.resolve(rest)))
        } else if let Some(rest) = text.strip_prefix("[]") {
            GoType::Slice(Box::new(self.resolve(rest)))
        } else if let Some((_, value)) = text
            .strip_prefix("map[")
            .and_then(|rest| rest.split_once(']'))
        {
            GoType::Map(Box::new(self.resolve(value)))
        } else if let Some((alias, name)) = text.split_once('.') {
            GoType::Name(format!(
                "{}.{name}",
                self.imports.get(alias).map_or(alias, String::as_str)
            ))
        } else if text.starts_with(char::is_uppercase) {
            GoType::Name(format!("{}.{text}", self.package))
        } else {
            GoType::Name(text.into())
        }
    }
}

//! The paths of a resource and their operations. Clients read these to learn a kind's URL and what a patch takes.

use skiff_kinds::{Handler, Kind, Resource};
use skiff_value::{Map, Value, json};

use crate::Dialect;
use crate::definitions::Definitions;

/// The last of each list is for built-in kinds only.
const BODY_TYPES: &[&str] = &[
    "application/json",
    "application/yaml",
    "application/vnd.kubernetes.protobuf",
];
const PATCH_TYPES: &[&str] = &[
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/apply-patch+yaml",
    "application/strategic-merge-patch+json",
];

/// Query parameters, by name and type.
type Parameters = &'static [(&'static str, &'static str)];

const WRITE: Parameters = &[
    ("dryRun", "string"),
    ("fieldManager", "string"),
    ("fieldValidation", "string"),
];
const FORCE: Parameters = &[("force", "boolean")];
const DELETE: Parameters = &[
    ("dryRun", "string"),
    ("gracePeriodSeconds", "integer"),
    ("orphanDependents", "boolean"),
    ("propagationPolicy", "string"),
];
const SELECT: Parameters = &[
    ("continue", "string"),
    ("fieldSelector", "string"),
    ("labelSelector", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
];
const WATCH: Parameters = &[
    ("allowWatchBookmarks", "boolean"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];

/// One operation of one path.
struct Operation<'a> {
    verb: &'a str,
    kind: &'a Kind,
    /// The operation's id after its verb, such as `AppsV1NamespacedDeploymentScale`.
    subject: String,
}

pub(crate) fn describe(
    resource: &Resource,
    root: &str,
    definitions: &mut Definitions,
    paths: &mut Map,
) {
    let kind = &resource.kind;
    let plural = &resource.plural;
    let group = if kind.group.is_empty() {
        "core"
    } else {
        kind.group.trim_end_matches(".k8s.io")
    };
    let prefix: String = group
        .split(['.', '-'])
        .chain([&*kind.version])
        .map(capitalised)
        .collect();

    let (scope, scope_word) = if resource.namespaced {
        ("/namespaces/{namespace}", "Namespaced")
    } else {
        ("", "")
    };
    let collection = format!("/{root}{scope}/{plural}");
    let subject = format!("{prefix}{scope_word}{}", kind.name);

    let mut add = |path: String, operation: Operation| {
        let item = paths.get_or_insert_with(
            &path,
            || json!({"parameters": path_parameters(&path, definitions.dialect)}),
        );
        let (method, described) = operation.describe(resource, definitions);
        item[method] = described;
    };

    for verb in resource
        .verbs()
        .iter()
        .copied()
        .filter(|verb| *verb != "watch")
    {
        let path = if matches!(verb, "list" | "create" | "deletecollection") {
            collection.clone()
        } else {
            format!("{collection}/{{name}}")
        };
        let whole = if verb == "deletecollection" {
            "Collection"
        } else {
            ""
        };
        add(
            path,
            Operation {
                verb,
                kind,
                subject: format!("{prefix}{whole}{scope_word}{}", kind.name),
            },
        );

        if verb == "list" && resource.namespaced {
            add(
                format!("/{root}/{plural}"),
                Operation {
                    verb,
                    kind,
                    subject: format!("{prefix}{}ForAllNamespaces", kind.name),
                },
            );
        }
    }

    for subresource in resource
        .subresources
        .iter()
        .filter(|subresource| !matches!(subresource.handler, Handler::Connect))
    {
        for verb in subresource.verbs {
            let kind = subresource.kind.as_ref().unwrap_or(kind);
            let subject = subject.clone() + &capitalised(subresource.name);
            add(
                format!("{collection}/{{name}}/{}", subresource.name),
                Operation {
                    verb,
                    kind,
                    subject,
                },
            );
        }
    }
}

impl Operation<'_> {
    /// The HTTP method and the operation object.
    fn describe(
        &self,
        resource: &Resource,
        definitions: &mut Definitions,
    ) -> (&'static str, Value) {
        let Self {
            verb,
            kind,
            subject,
        } = self;
        let object = definitions.kind(kind);
        let (method, action, id, query, body, answer): (_, _, _, &[Parameters], _, _) = match *verb
        {
            "get" => ("get", "get", "read", &[], None, object),
            "list" => (
                "get",
                "list",
                "list",
                &[SELECT, WATCH],
                None,
                definitions.list(resource),
            ),
            "create" => (
                "post",
                "post",
                "create",
                &[WRITE],
                Some(object.clone()),
                object,
            ),
            "update" => (
                "put",
                "put",
                "replace",
                &[WRITE],
                Some(object.clone()),
                object,
            ),
            "patch" => (
                "patch",
                "patch",
                "patch",
                &[WRITE, FORCE],
                Some(definitions.meta("Patch")),
                object,
            ),
            "delete" => (
                "delete",
                "delete",
                "delete",
                &[DELETE],
                Some(definitions.meta("DeleteOptions")),
                definitions.meta("Status"),
            ),
            _ => (
                "delete",
                "deletecollection",
                "delete",
                &[DELETE, SELECT],
                Some(definitions.meta("DeleteOptions")),
                definitions.meta("Status"),
            ),
        };

        let dialect = definitions.dialect;
        let mut parameters: Vec<_> = query
            .iter()
            .copied()
            .flatten()
            .map(|(name, ty)| parameter(name, "query", ty, dialect))
            .collect();
        let mut operation = json!({
            "operationId": format!("{id}{subject}"),
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": {"group": kind.group, "version": kind.version, "kind": kind.name},
        });

        // kubectl reads here that a custom kind takes no strategic merge.
        let [bodies, patches] = [BODY_TYPES, PATCH_TYPES]
            .map(|types| &types[..types.len() - usize::from(resource.kind.is_custom())]);
        let code = if method == "post" { "201" } else { "200" };
        let taken = if method == "patch" { patches } else { bodies };
        let content = |types: &[&str], schema: &Value| {
            types
                .iter()
                .map(|name| (*name, json!({"schema": schema})))
                .collect::<Value>()
        };

        if dialect == Dialect::V3 {
            operation["responses"] =
                json!({code: {"description": "OK", "content": content(bodies, &answer)}});
            if let Some(body) = body {
                operation["requestBody"] =
                    json!({"content": content(taken, &body), "required": method != "delete"});
            }
        } else {
            operation["responses"] = json!({code: {"description": "OK", "schema": answer}});
            operation["consumes"] = json!(taken);
            operation["produces"] = json!(bodies);
            parameters.extend(
                body.map(|body| json!({"name": "body", "in": "body", "required": method != "delete", "schema": body})),
            );
        }

        // Go's types would lose an empty list, and clients check that a document survives them.
        if !parameters.is_empty() {
            operation["parameters"] = parameters.into();
        }
        (method, operation)
    }
}

fn path_parameters(path: &str, dialect: Dialect) -> Vec<Value> {
    let names = path
        .split('/')
        .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    names
        .map(|name| parameter(name, "path", "string", dialect))
        .chain([parameter("pretty", "query", "string", dialect)])
        .collect()
}

fn parameter(name: &str, place: &str, ty: &str, dialect: Dialect) -> Value {
    match dialect {
        Dialect::V2 => json!({"name": name, "in": place, "required": place == "path", "type": ty}),
        Dialect::V3 => {
            json!({"name": name, "in": place, "required": place == "path", "schema": {"type": ty}})
        }
    }
}

fn capitalised(word: &str) -> String {
    word.chars()
        .take(1)
        .flat_map(char::to_uppercase)
        .chain(word.chars().skip(1))
        .collect()
}

//! The cluster's roles and bindings, indexed so that a decision reads only the bindings of its own user.

use std::collections::{BTreeMap, BTreeSet};

use skiff_chance::HashMap;
use skiff_identity::user::{User, service_account_name, split_service_account};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::rule::Rule;

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Scopes by namespace. The cluster's has the empty name.
#[derive(Default)]
pub(crate) struct Policy(HashMap<String, Scope>);

#[derive(Default)]
struct Scope {
    roles: HashMap<String, Vec<Rule>>,
    bindings: HashMap<String, Binding>,
    users: HashMap<String, BoundRoles>,
    groups: HashMap<String, BoundRoles>,
}

/// The names of the bindings that give a subject each role. A role bound many times is still read once.
type BoundRoles = BTreeMap<RoleRef, BTreeSet<String>>;

struct Binding {
    role: RoleRef,
    subjects: Vec<(SubjectKind, String)>,
}

/// A service account counts as the user that it authenticates as.
#[derive(Clone, Copy, Debug)]
enum SubjectKind {
    User,
    Group,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RoleRef {
    pub(crate) kind: RoleKind,
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RoleKind {
    ClusterRole,
    Role,
}

impl RoleRef {
    pub(crate) fn of(binding: &Value) -> Option<RoleRef> {
        let role = Cursor::of(binding, "rbac.v1.RoleBinding").get("roleRef");
        let kind = match role.get("kind").str() {
            "ClusterRole" => RoleKind::ClusterRole,
            "Role" => RoleKind::Role,
            _ => return None,
        };
        Some(RoleRef {
            kind,
            name: role.get("name").str().to_owned(),
        })
    }
}

/// One role that a user holds, and how.
pub(crate) struct Grant<'a> {
    namespace: &'a str,
    bindings: &'a BTreeSet<String>,
    subject: (SubjectKind, &'a str),
    role: &'a RoleRef,
    /// Nothing if the role does not exist.
    rules: Option<&'a [Rule]>,
}

impl Policy {
    pub(crate) fn set_role(&mut self, namespace: &str, name: &str, role: Option<&Value>) {
        self.change(namespace, |scope| match role {
            Some(role) => drop(scope.roles.insert(name.to_owned(), Rule::all_of(role))),
            None => drop(scope.roles.remove(name)),
        });
    }

    pub(crate) fn set_binding(&mut self, namespace: &str, name: &str, binding: Option<&Value>) {
        let binding = binding.and_then(|binding| {
            let subjects = Cursor::of(binding, "rbac.v1.RoleBinding")
                .get("subjects")
                .items()
                .filter_map(|item| subject(item, namespace))
                .collect();
            Some(Binding {
                role: RoleRef::of(binding)?,
                subjects,
            })
        });

        self.change(namespace, |scope| {
            scope.unbind(name);
            let Some(binding) = binding else { return };
            for (kind, subject) in &binding.subjects {
                let roles = scope.subjects(*kind).entry(subject.clone()).or_default();
                roles
                    .entry(binding.role.clone())
                    .or_default()
                    .insert(name.to_owned());
            }
            scope.bindings.insert(name.to_owned(), binding);
        });
    }

    fn change(&mut self, namespace: &str, change: impl FnOnce(&mut Scope)) {
        let scope = self.0.entry(namespace.to_owned()).or_default();
        change(scope);
        if scope.roles.is_empty() && scope.bindings.is_empty() {
            self.0.remove(namespace);
        }
    }

    /// The rules of the role that a binding in `namespace` refers to.
    pub(crate) fn rules(&self, role: &RoleRef, namespace: &str) -> Option<&[Rule]> {
        let home = match role.kind {
            RoleKind::ClusterRole => "",
            RoleKind::Role if namespace.is_empty() => return None,
            RoleKind::Role => namespace,
        };
        self.0.get(home)?.roles.get(&role.name).map(Vec::as_slice)
    }

    /// What a user holds everywhere, and then in `namespace`.
    pub(crate) fn grants<'a>(
        &'a self,
        user: &'a User,
        namespace: &'a str,
    ) -> impl Iterator<Item = Grant<'a>> {
        let namespaces = std::iter::once("").chain((!namespace.is_empty()).then_some(namespace));
        let scopes = namespaces.filter_map(|namespace| Some((namespace, self.0.get(namespace)?)));

        scopes.flat_map(move |(namespace, scope)| {
            let groups = user
                .groups
                .iter()
                .map(|group| (SubjectKind::Group, group, &scope.groups));
            let subjects =
                std::iter::once((SubjectKind::User, &user.name, &scope.users)).chain(groups);
            subjects.flat_map(move |(kind, name, index)| {
                index
                    .get(name)
                    .into_iter()
                    .flatten()
                    .map(move |(role, bindings)| Grant {
                        namespace,
                        bindings,
                        subject: (kind, name),
                        role,
                        rules: self.rules(role, namespace),
                    })
            })
        })
    }

    /// Names the roles that are bound to a user but do not exist, or is empty.
    pub(crate) fn missing_roles(&self, user: &User, namespace: &str) -> String {
        let describe = |RoleRef { kind, name }: &RoleRef| {
            format!(
                "{}.{RBAC_GROUP} {name:?} not found",
                format!("{kind:?}").to_lowercase()
            )
        };
        let missing = self
            .grants(user, namespace)
            .filter(|grant| grant.rules.is_none());
        let missing: Vec<_> = missing.map(|grant| describe(grant.role)).collect();
        if missing.len() > 1 {
            format!("[{}]", missing.join(", "))
        } else {
            missing.concat()
        }
    }
}

impl Scope {
    fn subjects(&mut self, kind: SubjectKind) -> &mut HashMap<String, BoundRoles> {
        match kind {
            SubjectKind::User => &mut self.users,
            SubjectKind::Group => &mut self.groups,
        }
    }

    fn unbind(&mut self, name: &str) {
        let Some(Binding { role, subjects }) = self.bindings.remove(name) else {
            return;
        };

        for (kind, subject) in subjects {
            let index = self.subjects(kind);
            let Some(roles) = index.get_mut(&subject) else {
                continue;
            };
            if roles
                .get_mut(&role)
                .is_some_and(|bindings| bindings.remove(name) && bindings.is_empty())
            {
                roles.remove(&role);
            }
            if roles.is_empty() {
                index.remove(&subject);
            }
        }
    }
}

fn subject(subject: Cursor, binding_namespace: &str) -> Option<(SubjectKind, String)> {
    let name = subject.get("name").str();
    match subject.get("kind").str() {
        "User" => Some((SubjectKind::User, name.to_owned())),
        "Group" => Some((SubjectKind::Group, name.to_owned())),
        "ServiceAccount" => {
            let namespace = [subject.get("namespace").str(), binding_namespace]
                .into_iter()
                .find(|text| !text.is_empty())?;
            Some((SubjectKind::User, service_account_name(namespace, name)))
        }
        _ => None,
    }
}

impl<'a> Grant<'a> {
    pub(crate) fn rules(&self) -> &'a [Rule] {
        self.rules.unwrap_or_default()
    }

    /// As an access review gives it. The journal asks on every write, so this avoids the formatter.
    pub(crate) fn reason(&self) -> String {
        let mut out = String::with_capacity(256);
        let binding = self.bindings.first().map_or("", String::as_str);
        match self.namespace {
            "" => quote(&mut out, "RBAC: allowed by ClusterRoleBinding ", binding),
            namespace => out.extend([
                "RBAC: allowed by RoleBinding \"",
                binding,
                "/",
                namespace,
                "\"",
            ]),
        }

        let of = if self.role.kind == RoleKind::Role {
            " of Role "
        } else {
            " of ClusterRole "
        };
        quote(&mut out, of, &self.role.name);

        match (self.subject, split_service_account(self.subject.1)) {
            ((SubjectKind::User, _), Some((namespace, name))) => {
                out.extend([" to ServiceAccount \"", name, "/", namespace, "\""]);
            }
            ((SubjectKind::User, name), None) => quote(&mut out, " to User ", name),
            ((SubjectKind::Group, name), _) => quote(&mut out, " to Group ", name),
        }
        out
    }
}

fn quote(out: &mut String, before: &str, name: &str) {
    match name
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
    {
        true => out.extend([before, "\"", name, "\""]),
        false => out.extend([before, &format!("{name:?}")]),
    }
}

//! Keeps users from granting, through a role or a binding, what they do not hold themselves.

use std::collections::{BTreeMap, BTreeSet};

use skiff_identity::User;
use skiff_meta::{GroupResource, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::attributes::{Attributes, Target};
use super::authorizer::Authorizer;
use super::rbac::policy::{RBAC_GROUP, RoleKind, RoleRef};
use super::rbac::rule::Rule;

/// A rule's lists multiply. A role that needs more single permissions checked than this is refused.
const MAX_CHECKS: usize = 100_000;
/// A refusal names no more than this many.
const MAX_LISTED: usize = 5000;

/// A create or an update of a role or a binding.
struct RbacWrite<'a> {
    user: &'a User,
    resource: &'a str,
    namespace: &'a str,
    object: &'a Value,
    old: Option<&'a Value>,
}

impl<'a> RbacWrite<'a> {
    fn name(&self) -> &'a str {
        Cursor::metadata(self.object).get("name").str()
    }

    fn attributes(&self, verb: &'a str, resource: &'a str, name: &'a str) -> Attributes<'a> {
        Attributes {
            user: self.user,
            verb,
            target: Target::object(GroupResource(RBAC_GROUP, resource), self.namespace, name),
        }
    }

    fn forbidden(&self, why: impl std::fmt::Display) -> Status {
        Status::forbidden(GroupResource(RBAC_GROUP, self.resource), self.name(), why)
    }
}

impl Authorizer {
    /// Checks the create (`old` is `None`) or update of an object of the RBAC group. Other resources pass.
    pub fn check_escalation(
        &self,
        user: &User,
        GroupResource(group, resource): GroupResource,
        namespace: &str,
        object: &Value,
        old: Option<&Value>,
    ) -> Result<(), Status> {
        // A custom resource may have the same plural in another group.
        if group != RBAC_GROUP {
            return Ok(());
        }
        if user.is_privileged() || old.is_some_and(|old| changes_only_cleanup_fields(object, old)) {
            return Ok(());
        }

        let write = RbacWrite {
            user,
            resource,
            namespace,
            object,
            old,
        };
        let granted = match resource {
            "roles" | "clusterroles" => self.granted_by_role(&write)?,
            "rolebindings" | "clusterrolebindings" => self.granted_by_binding(&write)?,
            _ => None,
        };

        match granted {
            Some(rules) => self
                .holds(user, namespace, &rules)
                .map_err(|why| write.forbidden(why)),
            None => Ok(()),
        }
    }

    /// The rules that the user must hold, or `None` if they may `escalate`.
    fn granted_by_role(&self, write: &RbacWrite) -> Result<Option<Vec<Rule>>, Status> {
        // A create is authorized without a name.
        let name = if write.old.is_some() {
            write.name()
        } else {
            ""
        };
        if self.allows(&write.attributes("escalate", write.resource, name)) {
            return Ok(None);
        }

        // An aggregated role can collect any rule.
        let aggregates = |role: &Value| {
            let role = Cursor::of(role, "rbac.v1.ClusterRole");
            role.at("aggregationRule.clusterRoleSelectors").len() > 0
        };
        if (aggregates(write.object) || write.old.is_some_and(aggregates))
            && self.holds(write.user, "", &Rule::everything()).is_err()
        {
            let why = "must have cluster-admin privileges to use the aggregationRule";
            return Err(write.forbidden(why));
        }

        Ok(Some(Rule::all_of(write.object)))
    }

    /// The rules that the user must hold, or `None` if they may `bind` the role.
    fn granted_by_binding(&self, write: &RbacWrite) -> Result<Option<Vec<Rule>>, Status> {
        let role = RoleRef::of(write.object)
            .ok_or_else(|| write.forbidden("roleRef.kind is not a kind of role"))?;
        let roles = match role.kind {
            RoleKind::Role => "roles",
            RoleKind::ClusterRole => "clusterroles",
        };
        if self.allows(&write.attributes("bind", roles, &role.name)) {
            return Ok(None);
        }

        match self.policy.read().rules(&role, write.namespace) {
            Some(rules) => Ok(Some(rules.to_vec())),
            // Kubernetes names the missing role under the binding's resource.
            None => Err(Status::not_found(
                GroupResource(RBAC_GROUP, write.resource),
                &role.name,
            )),
        }
    }

    fn holds(&self, user: &User, namespace: &str, granted: &[Rule]) -> Result<(), String> {
        let held: Vec<Rule> = self
            .policy
            .read()
            .grants(user, namespace)
            .flat_map(|grant| grant.rules())
            .cloned()
            .collect();

        let mut wanted = granted
            .iter()
            .filter(|rule| !held.iter().any(|held| covers(held, rule)))
            .flat_map(permissions);
        let is_missing = |permission: &Permission| !held.iter().any(|rule| permission.is_in(rule));
        let missing: Vec<_> = wanted
            .by_ref()
            .take(MAX_CHECKS)
            .filter(is_missing)
            .take(MAX_LISTED)
            .collect();

        if !missing.is_empty() {
            return Err(format!(
                "user {:?} (groups={}) is attempting to grant RBAC permissions not currently held:\n{}",
                user.name,
                quoted(&user.groups),
                describe(&missing)
            ));
        }

        match wanted.next() {
            Some(_) => Err(format!(
                "the rules combine into more than {MAX_CHECKS} permissions, too many to check"
            )),
            None => Ok(()),
        }
    }
}

/// The garbage collector must be able to edit owners and finalizers of roles that it does not hold.
fn changes_only_cleanup_fields(new: &Value, old: &Value) -> bool {
    let rest = |object: &Value| {
        let mut object = object.clone();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|key, _| {
                ![
                    "ownerReferences",
                    "finalizers",
                    "managedFields",
                    "resourceVersion",
                ]
                .contains(&&**key)
            });
        }
        object
    };
    rest(new) == rest(old)
}

/// Whether one held rule covers all of another, which saves multiplying it out.
fn covers(held: &Rule, rule: &Rule) -> bool {
    rule.verbs.iter().all(|verb| held.has_verb(verb))
        && rule.api_groups.iter().all(|group| held.has_group(group))
        && rule
            .resources
            .iter()
            .all(|resource| has_resource(held, resource))
        && names(rule).all(|name| held.has_name(name))
        && rule.paths.iter().all(|path| held.has_path(path))
}

fn has_resource(rule: &Rule, written: &str) -> bool {
    let (resource, subresource) = written
        .split_once('/')
        .filter(|(_, part)| !part.is_empty())
        .unwrap_or((written, ""));
    rule.has_resource(resource, subresource)
}

/// `None` stands for all names.
fn names(rule: &Rule) -> impl Iterator<Item = Option<&str>> {
    rule.resource_names
        .iter()
        .map(|name| Some(name.as_str()))
        .chain(rule.resource_names.is_empty().then_some(None))
}

/// One verb on one thing. A wildcard stays as written, so only a wildcard covers it.
enum Permission<'a> {
    Resource {
        verb: &'a str,
        group: &'a str,
        resource: &'a str,
        name: Option<&'a str>,
    },
    Path {
        verb: &'a str,
        path: &'a str,
    },
}

fn permissions(rule: &Rule) -> impl Iterator<Item = Permission<'_>> {
    // Without resources the groups yield nothing, and must not be walked once per verb.
    let groups = if rule.resources.is_empty() {
        &[][..]
    } else {
        &rule.api_groups
    };
    rule.verbs.iter().flat_map(move |verb| {
        let pairs = groups
            .iter()
            .flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)));
        let resources = pairs.flat_map(move |(group, resource)| {
            names(rule).map(move |name| Permission::Resource {
                verb,
                group,
                resource,
                name,
            })
        });
        resources.chain(
            rule.paths
                .iter()
                .map(move |path| Permission::Path { verb, path }),
        )
    })
}

impl Permission<'_> {
    fn is_in(&self, rule: &Rule) -> bool {
        match *self {
            Permission::Path { verb, path } => rule.has_verb(verb) && rule.has_path(path),
            Permission::Resource {
                verb,
                group,
                resource,
                name,
            } => {
                rule.has_verb(verb)
                    && rule.has_group(group)
                    && has_resource(rule, resource)
                    && rule.has_name(name)
            }
        }
    }
}

/// A line for each resource with all its verbs, in the form that tools and test suites look for.
fn describe(missing: &[Permission]) -> String {
    let mut lines = BTreeSet::new();
    let mut verbs_by_resource: BTreeMap<_, Vec<&str>> = BTreeMap::new();

    for permission in missing {
        match *permission {
            Permission::Path { verb, path } => {
                lines.insert(format!("{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}"));
            }
            Permission::Resource {
                verb,
                group,
                resource,
                name,
            } => {
                verbs_by_resource
                    .entry((group, resource, name))
                    .or_default()
                    .push(verb);
            }
        }
    }

    for ((group, resource, name), verbs) in verbs_by_resource {
        let name = name
            .map(|name| format!("ResourceNames:[{name:?}], "))
            .unwrap_or_default();
        lines.insert(format!(
            "{{APIGroups:[{group:?}], Resources:[{resource:?}], {name}Verbs:{}}}",
            quoted(&verbs)
        ));
    }
    Vec::from_iter(lines).join("\n")
}

/// As Go prints a list of strings: without commas.
fn quoted(words: &[impl AsRef<str>]) -> String {
    let words: Vec<_> = words
        .iter()
        .map(|word| format!("{:?}", word.as_ref()))
        .collect();
    format!("[{}]", words.join(" "))
}

//! Answers with the records of one object and of all that it owns, as far as the caller may get them.

use std::sync::Arc;
use std::time::Instant;

use http::Method;
use skiff_auth::{Attributes, Authorizer, Decision, Explain, Selectors, Target, User};
use skiff_chance::{HashMap, HashSet};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::record::{StoredRecord, TextField, digest};
use super::{Journal, in_order};
use crate::web::Request;
use crate::web::query::Query;
use crate::web::reply::{self, Response};

/// Owners can form chains of any length.
const MAX_OWNER_DEPTH: usize = 16;

/// A group, a resource, a namespace and a name.
type Key<'k> = [&'k str; 4];
type Numbered<'p> = (u64, StoredRecord<'p>);

pub(crate) struct JournalRoute {
    pub(crate) journal: Arc<Journal>,
    pub(crate) authorizer: Arc<Authorizer>,
}

impl JournalRoute {
    /// It names no resource and is in no discovery document. Everyone with credentials may ask for what lies under `/apis/`.
    pub(crate) const PATH: &str = "/apis/journal.skiff/v1";

    pub(crate) async fn serve(
        &self,
        user: &User,
        request: &Request<'_>,
    ) -> Result<Response, Status> {
        if request.parts.method != Method::GET {
            return Err(reply::method_not_allowed());
        }
        let query = &request.query;
        let now = self.journal.time(Instant::now());
        let respond = |answer: Value| Ok(reply::bytes(200, "application/json", answer.to_string()));
        if query.text("resource").is_empty() {
            return respond(json!({"now": now}));
        }

        let root =
            in_itself(["group", "resource", "namespace", "name"].map(|part| query.text(part)));
        self.may_get(user, root).await.enforce(&get(user, root))?;

        let pages = self.journal.pages();
        let all = in_order(&pages);
        let mut entries = Vec::new();
        let mut withheld = false;
        let mut allowed = HashMap::default();

        for (number, record) in self.select(&all, root, query)? {
            if self.may_see(user, key(record), &mut allowed).await {
                entries.push(record.to_value(*number, self.journal.time(record.start)));
            } else {
                withheld = true;
            }
        }

        let last = all.iter().map(|(number, _)| *number).max().unwrap_or(0);
        respond(json!({"now": now, "last": last, "withheld": withheld, "entries": entries}))
    }

    /// The records of `root` and its descendants, since the time that is asked for or else since its latest change.
    fn select<'r>(
        &self,
        all: &'r [Numbered<'r>],
        root: Key<'r>,
        query: &Query,
    ) -> Result<Vec<&'r Numbered<'r>>, Status> {
        let uid = query.text("uid");
        // A create that is refused before its body is read has no name. It may be why the object does not exist.
        let is_unnamed_create = |record: &StoredRecord| {
            uid.is_empty()
                && record.verb == "create"
                && record.get(TextField::Kind).is_empty()
                && key(record) == [root[0], root[1], root[2], ""]
        };
        let is_start = |record: &StoredRecord| {
            key(record) == root && is_change(record) || is_unnamed_create(record)
        };

        let (first, since) = match query.integer("since")? {
            Some(since) => (None, since),
            None => match all.iter().rfind(|(_, record)| is_start(record)) {
                Some((number, record)) => (Some(*number), self.journal.time(record.start)),
                None => (None, i64::MAX),
            },
        };
        let after = query.integer("after")?.unwrap_or(0);

        let descendants = descendants(all, root, digest(uid));
        let is_wanted = |(number, record): &&Numbered| {
            *number as i64 > after
                && self.journal.time(record.start) >= since
                && (descendants.has(record) || first == Some(*number))
        };
        Ok(all.iter().filter(is_wanted).collect())
    }

    /// `allowed` remembers the authorizer's answers.
    async fn may_see<'k>(
        &self,
        user: &User,
        object: Key<'k>,
        allowed: &mut HashMap<Key<'k>, bool>,
    ) -> bool {
        // Mostly a whole resource is allowed, and a webhook need not be asked about each object.
        let [group, resource, namespace, _] = object;
        for key in [[group, resource, namespace, ""], object] {
            let is_allowed = match allowed.get(&key) {
                Some(known) => *known,
                None => matches!(self.may_get(user, key).await, Decision::Allow(_)),
            };
            allowed.insert(key, is_allowed);
            if is_allowed {
                return true;
            }
        }
        false
    }

    async fn may_get(&self, user: &User, key: Key<'_>) -> Decision {
        self.authorizer
            .decide(&get(user, key), &Selectors::default(), Explain::Refusals)
            .await
    }
}

fn get<'a>(user: &'a User, [group, resource, namespace, name]: Key<'a>) -> Attributes<'a> {
    Attributes {
        user,
        verb: "get",
        target: Target::Resource {
            group,
            version: "*",
            resource,
            subresource: "",
            namespace,
            name,
        },
    }
}

fn key<'r>(record: &'r StoredRecord) -> Key<'r> {
    in_itself(
        [
            TextField::Group,
            TextField::Resource,
            TextField::Namespace,
            TextField::Name,
        ]
        .map(|get| record.get(get)),
    )
}

/// As in URLs, a Namespace lies in itself.
fn in_itself(key: Key) -> Key {
    if let ["", "namespaces", _, name] = key {
        ["", "namespaces", name, name]
    } else {
        key
    }
}

/// Whether a write is something that somebody asked for, rather than the cluster's response to that.
fn is_change(record: &StoredRecord) -> bool {
    let by_cluster = record.get(TextField::User).starts_with("system:") && !record.is_anonymous();
    let mut fields = record
        .read(record.fields)
        .lines()
        .filter_map(|line| line.get(1..));

    match (record.get(TextField::Subresource), record.verb) {
        ("status" | "binding" | "finalize" | "token", _) => false,
        _ if record.code >= 300 => !(by_cluster && matches!(record.code, 404 | 409)),
        // A kubelet confirms the end of a pod with a second delete.
        (_, "delete") => record.get(TextField::Agent) != "kubelet",
        (_, "create") => true,
        _ => record.code == 201 || fields.any(|path| !by_cluster || !path.starts_with("metadata")),
    }
}

/// An object, and all that it owns or once owned.
struct Descendants<'r> {
    keys: HashSet<Key<'r>>,
    uids: HashSet<u64>,
}

impl Descendants<'_> {
    fn has(&self, record: &StoredRecord) -> bool {
        self.uids.contains(&record.owner) || self.keys.contains(&key(record))
    }
}

fn descendants<'r>(all: &'r [Numbered], root: Key<'r>, uid: u64) -> Descendants<'r> {
    let uids = [uid].into_iter().filter(|uid| *uid != 0).collect();
    let mut descendants = Descendants {
        keys: [root].into_iter().collect(),
        uids,
    };

    for _ in 0..MAX_OWNER_DEPTH {
        let before = descendants.uids.len();
        // What a refused request says of itself makes nothing a member.
        for (_, record) in all
            .iter()
            .filter(|(_, record)| record.code < 300 && record.uid != 0)
        {
            if descendants.has(record) {
                descendants.keys.insert(key(record));
                descendants.uids.insert(record.uid);
            }
        }

        if descendants.uids.len() == before {
            break;
        }
    }
    descendants
}

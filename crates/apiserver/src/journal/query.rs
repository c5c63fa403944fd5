//! Answers with the records of one object and of all that it owns, as far as the caller may get them.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use http::Method;
use skiff_auth::{Attributes, Explain, Opinion, Selectors, Target, User};
use skiff_meta::Status;
use skiff_value::json;

use super::record::{Kept, Word, digest};
use super::{Journal, in_order};
use crate::api::Api;
use crate::web::Head;
use crate::web::reply::{self, Response};

/// It names no resource and is in no discovery document. Everyone with credentials may ask for what lies under `/apis/`.
pub(crate) const PATH: &str = "/apis/journal.skiff/v1";
/// Owners can form chains of any length.
const DEEPEST: usize = 16;

/// A group, a resource, a namespace and a name.
type Key<'k> = [&'k str; 4];
type Numbered<'p> = (u64, Kept<'p>);

pub(crate) async fn serve(
    api: &Api,
    journal: &Journal,
    user: &User,
    head: &Head<'_>,
) -> Result<Response, Status> {
    if head.parts.method != Method::GET {
        return Err(reply::method_not_allowed());
    }
    let query = &head.query;
    let now = journal.time(Instant::now());
    let mut root = ["group", "resource", "namespace", "name"].map(|part| query.text(part));
    if root[1].is_empty() {
        return Ok(reply::bytes(
            200,
            "application/json",
            json!({"now": now}).to_string(),
        ));
    }
    root = in_itself(root);
    let opinion = async |key: Key<'_>| {
        api.authorizer
            .decide(&get(user, key), &Selectors::default(), Explain::Refusals)
            .await
    };
    opinion(root).await.enforce(&get(user, root))?;

    let pages = journal.pages();
    let all = in_order(&pages);
    let uid = query.text("uid");
    // A create that is refused before its body is read has no name. It may be why the object does not exist.
    let unnamed = |it: &Kept| {
        uid.is_empty()
            && it.verb == "create"
            && it.word(Word::Kind).is_empty()
            && key(it) == [root[0], root[1], root[2], ""]
    };
    let latest = || {
        all.iter()
            .rev()
            .find(|(_, it)| key(it) == root && is_change(it) || unnamed(it))
    };
    let (first, since) = match query.integer("since")? {
        Some(since) => (None, since),
        None => latest().map_or((None, i64::MAX), |(number, record)| {
            (Some(*number), journal.time(record.start))
        }),
    };
    let family = family(&all, root, digest(uid));
    let after = query.integer("after")?.unwrap_or(0);
    let wanted = all.iter().filter(|(number, record)| {
        *number as i64 > after
            && journal.time(record.start) >= since
            && (family.has(record) || first == Some(*number))
    });
    let mut entries = Vec::new();
    let mut withheld = false;
    let mut allowed = HashMap::default();
    for (number, record) in wanted {
        let own = key(record);
        let mut may = false;
        // Mostly a whole resource is allowed, and a webhook need not be asked about each object.
        for key in [[own[0], own[1], own[2], ""], own] {
            if !may && !allowed.contains_key(&key) {
                allowed.insert(key, matches!(opinion(key).await, Opinion::Allow(_)));
            }
            may = may || allowed[&key];
        }
        withheld |= !may;
        entries.extend(may.then(|| record.to_value(*number, journal.time(record.start))));
    }
    let last = all.iter().map(|(number, _)| number).max();
    let answer =
        json!({"now": now, "last": last.unwrap_or(&0), "withheld": withheld, "entries": entries});
    Ok(reply::bytes(200, "application/json", answer.to_string()))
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

fn key<'r>(record: &'r Kept) -> Key<'r> {
    in_itself(
        [Word::Group, Word::Resource, Word::Namespace, Word::Name].map(|word| record.word(word)),
    )
}

fn in_itself(key: Key) -> Key {
    if let ["", "namespaces", _, name] = key {
        ["", "namespaces", name, name]
    } else {
        key
    }
}

/// Whether a write is something that somebody asked for, rather than the cluster's response to that.
fn is_change(record: &Kept) -> bool {
    let by_cluster = record.word(Word::User).starts_with("system:") && !record.is_of_stranger();
    let mut fields = record
        .read(record.fields)
        .lines()
        .filter_map(|line| line.get(1..));
    match (record.word(Word::Subresource), record.verb) {
        ("status" | "binding" | "finalize" | "token", _) => false,
        _ if record.code >= 300 => !(by_cluster && matches!(record.code, 404 | 409)),
        // A kubelet confirms the end of a pod with a second delete.
        (_, "delete") => record.word(Word::Agent) != "kubelet",
        (_, "create") => true,
        _ => record.code == 201 || fields.any(|path| !by_cluster || !path.starts_with("metadata")),
    }
}

/// An object, and all that it owns or once owned.
struct Family<'r> {
    keys: HashSet<Key<'r>>,
    uids: HashSet<u64>,
}

impl Family<'_> {
    fn has(&self, record: &Kept) -> bool {
        self.uids.contains(&record.owner) || self.keys.contains(&key(record))
    }
}

fn family<'r>(all: &'r [Numbered], root: Key<'r>, uid: u64) -> Family<'r> {
    let uids = [uid].into_iter().filter(|uid| *uid != 0).collect();
    let mut family = Family {
        keys: [root].into_iter().collect(),
        uids,
    };
    for _ in 0..DEEPEST {
        let before = family.uids.len();
        // What a refused request says of itself makes nothing a member.
        for (_, record) in all
            .iter()
            .filter(|(_, record)| record.code < 300 && record.uid != 0)
        {
            if family.has(record) {
                family.keys.insert(key(record));
                family.uids.insert(record.uid);
            }
        }
        if family.uids.len() == before {
            break;
        }
    }
    family
}

//! get and list.

mod health;

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use skiff_kinds::{Backing, Cursor};
use skiff_meta::{FieldError, Problem, Status};
use skiff_store::{Error, Listing, Page, PageTurn, Revision, Within};
use skiff_value::json;

use super::selection::{Selection, check_match, resource_version};
use crate::present::{Answer, ListMeta, Presenter};
use crate::storage::{Entry, Stored, store_error_to_status};
use crate::verbs::RequestScope;
use crate::verbs::options::invalid_options;
use crate::web::Request;
use crate::web::reply::Response;

/// Where the next page starts. Kubernetes' format, so a token means the same on every apiserver of a store.
#[derive(Serialize, Deserialize)]
struct ContinueToken {
    v: String,
    rv: Revision,
    /// Relative to the prefix of the URL's keys.
    start: String,
}

const TOKEN_VERSION: &str = "meta.k8s.io/v1";

pub(super) async fn get(scope: &RequestScope<'_>, request: &Request<'_>) -> Result<Answer, Status> {
    project_to_subresource(
        scope,
        entry(scope, resource_version(request)?).await?.into(),
    )
    .await
}

pub(super) async fn entry(
    scope: &RequestScope<'_>,
    at_least: Option<Revision>,
) -> Result<Arc<Entry>, Status> {
    if matches!(scope.served.backing, Backing::Health) {
        let components = health::components(scope).await?;
        return components
            .into_iter()
            .find(|entry| *entry.key == *scope.name)
            .ok_or_else(|| scope.not_found());
    }
    scope.cache().reach(at_least).await?;
    scope
        .store()
        .get(&scope.key())
        .ok_or_else(|| scope.not_found())
}

/// The `Scale` of an object, if that is what the call is about; else the object.
pub(super) async fn project_to_subresource(
    scope: &RequestScope<'_>,
    answer: Answer,
) -> Result<Answer, Status> {
    let (scaling, object) = match (scope.scaling(), answer) {
        (Some(scaling), Answer::Entry(entry, _)) => {
            (scaling, scope.served.load(scope.rest, &entry).await?)
        }
        (Some(scaling), Answer::Value(object)) => (scaling, object),
        (_, answer) => return Ok(answer),
    };

    scaling
        .read(
            Cursor::new(&object, &scope.served.kind.ty),
            scope.body_kind(),
        )
        .map(Answer::Value)
}

pub(super) async fn list(
    scope: &RequestScope<'_>,
    request: &Request<'_>,
    presenter: Presenter,
) -> Result<Response, Status> {
    let (items, meta) = page(scope, request, &presenter).await?;
    Ok(presenter.list(items, &meta).await)
}

/// The entries that a list or a deletecollection is about, in the served version.
pub(super) async fn page(
    scope: &RequestScope<'_>,
    request: &Request<'_>,
    presenter: &Presenter,
) -> Result<(Vec<Arc<Entry>>, ListMeta), Status> {
    let limit = request
        .query
        .integer("limit")?
        .and_then(|limit| usize::try_from(limit).ok())
        .filter(|limit| *limit > 0);
    // It has no effect on a list, but must be a number.
    request.query.integer("timeoutSeconds")?;
    let version = resource_version(request)?;
    let matching = request.query.text("resourceVersionMatch");
    check_options(request, version, matching)?;

    let selection = Selection::read(scope, request, &presenter.served)?;
    if matches!(scope.served.backing, Backing::Health) {
        return component_statuses(scope, &selection).await;
    }

    let token = read_token(request.query.text("continue"), version)?;
    // As in Kubernetes, a client that takes any version gets the whole list at once.
    let limit = limit.filter(|_| version != Some(0) || token.is_some());
    // A version without a match is exact only for a paged list, as it was before the match existed.
    let is_exact = matching == "Exact" || matching.is_empty() && limit.is_some();
    let at = match &token {
        Some(token) => Some(token.rv),
        None => version.filter(|version| *version > 0 && is_exact),
    };
    scope.cache().reach(at.or(version)).await?;

    let prefix = key_prefix(scope);
    let from = token
        .as_ref()
        .map(|token| [&*prefix, &token.start].concat());
    let mut listing = list_cached(scope, &selection, at, from.as_deref(), limit)?;

    if selection.is_late() {
        scope.served.present(scope.rest, &mut listing.items).await?;
        listing
            .items
            .retain(|entry| selection.matches_presented(entry));
        listing.more = limit.is_some_and(|limit| listing.items.len() > limit);
        listing.items.truncate(limit.unwrap_or(usize::MAX));
    } else {
        presenter.convert(scope.rest, &mut listing.items).await?;
    }

    note_page(scope, token.is_some(), listing.more);
    let meta = ListMeta {
        revision: listing.revision,
        continue_token: write_token(&listing, &prefix),
        remaining: listing.remaining.filter(|_| listing.more),
    };
    Ok((listing.items, meta))
}

async fn component_statuses(
    scope: &RequestScope<'_>,
    selection: &Selection,
) -> Result<(Vec<Arc<Entry>>, ListMeta), Status> {
    let mut items = health::components(scope).await?;
    items.retain(|entry| selection.matches(entry));

    let meta = ListMeta {
        revision: scope.store().revision(),
        ..ListMeta::default()
    };
    Ok((items, meta))
}

/// What all keys under the URL start with.
fn key_prefix(scope: &RequestScope) -> String {
    match scope.namespace {
        "" => scope.served.collection().to_owned(),
        namespace => scope.served.key(namespace, ""),
    }
}

/// `from` is the key that a continue token names.
fn list_cached(
    scope: &RequestScope,
    selection: &Selection,
    at: Option<Revision>,
    from: Option<&str>,
    limit: Option<usize>,
) -> Result<Listing<Stored>, Status> {
    let is_one_key = matches!(selection.scope.within, Within::Key(_));
    let page = Page {
        at,
        from,
        limit: limit.filter(|_| !selection.is_late()),
        count_remaining: limit.is_some() && selection.selects_all() && !is_one_key,
        ..Page::default()
    };

    let listing = scope
        .store()
        .list(&selection.scope, page, |entry| selection.matches(entry));
    listing.map_err(|error| match error {
        Error::Expired { .. } if from.is_some() => {
            Status::expired("The provided continue parameter is too old; start the list again")
        }
        Error::Unreadable(value) => Status::internal(selection.describe(&value)),
        other => store_error_to_status(other),
    })
}

/// The store keeps its history while a client is part of the way through a list.
fn note_page(scope: &RequestScope, is_continued: bool, has_more: bool) {
    let turn = match (is_continued, has_more) {
        (false, false) => return,
        (false, true) => PageTurn::First,
        (true, true) => PageTurn::Middle,
        (true, false) => PageTurn::Last,
    };
    scope.store().note_page(scope.served.collection(), turn);
}

fn write_token(listing: &Listing<Stored>, prefix: &str) -> Option<String> {
    let last = listing.items.last().filter(|_| listing.more)?;
    let token = ContinueToken {
        v: TOKEN_VERSION.into(),
        rv: listing.revision,
        // The least key that sorts after the last one.
        start: format!("{}\0", last.key.strip_prefix(prefix).unwrap_or_default()),
    };
    Some(BASE64_URL_SAFE_NO_PAD.encode(json!(token).to_string()))
}

fn check_options(
    request: &Request,
    version: Option<Revision>,
    matching: &str,
) -> Result<(), Status> {
    let forbidden = [
        (
            !matching.is_empty() && version.is_none(),
            "resourceVersionMatch is forbidden unless resourceVersion is provided",
        ),
        (
            matching == "Exact" && version == Some(0),
            r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#,
        ),
    ];

    check_match(request, &["Exact", "NotOlderThan"], &forbidden)?;
    if request.query.flag("sendInitialEvents").is_some() {
        let error = FieldError::new(
            "sendInitialEvents",
            Problem::Forbidden,
            "sendInitialEvents is forbidden for list",
        );
        return Err(invalid_options("ListOptions", &[error]));
    }
    Ok(())
}

fn read_token(text: &str, version: Option<Revision>) -> Result<Option<ContinueToken>, Status> {
    if text.is_empty() {
        return Ok(None);
    }

    if version.is_some_and(|version| version > 0) {
        return Err(Status::bad_request(
            "specifying resource version is not allowed when using continue",
        ));
    }

    let token = BASE64_URL_SAFE_NO_PAD
        .decode(text)
        .ok()
        .and_then(|json| serde_json::from_slice::<ContinueToken>(&json).ok());
    let token =
        token.filter(|token| token.v == TOKEN_VERSION && token.rv > 0 && !token.start.is_empty());
    token
        .map(Some)
        .ok_or_else(|| Status::bad_request("invalid continue token: continue key is not valid"))
}

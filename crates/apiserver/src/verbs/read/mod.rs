//! get and list.

mod continue_token;
mod health;

use std::sync::Arc;

use skiff_kinds::{Backing, Cursor};
use skiff_meta::{FieldError, Problem, Status};
use skiff_store::{Error, Listing, Page, PageTurn, Revision, Within};

use self::continue_token::ContinueToken;
use super::selection::{Selection, check_match, resource_version};
use crate::present::{Answer, ListMeta, Presenter};
use crate::storage::{Entry, Stored, store_error_to_status};
use crate::verbs::RequestScope;
use crate::verbs::options::invalid_options;
use crate::web::Request;
use crate::web::reply::Response;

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

    let token = ContinueToken::read(request.query.text("continue"), version)?;
    // As in Kubernetes, a client that takes any version gets the whole list at once.
    let limit = limit.filter(|_| version != Some(0) || token.is_some());
    // A version without a match is exact only for a paged list, as it was before the match existed.
    let is_exact = matching == "Exact" || matching.is_empty() && limit.is_some();
    let at = match &token {
        Some(token) => token.revision()?,
        None => version.filter(|version| *version > 0 && is_exact),
    };
    scope.cache().reach(at.or(version)).await?;

    let mut listing = list_cached(scope, &selection, at, token.as_ref(), limit)?;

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
        continue_token: ContinueToken::after(&listing, &key_prefix(scope), token.as_ref()),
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

fn list_cached(
    scope: &RequestScope,
    selection: &Selection,
    at: Option<Revision>,
    token: Option<&ContinueToken>,
    limit: Option<usize>,
) -> Result<Listing<Stored>, Status> {
    let is_one_key = matches!(selection.scope.within, Within::Key(_));
    let from = token.map(|token| key_prefix(scope) + &token.start);
    let page = Page {
        at,
        from: from.as_deref(),
        limit: limit.filter(|_| !selection.is_late()),
        count_remaining: limit.is_some() && selection.selects_all() && !is_one_key,
        ..Page::default()
    };

    let listing = scope
        .store()
        .list(&selection.scope, page, |entry| selection.matches(entry));
    listing.map_err(|error| match (error, token) {
        (Error::Expired { .. }, Some(token)) => token.expired(),
        (Error::Unreadable(value), _) => Status::internal(selection.describe(&value)),
        (other, _) => store_error_to_status(other),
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

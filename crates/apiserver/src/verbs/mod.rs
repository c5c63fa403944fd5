//! The verbs, each written once for every resource.

mod action;
mod body;
mod call;
mod charges;
mod commit;
mod connect;
mod create;
mod delete;
mod deletion;
mod evict;
mod patch;
mod read;
mod selection;
mod update;
mod versions;
mod watch;

use std::sync::Arc;

pub(crate) use call::Call;
pub(crate) use charges::Charges;
pub(crate) use commit::Failure;
pub(crate) use create::create_boxed;
pub(crate) use delete::{delete, delete_all, finish_interrupted};
pub(crate) use deletion::DeleteOptions;
use skiff_auth::User;
use skiff_kinds::{Backing, Behaviour, Subresource};
use skiff_meta::{Status, names};
pub(crate) use update::{Change, update};

use self::body::Document;
use self::call::WriteOptions;
use crate::api::Api;
use crate::faults;
use crate::notes::Notes;
use crate::present::Presenter;
use crate::registry::Served;
use crate::web::reply::{self, Response};
use crate::web::route::{Route, Verb};
use crate::web::{Head, RequestBody, gzip, websocket};

/// Serves an authorized request for a resource.
pub(crate) async fn dispatch(
    api: &Arc<Api>,
    served: &Arc<Served>,
    user: &User,
    head: &Head<'_>,
    route: &Route<'_>,
    body: &mut RequestBody,
    notes: &Notes,
) -> Result<Response, Status> {
    let subresource = endpoint(served, route)?;
    notes.warn(served.deprecation.clone());
    let namespace = if served.namespaced {
        route.namespace
    } else {
        ""
    };
    let call = Call {
        subresource,
        user: Some(user),
        ..Call::internal(api, served, namespace, route.name, notes)
    };
    if let Some(Subresource {
        behaviour: Behaviour::Connect,
        ..
    }) = subresource
    {
        return Box::pin(connect::connect(&call, head, body)).await;
    }
    let presenter = Presenter::new(head, served, call.body_kind(), route)?;
    let response = match route.verb {
        Verb::Get => {
            presenter
                .answer(api, 200, read::get(&call, head).await?, call.body_kind())
                .await
        }
        // Boxed, so that a get does not carry the far larger state of these.
        Verb::List => Box::pin(read::list(&call, head, presenter)).await,
        Verb::Watch => {
            let expose = || {
                Some(Box::new(
                    api.faults
                        .as_ref()?
                        .expose(faults::Request::new(user, head, route)),
                ))
            };
            let handshake = websocket::Handshake::of(head)?;
            let mut response = Box::pin(watch::watch(api, &call, head, presenter, expose)).await?;
            if let Some(handshake) = handshake {
                response.extensions_mut().insert(handshake);
            }
            return Ok(response);
        }
        _ => {
            let write = Box::pin(write(call, user, route, head, body, presenter));
            notes.charges.renew_during(api, namespace, write).await
        }
    };
    Ok(gzip::allow_above(gzip::LARGE_REPLY_BYTES, response?))
}

async fn write(
    mut call: Call<'_>,
    user: &User,
    route: &Route<'_>,
    head: &Head<'_>,
    body: &mut RequestBody,
    presenter: Presenter,
) -> Result<Response, Status> {
    let verb = route.verb;
    let bytes = body.read().await?;
    if let Some(faults) = call
        .api
        .faults
        .as_ref()
        .filter(|_| verb == Verb::Create && route.name.is_empty())
    {
        let mut request = faults::Request::new(user, head, route);
        request.name =
            Document::read(head, bytes.clone(), call.body_kind().is_custom())?.name(&call);
        Box::pin(faults.strike(request, call.notes)).await?;
    }
    if matches!(verb, Verb::Delete | Verb::DeleteCollection) {
        let options = DeleteOptions::read(head, &bytes)?;
        call.options.dry_run = options.dry_run();
        call.notes
            .audit(|record| record.request_object(|| options.0.clone()));
        if verb == Verb::DeleteCollection {
            return Box::pin(delete::delete_collection(&call, head, &options, presenter)).await;
        }
        let (code, answer) = delete(&call, &options).await?;
        return presenter
            .answer(call.api, code, answer, call.body_kind())
            .await;
    }
    call.options = WriteOptions::read(head, verb)?;
    let document = |bytes| Document::read(head, bytes, call.body_kind().is_custom());
    let (code, answer) = match (verb, call.action()) {
        (Verb::Patch, _) => {
            let patch = patch::Patch::read(head, bytes, call.served.kind.is_custom())?;
            let (code, answer) = update(&call, &Change::Patch(patch)).await?;
            if charges::asks_to_expire(&call, head) {
                Box::pin(charges::expire(&call, &answer)).await?;
            }
            (code, answer)
        }
        (Verb::Update, _) => update(&call, &Change::Replace(document(bytes)?)).await?,
        (_, Some(action)) => (
            201,
            Box::pin(action::perform(&call, action, &document(bytes)?)).await?,
        ),
        (_, None) => {
            let document = document(bytes)?;
            (201, create::create(&call, || document.decode(&call)).await?)
        }
    };
    presenter
        .answer(call.api, code, answer, call.body_kind())
        .await
}

/// Checks that the URL exists and takes the verb, and finds its subresource.
fn endpoint<'s>(served: &'s Served, route: &Route) -> Result<Option<&'s Subresource>, Status> {
    let named = !route.name.is_empty();
    if route.in_namespace != served.namespaced && (route.in_namespace || named)
        || route.in_namespace && route.namespace.is_empty()
    {
        return Err(reply::no_such_path());
    }
    let subresource = match route.subresource {
        "" => None,
        name => Some(
            served
                .subresource(name)
                .filter(|_| named && route.verb != Verb::Watch)
                .ok_or_else(|| {
                    if served.kind.is_custom() {
                        Status::not_found(served.qualified(), route.name)
                    } else {
                        reply::no_such_path()
                    }
                })?,
        ),
    };
    let takes_tail =
        subresource.is_some_and(|subresource| matches!(subresource.behaviour, Behaviour::Connect));
    if route.has_tail && !takes_tail || named && matches!(served.backing, Backing::Action(_)) {
        return Err(reply::no_such_path());
    }
    let fits_url = match route.verb {
        Verb::Create => named == subresource.is_some() && route.in_namespace == served.namespaced,
        Verb::DeleteCollection => route.in_namespace == served.namespaced,
        Verb::Update | Verb::Patch => named,
        _ => true,
    };
    // A proxy also passes on methods that are no verb, such as OPTIONS.
    let verbs = subresource.map_or(served.verbs(), |subresource| subresource.verbs);
    if !fits_url || route.subresource != "proxy" && !verbs.contains(&route.verb.as_str()) {
        let refusal = reply::method_not_allowed();
        return Err(if served.kind.is_custom() {
            refusal.about(served.qualified(), "")
        } else {
            refusal
        });
    }
    match [route.namespace, route.name]
        .into_iter()
        .find_map(|part| Some((part, names::path_segment(part).pop()?)))
    {
        Some((part, flaw)) => Err(Status::bad_request(format!(
            "Name parameter invalid: {part:?}: {flaw}"
        ))),
        None => Ok(subresource),
    }
}

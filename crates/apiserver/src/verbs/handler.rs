//! Takes an authorized request for a resource to its verb.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use skiff_auth::User;
use skiff_kinds::{Backing, Handler, Subresource};
use skiff_meta::{GroupResource, Status, names};
use skiff_release::{Gate, Release};
use tokio_util::sync::CancellationToken;

use super::action::{self, Identities};
use super::charges::{self, Charges};
use super::decode::Document;
use super::deletion::DeleteOptions;
use super::options::WriteOptions;
use super::patch::Patch;
use super::update::{self, Change};
use super::{RequestScope, RestStorage, connect, create, delete, read, unsafe_delete, watch};
use crate::kubelets::Kubelets;
use crate::observers::{Checkpoint, RequestRecord, Step, WatchObserver};
use crate::present::{Answer, Presenter};
use crate::registry::ServedResource;
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody, RequestInfo, Verb, gzip, websocket};

pub(crate) struct ResourceHandler {
    pub(crate) rest: Arc<RestStorage>,
    pub(crate) identities: Identities,
    pub(crate) kubelets: Arc<Kubelets>,
    /// Ends the watches.
    pub(crate) stopping: CancellationToken,
}

impl ResourceHandler {
    pub(crate) async fn serve(
        &self,
        served: &Arc<ServedResource>,
        user: &User,
        request: &Request<'_>,
        body: &mut RequestBody,
        record: &RequestRecord<'_>,
    ) -> Result<Response, Status> {
        let info = request.info.as_ref().ok_or_else(reply::no_such_path)?;
        record.report(Step::ResourceFound(served));

        // A proxy passes on any method, and changes nothing here.
        let is_proxy = info.subresource == "proxy";
        if request.parts.method == Method::HEAD && !is_proxy {
            return Err(reply::method_not_allowed());
        }
        let _no_restore = if request.parts.method.is_safe() || is_proxy {
            None
        } else {
            let lock = &self.rest.restore_lock;
            let no_restore = lock.block_restores().await;
            lock.check_is_current(&request.parts.headers)?;
            Some(no_restore)
        };

        let subresource = check_url(served, info)?;
        record.warn(served.deprecation.clone());
        let namespace = if served.namespaced {
            info.namespace
        } else {
            ""
        };

        let scope = RequestScope {
            subresource,
            user: Some(user),
            record: Some(record),
            ..RequestScope::internal(&self.rest, served, namespace, info.name)
        };
        if subresource.is_some_and(is_connect) {
            return Box::pin(connect::connect(&scope, &self.kubelets, request, body)).await;
        }

        // All but get are boxed, so that a get does not carry their far larger state.
        let is_action = scope.action().is_some();
        let presenter = Presenter::new(request, served, scope.body_kind(), is_action, info)?;
        let response = match info.verb {
            Verb::Get => {
                let answer = read::get(&scope, request).await?;
                presenter
                    .answer(scope.rest, 200, answer, scope.body_kind())
                    .await?
            }
            Verb::List => Box::pin(read::list(&scope, request, presenter)).await?,
            Verb::Watch => {
                let observe = || record.watch_started(user, served, namespace, info.name);
                return Box::pin(self.watch(&scope, request, presenter, observe)).await;
            }
            verb => {
                let bytes = body.read().await?;
                let name = || Ok(document(&scope, request, bytes.clone())?.name(&scope));
                record
                    .checkpoint(user, Checkpoint::BodyRead { name: &name })
                    .await?;

                let charges = Charges::default();
                let scope = RequestScope {
                    charges: Some(&charges),
                    ..scope
                };
                let write = Box::pin(self.write(scope, verb, request, bytes, presenter));
                charges
                    .renew_during(&self.rest.cache, namespace, write)
                    .await?
            }
        };

        Ok(match self.release().on(Gate::APIResponseCompression) {
            true => gzip::allow_above(gzip::LARGE_REPLY_BYTES, response),
            false => response,
        })
    }

    fn release(&self) -> Release {
        self.rest.cache.registry.release
    }

    async fn watch(
        &self,
        scope: &RequestScope<'_>,
        request: &Request<'_>,
        presenter: Presenter,
        observe: impl FnOnce() -> WatchObserver,
    ) -> Result<Response, Status> {
        let handshake = websocket::Handshake::for_watch(request)?;
        let mut response = watch::watch(
            &self.rest,
            scope,
            request,
            presenter,
            &self.stopping,
            observe,
        )
        .await?;
        if let Some(handshake) = handshake {
            response.extensions_mut().insert(handshake);
        }
        Ok(response)
    }

    async fn write(
        &self,
        mut scope: RequestScope<'_>,
        verb: Verb,
        request: &Request<'_>,
        bytes: Bytes,
        presenter: Presenter,
    ) -> Result<Response, Status> {
        let (code, answer) = match verb {
            Verb::Delete | Verb::DeleteCollection => {
                let mut options = DeleteOptions::read(request, &bytes)?;
                let is_unsafe = unsafe_delete::is_wanted(&mut options, verb, self.release())?;
                scope.options.dry_run = options.dry_run();
                scope.report(Step::Decoded(&options.0));

                if verb == Verb::DeleteCollection {
                    return Box::pin(delete::delete_collection(
                        &scope, request, &options, presenter,
                    ))
                    .await;
                }
                if is_unsafe {
                    Box::pin(unsafe_delete::delete(&scope)).await?
                } else {
                    delete::delete(&scope, &options).await?
                }
            }
            _ => {
                let scope = RequestScope {
                    options: WriteOptions::read(request, verb)?,
                    ..scope.clone()
                };
                self.write_object(&scope, verb, request, bytes).await?
            }
        };
        presenter
            .answer(scope.rest, code, answer, scope.body_kind())
            .await
    }

    /// Returns the status code with the answer.
    async fn write_object(
        &self,
        scope: &RequestScope<'_>,
        verb: Verb,
        request: &Request<'_>,
        bytes: Bytes,
    ) -> Result<(u16, Answer), Status> {
        if verb == Verb::Patch {
            let patch = Patch::read(request, bytes, scope.served.kind.is_custom())?;
            let (code, answer) = update::update(scope, &Change::Patch(patch)).await?;
            if let Answer::Entry(quota, _) = &answer
                && asks_to_expire_charges(scope, request)
            {
                Box::pin(charges::expire(scope.store(), scope.served, quota)).await?;
            }
            return Ok((code, answer));
        }

        let document = document(scope, request, bytes)?;
        let created = match (verb, scope.action()) {
            (Verb::Update, _) => return update::update(scope, &Change::Replace(document)).await,
            (_, Some(action)) => {
                Box::pin(action::perform(scope, &self.identities, action, &document)).await?
            }
            (_, None) => create::create(scope, || document.decode(scope)).await?,
        };
        Ok((201, created))
    }
}

fn document(scope: &RequestScope, request: &Request, bytes: Bytes) -> Result<Document, Status> {
    Document::read(request, bytes, scope.body_kind().is_custom())
}

/// The quota controller asks with a patch of the status that changes nothing.
fn asks_to_expire_charges(scope: &RequestScope, request: &Request) -> bool {
    request.query.flag("expireCharges") == Some(true)
        && scope.served.qualified() == GroupResource("", "resourcequotas")
        && scope.subresource.is_some()
        && !scope.options.dry_run
}

fn is_connect(subresource: &Subresource) -> bool {
    matches!(subresource.handler, Handler::Connect)
}

/// Checks that the URL exists and takes the verb, and finds its subresource.
fn check_url<'s>(
    served: &'s ServedResource,
    info: &RequestInfo,
) -> Result<Option<&'s Subresource>, Status> {
    let subresource = check_path(served, info)?;
    check_verb(served, subresource, info)?;

    for name in [info.namespace, info.name] {
        if let Some(flaw) = names::path_segment(name).pop() {
            return Err(Status::bad_request(format!(
                "Name parameter invalid: {name:?}: {flaw}"
            )));
        }
    }
    Ok(subresource)
}

fn check_path<'s>(
    served: &'s ServedResource,
    info: &RequestInfo,
) -> Result<Option<&'s Subresource>, Status> {
    let is_named = !info.name.is_empty();
    let fits_scope = if info.in_namespace {
        served.namespaced && !info.namespace.is_empty()
    } else {
        // The collection of a namespaced resource also has a URL across namespaces.
        !served.namespaced || !is_named
    };
    if !fits_scope {
        return Err(reply::no_such_path());
    }

    let subresource = match info.subresource {
        "" => None,
        name => match served.subresource(name) {
            Some(found) if is_named && info.verb != Verb::Watch => Some(found),
            _ if served.kind.is_custom() => {
                return Err(Status::not_found(served.qualified(), info.name));
            }
            _ => return Err(reply::no_such_path()),
        },
    };

    let has_stray_tail = info.has_tail && !subresource.is_some_and(is_connect);
    if has_stray_tail || is_named && matches!(served.backing, Backing::Action(_)) {
        return Err(reply::no_such_path());
    }
    Ok(subresource)
}

fn check_verb(
    served: &ServedResource,
    subresource: Option<&Subresource>,
    info: &RequestInfo,
) -> Result<(), Status> {
    let is_named = !info.name.is_empty();
    let spans_namespaces = info.in_namespace != served.namespaced;
    let fits_url = match info.verb {
        Verb::Create => is_named == subresource.is_some() && !spans_namespaces,
        Verb::DeleteCollection => !spans_namespaces,
        Verb::Update | Verb::Patch => is_named,
        _ => true,
    };

    // A proxy also passes on methods that are no verb, such as OPTIONS.
    let verbs = subresource.map_or(served.verbs(), |subresource| subresource.verbs);
    if fits_url && (info.subresource == "proxy" || verbs.contains(&info.verb.as_str())) {
        return Ok(());
    }

    let refusal = reply::method_not_allowed();
    Err(if served.kind.is_custom() {
        refusal.about(served.qualified(), "")
    } else {
        refusal
    })
}

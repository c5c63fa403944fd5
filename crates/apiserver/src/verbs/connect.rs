//! Subresources that stream to or from a node: admits them, finds their object and hands them on.

use skiff_auth::{Attributes, Decision, Explain};
use skiff_kinds::{Kind, Subresource};
use skiff_meta::Status;
use skiff_release::Gate;
use skiff_schema::{Scalar, Type};
use skiff_value::Value;

use super::admission::{self, AdmissionOperation};
use super::{RequestScope, read};
use crate::kubelets::{self, Kubelets, ProxyTarget};
use crate::storage;
use crate::web::reply::Response;
use crate::web::{Request, RequestBody};

pub(super) async fn connect(
    scope: &RequestScope<'_>,
    kubelets: &Kubelets,
    request: &Request<'_>,
    body: &mut RequestBody,
) -> Result<Response, Status> {
    let cluster = scope.rest;

    // Reading a log has no options kind, and is no connection to admission.
    let Some(Subresource {
        name: subresource,
        kind: Some(kind),
        ..
    }) = scope.subresource
    else {
        let query = kubelets::log_query(request, scope.name)?;
        let pod = load(scope, scope.name).await?;
        return kubelets::log(kubelets, cluster, request, &pod, &query).await;
    };

    let target = match *subresource {
        "proxy" => Some(ProxyTarget::parse(
            scope.name,
            request.path,
            scope.served.namespaced,
        )?),
        _ => None,
    };

    let mut options = options(
        kind,
        request,
        target.as_ref().map_or("", |target| target.path),
    )?;
    admission::mutate_input(
        scope,
        AdmissionOperation::Connect,
        scope.name,
        Some(&mut options),
    )
    .await?;

    admission::validate(
        scope,
        AdmissionOperation::Connect,
        scope.name,
        Some(&options),
    )
    .await?;

    match target {
        Some(target) => {
            let object = load(scope, target.name).await?;
            kubelets::proxy(kubelets, cluster, request, body, &object, &target, &options).await
        }
        None => {
            require_create(scope, request)?;
            let pod = load(scope, scope.name).await?;
            kubelets::stream(kubelets, cluster, request, &pod, subresource, &options).await
        }
    }
}

/// A WebSocket opens with a GET, which must not let those who may only read into a container.
fn require_create(scope: &RequestScope, request: &Request) -> Result<(), Status> {
    let release = scope.cache().registry.release;
    let asked = request.attributes(scope.user.ok_or_else(Status::unauthorized)?);
    if asked.verb == "create" || !release.on(Gate::AuthorizePodWebsocketUpgradeCreatePermission) {
        return Ok(());
    }

    let attributes = Attributes {
        verb: "create",
        ..asked
    };
    match scope
        .rest
        .authorizer
        .decide_now(&attributes, &request.selectors(), Explain::Refusals)
    {
        Decision::Deny(reason) | Decision::NoOpinion(reason) => Err(Status::forbidden(
            scope.served.qualified(),
            scope.name,
            reason,
        )),
        decision => decision.enforce(&attributes),
    }
}

async fn load(scope: &RequestScope<'_>, name: &str) -> Result<Value, Status> {
    let entry = read::entry(
        &RequestScope {
            name,
            ..scope.clone()
        },
        None,
    )
    .await?;
    Ok(storage::parse(&entry))
}

/// The query as an object, such as `PodExecOptions`.
fn options(kind: &Kind, request: &Request, path: &str) -> Result<Value, Status> {
    let mut options = kind.empty();
    for field in kind.ty.as_struct().into_iter().flat_map(|def| def.fields()) {
        let values = request.query.all(&field.name);
        options[&field.name] = match (&field.ty, field.ty.item()) {
            (Type::Scalar(Scalar::Bool), _) => request.query.flag(&field.name).into(),
            (_, Some(Type::Scalar(Scalar::String))) => values.collect(),
            (_, Some(_)) => values
                .flat_map(|list| list.split(','))
                .filter_map(|number| number.parse::<i32>().ok())
                .collect(),
            _ if field.name == "path" => path.into(),
            _ => request.query.text(&field.name).into(),
        };
    }

    kind.stamp(&mut options);
    skiff_schema::canonicalize(&mut options, &kind.ty).map_err(Status::bad_request)?;
    Ok(options)
}

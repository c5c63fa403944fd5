//! Subresources that stream to or from a node: admits them, finds their object and hands them on.

use skiff_kinds::Kind;
use skiff_meta::Status;
use skiff_schema::{Scalar, Type};
use skiff_value::Value;

use super::call::{Admitted, Stage};
use super::{Call, read};
use crate::kubelets::{self, ProxyTarget};
use crate::storage;
use crate::web::reply::Response;
use crate::web::{Head, RequestBody};

pub(super) async fn connect(
    call: &Call<'_>,
    head: &Head<'_>,
    body: &mut RequestBody,
) -> Result<Response, Status> {
    let object = async |name| {
        Ok::<_, Status>(storage::parse(
            &*read::entry(
                &Call {
                    name,
                    ..call.clone()
                },
                None,
            )
            .await?,
        ))
    };
    // Reading a log has no options kind, and is no connection to admission.
    let Some((name, kind)) = call
        .subresource
        .and_then(|subresource| Some((subresource.name, subresource.kind.as_ref()?)))
    else {
        let query = kubelets::log_query(head, call.name)?;
        return kubelets::log(call.api, head, &object(call.name).await?, &query).await;
    };
    let target = (name == "proxy")
        .then(|| ProxyTarget::parse(call.name, head.path, call.served.namespaced))
        .transpose()?;
    let mut options = options(kind, head, target.as_ref().map_or("", |target| target.path))?;
    call.admit(
        Admitted::Connect,
        call.name,
        Stage::Mutate(Some(&mut options)),
    )
    .await?;
    call.admit(
        Admitted::Connect,
        call.name,
        Stage::Validate(Some(&options)),
    )
    .await?;
    match target {
        Some(target) => {
            kubelets::proxy(
                call.api,
                head,
                body,
                &object(target.name).await?,
                &target,
                &options,
            )
            .await
        }
        None => kubelets::stream(call.api, head, &object(call.name).await?, name, &options).await,
    }
}

/// The query as an object, such as `PodExecOptions`.
fn options(kind: &Kind, head: &Head, path: &str) -> Result<Value, Status> {
    let mut options = kind.empty();
    for field in kind.ty.as_struct().into_iter().flat_map(|def| def.fields()) {
        let values = head.query.all(&field.name);
        options[&field.name] = match (&field.ty, field.ty.item()) {
            (Type::Scalar(Scalar::Bool), _) => head.query.flag(&field.name).into(),
            (_, Some(Type::Scalar(Scalar::String))) => values.collect(),
            (_, Some(_)) => values
                .flat_map(|list| list.split(','))
                .filter_map(|number| number.parse::<i32>().ok())
                .collect(),
            _ if field.name == "path" => path.into(),
            _ => head.query.text(&field.name).into(),
        };
    }
    kind.stamp(&mut options);
    skiff_schema::canonicalize(&mut options, &kind.ty).map_err(Status::bad_request)?;
    Ok(options)
}

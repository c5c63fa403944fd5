//! Subresources that stream to or from a node. Nodes are simulated, so these get as far as admission and no further.

use skiff_kinds::Kind;
use skiff_meta::Status;
use skiff_schema::{Scalar, Type};
use skiff_value::Value;

use super::call::{Admitted, Stage};
use super::{Call, read};
use crate::web::Head;
use crate::web::reply::Response;

pub(super) async fn connect(call: &Call<'_>, head: &Head<'_>) -> Result<Response, Status> {
    // Reading a log has no options kind, and is no connection to admission.
    if let Some(kind) = call.subresource.and_then(|subresource| subresource.kind.as_ref()) {
        let mut options = options(kind, head)?;
        call.admit(Admitted::Connect, call.name, Stage::Mutate(Some(&mut options))).await?;
        call.admit(Admitted::Connect, call.name, Stage::Validate(Some(&options))).await?;
    }
    read::entry(call, None).await?;
    let name = call.subresource.map_or("", |subresource| subresource.name);
    Err(Status::bad_request(format!(
        "{}/{name} needs a real node, and skiff's nodes are simulated",
        call.served.plural
    )))
}

/// The query as an object, such as `PodExecOptions`.
fn options(kind: &Kind, head: &Head) -> Result<Value, Status> {
    let mut options = kind.empty();
    for field in kind.ty.as_struct().into_iter().flat_map(|def| def.fields()) {
        let values = head.query.all(&field.name);
        options[&field.name] = match (&field.ty, field.ty.item()) {
            (Type::Scalar(Scalar::Bool), _) => head.query.flag(&field.name).into(),
            (_, Some(Type::Scalar(Scalar::String))) => values.collect(),
            (_, Some(_)) => {
                values.flat_map(|list| list.split(',')).filter_map(|number| number.parse::<i32>().ok()).collect()
            }
            _ => head.query.text(&field.name).into(),
        };
    }
    kind.stamp(&mut options);
    skiff_schema::canonicalize(&mut options, &kind.ty).map_err(Status::bad_request)?;
    Ok(options)
}

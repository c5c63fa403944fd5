//! The URL at which administrators add, list and clear faults.

use http::Method;
use skiff_auth::{Attributes, Explain, Opinion, Selectors, Target, User};
use skiff_meta::{GroupResource, Status};

use super::{Fault, Faults};
use crate::api::Api;
use crate::web::reply::{self, Response};
use crate::web::{Head, RequestBody};

/// Answers each method with the rules as they then are.
pub(crate) async fn serve(
    api: &Api,
    faults: &Faults,
    user: &User,
    head: &Head<'_>,
    body: &mut RequestBody,
) -> Result<Response, Status> {
    let everything = Attributes {
        user,
        verb: "*",
        target: Target::object(GroupResource("*", "*"), "", ""),
    };
    if !matches!(
        api.authorizer
            .decide(&everything, &Selectors::default(), Explain::Refusals)
            .await,
        Opinion::Allow(_)
    ) {
        let why = format!(
            "User {:?} cannot manage faults: that takes every verb on every resource",
            user.name
        );
        return Err(Status::forbidden(GroupResource("", ""), "", why));
    }
    match head.parts.method {
        Method::GET => {}
        Method::DELETE => faults.clear(),
        Method::POST => add(api, faults, &body.read().await?)
            .map_err(|why| Status::bad_request(format!("cannot add the fault: {why}")))?,
        _ => return Err(reply::method_not_allowed()),
    }
    Ok(reply::bytes(
        200,
        "application/json",
        serde_json::json!({"items": faults.list()}).to_string(),
    ))
}

fn add(api: &Api, faults: &Faults, body: &[u8]) -> Result<(), String> {
    let fault: Fault = serde_json::from_slice(body).map_err(|error| error.to_string())?;
    fault.check()?;
    // A misspelt resource would make a test pass for want of faults.
    if let Some((plural, None, _)) = fault.target() {
        let definitions = api.extensions.definitions(None);
        let mut known = api
            .registry
            .all()
            .iter()
            .chain(definitions.iter().flat_map(|it| it.outlines()));
        if !known.any(|served| served.qualified().1 == plural) {
            return Err(format!(
                "no resource has the plural {plural:?}; for one yet to be defined, write PLURAL.GROUP"
            ));
        }
    }
    faults.add(fault)
}

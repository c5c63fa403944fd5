//! The URL at which administrators add, list and clear faults.

use std::sync::Arc;

use http::Method;
use skiff_auth::{Authorizer, User};
use skiff_meta::Status;

use super::{Fault, Faults};
use crate::extensions::Extensions;
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody};

pub(crate) struct FaultRoute {
    pub(crate) faults: Arc<Faults>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) extensions: Arc<Extensions>,
}

impl FaultRoute {
    /// Answers each method with the rules as they then are.
    pub(crate) async fn serve(
        &self,
        user: &User,
        request: &Request<'_>,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        self.authorizer
            .require_administrator(user, "manage faults")
            .await?;

        match request.parts.method {
            Method::GET => {}
            Method::DELETE => self.faults.clear(),
            Method::POST => self
                .add(&body.read().await?)
                .map_err(|why| Status::bad_request(format!("cannot add the fault: {why}")))?,
            _ => return Err(reply::method_not_allowed()),
        }

        let rules = serde_json::json!({"items": self.faults.list()});
        Ok(reply::bytes(200, "application/json", rules.to_string()))
    }

    fn add(&self, body: &[u8]) -> Result<(), String> {
        let fault: Fault = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        fault.check()?;

        // A misspelt resource would make a test pass for want of faults.
        if let Some((plural, None, _)) = fault.target()
            && !self.extensions.knows_plural(plural)
        {
            return Err(format!(
                "no resource has the plural {plural:?}; for one yet to be defined, write PLURAL.GROUP"
            ));
        }
        self.faults.add(fault)
    }
}

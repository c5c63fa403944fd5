//! Serves the OpenAPI documents of built-in and custom resources, and lists those of extension servers.

use std::sync::Arc;

use http::HeaderValue;
use http::header::{ACCEPT, CACHE_CONTROL};
use skiff_meta::Status;
use skiff_openapi::{Additions, Definition, Unavailable};

use crate::api::Api;
use crate::web::reply::{self, Response};
use crate::web::{Head, media};

pub(super) async fn serve(api: &Arc<Api>, head: &Head<'_>) -> Result<Response, Status> {
    let api = api.clone();
    let path = head.path.to_owned();
    let accept = head.header(ACCEPT).to_owned();
    // The first request for a document builds it, which takes long enough to hold up other requests.
    let built = tokio::task::spawn_blocking(move || {
        let definitions = api.extensions.definitions(None);
        let established = definitions
            .iter()
            .filter(|definition| definition.is_established());
        let definitions = established.map(|definition| Definition {
            stamp: definition.stamp(),
            resources: definition
                .outlines()
                .iter()
                .map(|served| served.resource.clone())
                .collect(),
            load: Box::new(|| definition.parse()),
        });
        let remotes = api
            .extensions
            .services()
            .into_iter()
            .filter_map(|service| service.remote.as_ref()?.openapi_entry());
        api.openapi.document(
            &path,
            &accept,
            &Additions {
                definitions: definitions.collect(),
                remotes: remotes.collect(),
            },
        )
    });
    let document = match built.await.map_err(Status::internal)? {
        Ok(document) => document,
        Err(Unavailable::NotFound) => return Ok(super::not_found()),
        Err(Unavailable::NotAcceptable) => {
            return Err(media::not_acceptable(
                "this document is not served in that media type",
            ));
        }
    };
    let mut response = reply::tagged(head, document.content_type, &document.hash, document.body);
    if head.query.text("hash") == document.hash {
        response.headers_mut().insert(
            CACHE_CONTROL,
            HeaderValue::from_static("public, immutable, max-age=31536000"),
        );
    }
    Ok(response)
}

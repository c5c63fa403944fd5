//! Serves the OpenAPI documents of built-in and custom resources, and lists those of extension servers.

use std::sync::Arc;

use http::HeaderValue;
use http::header::{ACCEPT, CACHE_CONTROL};
use skiff_meta::Status;
use skiff_openapi::{Additions, Definition, Document, OpenApi, Unavailable};

use crate::extensions::Extensions;
use crate::registry::Registry;
use crate::web::reply::{self, Response};
use crate::web::{Request, media};

pub(crate) struct OpenApiRoute {
    documents: OpenApi,
    extensions: Arc<Extensions>,
}

impl OpenApiRoute {
    pub(crate) fn new(registry: &Registry, extensions: Arc<Extensions>) -> Self {
        let builtin = registry.served().map(|served| served.resource.clone());
        Self {
            documents: OpenApi::new(builtin.collect(), registry.release),
            extensions,
        }
    }

    pub(super) async fn serve(self: &Arc<Self>, request: &Request<'_>) -> Result<Response, Status> {
        let this = self.clone();
        let path = request.path.to_owned();
        let accept = request.header(ACCEPT).to_owned();

        // The first request for a document builds it, which takes long enough to hold up other requests.
        let built = skiff_clock::blocking(move || this.document(&path, &accept));
        let document = match built.await.map_err(Status::internal)? {
            Ok(document) => document,
            Err(Unavailable::NotFound) => return Ok(reply::not_found()),
            Err(Unavailable::NotAcceptable) => {
                return Err(media::not_acceptable(
                    "this document is not served in that media type",
                ));
            }
        };

        let mut response = reply::tagged(
            request,
            document.content_type,
            &document.hash,
            document.body,
        );

        if request.query.text("hash") == document.hash {
            let for_ever = HeaderValue::from_static("public, immutable, max-age=31536000");
            response.headers_mut().insert(CACHE_CONTROL, for_ever);
        }
        Ok(response)
    }

    fn document(&self, path: &str, accept: &str) -> Result<Document, Unavailable> {
        let all = self.extensions.definitions(None);
        let definitions = all
            .iter()
            .filter(|definition| definition.is_established())
            .map(|definition| Definition {
                stamp: definition.stamp(),
                resources: definition
                    .outlines()
                    .iter()
                    .map(|served| served.resource.clone())
                    .collect(),
                load: Box::new(|| definition.parse()),
            });

        let services = self.extensions.services().into_iter();
        let remotes = services.filter_map(|service| service.remote.as_ref()?.openapi_entry());

        let additions = Additions {
            definitions: definitions.collect(),
            remotes: remotes.collect(),
        };
        self.documents.document(path, accept, &additions)
    }
}

//! These tests are skiff's own: kube-rs publishes none of a controller or a webhook. They run the example operator
//! behind a webhook that is made of kube-rs' admission types, which send a patch as an array of bytes.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::runtime::wait::await_condition;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::{from_value, json};
use tokio::net::TcpListener;
use tokio_rustls::{TlsAcceptor, rustls};
use website_operator::{Website, WebsiteSpec};

#[tokio::test]
async fn the_controller_deploys_a_website_and_cleans_up_after_it() {
    let client = connect().await;
    tokio::spawn(website_operator::run(client.clone()));
    let websites = Api::<Website>::default_namespaced(client.clone());
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let config_maps = Api::<ConfigMap>::default_namespaced(client);
    let has_replicas =
        |wanted| move |it: Option<&Deployment>| it.and_then(|it| it.spec.replicas) == Some(wanted);

    websites
        .create(&PostParams::default(), &website("blog", "nginx:1"))
        .await
        .unwrap();
    let has_status = |it: Option<&Website>| it.is_some_and(|it| it.status.is_some());
    soon(await_condition(websites.clone(), "blog", has_status))
        .await
        .unwrap();
    assert_eq!(
        config_maps.get("websites").await.unwrap().data.unwrap()["blog"],
        "nginx:1"
    );

    let scale = Patch::Merge(json!({"spec": {"replicas": 3}}));
    websites
        .patch("blog", &PatchParams::default(), &scale)
        .await
        .unwrap();
    soon(await_condition(
        deployments.clone(),
        "blog",
        has_replicas(3),
    ))
    .await
    .unwrap();

    deployments
        .patch_scale(
            "blog",
            &PatchParams::default(),
            &Patch::Merge(json!({"spec": {"replicas": 9}})),
        )
        .await
        .unwrap();
    soon(await_condition(deployments, "blog", has_replicas(3)))
        .await
        .unwrap();

    let finalizing = websites
        .delete("blog", &DeleteParams::default())
        .await
        .unwrap();
    assert_eq!(
        finalizing.unwrap_left().finalizers(),
        ["example.com/unlist"]
    );
    soon(await_condition(websites, "blog", |it: Option<&Website>| {
        it.is_none()
    }))
    .await
    .unwrap();
    assert!(
        !config_maps
            .get("websites")
            .await
            .unwrap()
            .data
            .unwrap_or_default()
            .contains_key("blog")
    );
}

#[tokio::test]
async fn the_webhook_patches_and_denies() {
    let client = connect().await;
    register_webhook(client.clone()).await;
    let websites = Api::<Website>::default_namespaced(client);
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let reviewed = |image| {
        let mut website = website("reviewed", image);
        website.labels_mut().insert("reviewed".into(), "yes".into());
        website
    };

    // Nothing announces that the apiserver has taken up a configuration.
    soon(async {
        while websites
            .create(&dry_run, &reviewed("nginx"))
            .await
            .unwrap()
            .spec
            .image
            != "nginx:stable"
        {}
    })
    .await;

    let Err(kube::Error::Api(status)) = websites.create(&dry_run, &reviewed("nginx:latest")).await
    else {
        panic!("the webhook was not heeded");
    };
    assert_eq!(status.code, 400);
    assert_eq!(
        status.message,
        r#"admission webhook "websites.example.com" denied the request: pin the image"#
    );
}

#[tokio::test]
async fn the_schema_is_enforced() {
    let websites = Api::<Website>::default_namespaced(connect().await);
    let mut crowd = website("crowd", "nginx:1");
    crowd.spec.replicas = 101;

    let Err(kube::Error::Api(status)) = websites.create(&PostParams::default(), &crowd).await
    else {
        panic!("101 replicas were accepted");
    };
    assert!(status.is_invalid());
    assert!(
        status
            .message
            .contains("spec.replicas in body should be less than or equal to 100"),
        "{status}"
    );
}

#[tokio::test]
async fn a_watcher_reads_metadata_in_pages() {
    check_watcher("paged", watcher::Config::default().page_size(2)).await;
}

#[tokio::test]
async fn a_watcher_reads_metadata_from_a_streaming_list() {
    check_watcher("streamed", watcher::Config::default().streaming_lists()).await;
}

async fn check_watcher(label: &str, config: watcher::Config) {
    let client = Client::try_default().await.unwrap();
    let config_maps = Api::<ConfigMap>::default_namespaced(client.clone());
    for number in 0..3 {
        // Together they are large enough for the apiserver to compress a list.
        let metadata = json!({"name": format!("{label}-{number}"), "labels": {label: ""}});
        let config_map =
            from_value(json!({"metadata": metadata, "data": {"text": "a".repeat(100_000)}}))
                .unwrap();
        config_maps
            .create(&PostParams::default(), &config_map)
            .await
            .unwrap();
    }
    let selection = ListParams::default().labels(label);
    assert_eq!(config_maps.list(&selection).await.unwrap().items.len(), 3);

    let metadata = Api::<PartialObjectMeta<ConfigMap>>::default_namespaced(client);
    let describe = |event| match event {
        watcher::Event::Init => None,
        watcher::Event::InitApply(_) => Some("listed"),
        watcher::Event::InitDone => Some("synced"),
        watcher::Event::Apply(_) => Some("changed"),
        watcher::Event::Delete(_) => Some("deleted"),
    };
    let mut events = watcher(metadata, config.labels(label))
        .try_filter_map(async |event| Ok(describe(event)))
        .boxed();
    let first: Vec<_> = soon(events.by_ref().take(4).try_collect()).await.unwrap();
    assert_eq!(first, ["listed", "listed", "listed", "synced"]);

    config_maps
        .delete_collection(&DeleteParams::default(), &selection)
        .await
        .unwrap();
    let last: Vec<_> = soon(events.take(3).try_collect()).await.unwrap();
    assert_eq!(last, ["deleted"; 3]);
}

async fn connect() -> Client {
    let client = Client::try_default().await.unwrap();
    soon(website_operator::install(client.clone()))
        .await
        .unwrap();
    client
}

fn website(name: &str, image: &str) -> Website {
    Website::new(
        name,
        WebsiteSpec {
            image: image.into(),
            replicas: 1,
        },
    )
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future)
        .await
        .expect("it did not happen in time")
}

async fn register_webhook(client: Client) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let configuration = json!({
        "metadata": {"name": "websites"},
        "webhooks": [{
            "name": "websites.example.com",
            "clientConfig": {
                "url": format!("https://{}/mutate", listener.local_addr().unwrap()),
                "caBundle": ByteString(identity.cert.pem().into()),
            },
            "rules": [{"operations": ["CREATE"], "apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["websites"]}],
            "objectSelector": {"matchLabels": {"reviewed": "yes"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    });

    let chain = vec![identity.cert.der().clone()];
    #[allow(deprecated, reason = "ring is the only provider linked")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(chain, identity.signing_key.into());
    let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
    tokio::spawn(async move {
        loop {
            let handshake = acceptor.accept(listener.accept().await.unwrap().0);
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                anyhow::Ok(
                    http1::Builder::new()
                        .serve_connection(stream, service_fn(review))
                        .await?,
                )
            });
        }
    });

    let configurations = Api::<MutatingWebhookConfiguration>::all(client);
    configurations
        .create(&PostParams::default(), &from_value(configuration).unwrap())
        .await
        .unwrap();
}

async fn review(request: Request<Incoming>) -> anyhow::Result<Response<String>> {
    let review: AdmissionReview<Website> =
        serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request: AdmissionRequest<Website> = review.try_into()?;
    let image = &request.object.as_ref().unwrap().spec.image;

    let allowed = AdmissionResponse::from(&request);
    let response = match image.split_once(':') {
        Some((_, "latest")) => allowed.deny("pin the image"),
        Some(_) => allowed,
        None => {
            let patch = json!([{"op": "replace", "path": "/spec/image", "value": format!("{image}:stable")}]);
            allowed.with_patch(from_value(patch)?)?
        }
    };
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(serde_json::to_string(&response.into_review())?)?)
}

//! The same objects as JSON, YAML, protobuf, tables and metadata, and the documents that describe them.

use serde_json::{Value, json};
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::{Findings, builtin, canonicalize, yaml};

use crate::client::{JSON, names, version};
use crate::programs::{Kubectl, Site, Store};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn from_protobuf(bytes: &[u8], ty: &str) -> Value {
    let mut value = Envelope::open(bytes)
        .unwrap()
        .decode(builtin(ty).unwrap())
        .unwrap();
    canonicalize(&mut value, builtin(ty).unwrap()).unwrap();
    json!(value)
}

#[tokio::test]
async fn every_encoding_carries_the_same_objects() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;
    let start = client.get(MAPS).await;
    // Together these are large enough for the list to be streamed.
    for name in ["a", "b", "c"] {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": "é: \n".repeat(20_000)}});
        let mut body = Vec::new();
        protobuf::write(
            &map.into(),
            builtin("core.v1.ConfigMap").unwrap(),
            &mut body,
        );
        let created = client
            .raw(&format!("POST {MAPS}"), PROTOBUF, PROTOBUF, body)
            .await;
        assert!(
            from_protobuf(created.body(), "core.v1.ConfigMap")
                == client.get(&format!("{MAPS}/{name}")).await
        );
    }
    let list = client.get(MAPS).await;
    assert_eq!(names(&list), ["a", "b", "c"]);
    let fetch = async |query: &str, accept: &str| {
        client
            .raw(&format!("GET {MAPS}{query}"), JSON, accept, Vec::new())
            .await
            .into_body()
    };
    assert!(from_protobuf(&fetch("", PROTOBUF).await, "core.v1.ConfigMapList") == list);
    assert!(
        json!(
            yaml::parse(
                &fetch("", "application/yaml").await,
                &mut Findings::default()
            )
            .unwrap()
        ) == list
    );
    assert!(serde_json::from_slice::<Value>(&fetch("?pretty=true", JSON).await).unwrap() == list);

    let metadata = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let as_json: Value =
        serde_json::from_slice(&fetch("", &[JSON, metadata].concat()).await).unwrap();
    let as_protobuf = from_protobuf(
        &fetch("", &[PROTOBUF, metadata].concat()).await,
        "meta.v1.PartialObjectMetadataList",
    );
    assert_eq!(
        [
            &as_json["items"][2]["metadata"],
            &as_protobuf["items"][2]["metadata"]
        ],
        [&list["items"][2]["metadata"]; 2]
    );
    let table: Value =
        serde_json::from_slice(&fetch("", "application/json;as=Table;g=meta.k8s.io;v=v1").await)
            .unwrap();
    assert_eq!(
        json!([
            table["columnDefinitions"][1]["name"],
            table["rows"][2]["cells"][1]
        ]),
        json!(["Data", 1])
    );

    let stream = fetch(
        &format!(
            "?watch=1&timeoutSeconds=1&resourceVersion={}",
            version(&start)
        ),
        PROTOBUF,
    )
    .await;
    let (length, rest) = stream.split_first_chunk::<4>().unwrap();
    let frame = &rest[..u32::from_be_bytes(*length) as usize];
    let object = frame
        .windows(4)
        .position(|window| window == protobuf::MAGIC)
        .unwrap();
    assert!(frame.starts_with(b"\x0a\x05ADDED"));
    assert_eq!(
        from_protobuf(&frame[object..], "core.v1.ConfigMap")["metadata"],
        list["items"][0]["metadata"]
    );
}

#[tokio::test]
async fn kubectl_reads_discovery_and_both_openapi_versions() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    assert_eq!(kubectl.run("api-versions").await.lines().count(), 23);
    assert_eq!(
        kubectl.run("api-resources -o name").await.lines().count(),
        71
    );
    for output in ["plaintext", "plaintext-openapiv2"] {
        let explained = kubectl
            .run(&format!("explain deployment.spec.template.spec.containers.ports.containerPort --output={output}"))
            .await;
        assert!(
            explained.contains("containerPort <integer>") && explained.contains("port"),
            "{explained}"
        );
    }
    for (root, entry) in apiserver.admin.get("/openapi/v3").await["paths"]
        .as_object()
        .unwrap()
    {
        let document = apiserver
            .admin
            .get(entry["serverRelativeURL"].as_str().unwrap())
            .await;
        let text = document.to_string();
        let references: Vec<_> = text
            .split("\"#/components/schemas/")
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap())
            .collect();
        assert!(
            !references.is_empty()
                && references
                    .iter()
                    .all(|name| document["components"]["schemas"][name].is_object()),
            "{root}"
        );
    }
}

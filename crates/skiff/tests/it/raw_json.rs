//! Raw JSON is kept and compared as bytes. The verdicts are those of kube-apiserver 1.34.3.

use serde_json::json;

use crate::client::{Client, JSON, MERGE};
use crate::programs::{Kubectl, Site, Store, eventually, up};
use crate::snapshots::{client_of, run};

const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const OPERATIONS: &str = "application/json-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

const LABEL: &str = r#"{"metadata":{"labels":{"a":"b"}}}"#;
/// Neither sorted, compact nor escaped.
const UNTIDY: &str = "{\"b\": \"<\",\n\"a\": 1.0}";

fn revision(name: &str, data: &str) -> String {
    format!(
        r#"{{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{{"name":"{name}"}},"data":{data}}}"#
    )
}

fn configuration(parameters: &str) -> String {
    format!(r#"{{"config":[{{"opaque":{{"driver":"a.io","parameters":{parameters}}}}}]}}"#)
}

async fn send(client: &Client, request: &str, content_type: &str, body: &str) -> u16 {
    client
        .raw(request, content_type, JSON, body.into())
        .await
        .status()
        .as_u16()
}

async fn assert_holds(client: &Client, url: &str, accept: &str, text: &str) {
    let body = client
        .raw(&format!("GET {url}"), JSON, accept, Vec::new())
        .await
        .into_body();
    let body = String::from_utf8_lossy(&body);
    assert!(body.contains(text), "{text} is not in {body}");
}

#[tokio::test]
async fn a_write_that_respells_an_immutable_field_is_refused() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;

    // The verdicts are in the order of `writes`.
    let cases = [
        (
            r#"{"a":"\u003c","b":1}"#,
            [200, 200, 200, 200, 200, 200, 200, 200, 200, 200],
        ),
        (
            r#"{"b":1,"a":2}"#,
            [200, 200, 422, 200, 200, 422, 422, 422, 200, 200],
        ),
        (
            r#"{"a":"\u0041","b":1.0}"#,
            [200, 200, 422, 200, 200, 422, 422, 200, 200, 200],
        ),
        (
            r#"{"a": 1}"#,
            [200, 422, 422, 422, 422, 422, 422, 422, 422, 200],
        ),
        (
            r#"{"a":"<"}"#,
            [200, 422, 422, 422, 422, 422, 422, 422, 422, 200],
        ),
    ];
    for (number, (data, verdicts)) in cases.into_iter().enumerate() {
        let name = format!("r{number}");
        let url = format!("{REVISIONS}/{name}");
        let same = revision(&name, data);
        assert_eq!(
            send(client, &format!("POST {REVISIONS}"), JSON, &same).await,
            201
        );

        let fetched = client
            .text(&url)
            .await
            .replace("resourceVersion", "selfLink");
        let applied = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": 7});
        let writes = [
            ("PUT", JSON, same.clone()),
            ("PUT", JSON, fetched),
            ("PUT", "application/yaml", same.clone()),
            ("PATCH", MERGE, LABEL.into()),
            (
                "PATCH",
                OPERATIONS,
                r#"[{"op":"replace","path":"/revision","value":2}]"#.into(),
            ),
            ("PATCH", STRATEGIC, LABEL.into()),
            ("PATCH", APPLY, applied.to_string()),
            ("PATCH", MERGE, same.clone()),
            (
                "PATCH",
                OPERATIONS,
                format!(r#"[{{"op":"replace","path":"/data","value":{data}}}]"#),
            ),
            ("PATCH", APPLY, same),
        ];
        for ((method, content_type, body), verdict) in writes.into_iter().zip(verdicts) {
            let force = if content_type == APPLY {
                "&force=true"
            } else {
                ""
            };
            let request = format!("{method} {url}?dryRun=All&fieldManager=a{force}");
            assert_eq!(
                send(client, &request, content_type, &body).await,
                verdict,
                "{data}: {content_type} {body}"
            );
        }
    }
}

#[tokio::test]
async fn each_patch_spells_a_mutable_field_in_its_own_way() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;

    let spec = |parameters| format!(r#"{{"spec":{}}}"#, configuration(parameters));
    let added =
        r#"[{"op":"add","path":"/spec/config/0/opaque/parameters/n","value":{"b": "<","a":1}}]"#;
    let tested = r#"[{"op":"test","path":"/spec/config/0/opaque/parameters/a","value":1}]"#;
    let cases = [
        (
            OPERATIONS,
            added.into(),
            r#"{"a":1,"n":{"b":"\u003c","a":1},"z":{"y":1.0,"x":2}}"#,
        ),
        (OPERATIONS, tested.into(), r#"{"a":1,"z":{"y":1.0,"x":2}}"#),
        (
            MERGE,
            spec(r#"{"b":[{"d":1.0,"c":2}],"a":null}"#),
            r#"{"b":[{"c":2,"d":1.0}]}"#,
        ),
        (STRATEGIC, LABEL.into(), r#"{"a":1,"z":{"x":2,"y":1}}"#),
        (
            STRATEGIC,
            spec(r#"{"a":[1e21,1e-6,1e-7]}"#),
            r#"{"a":[1e+21,0.000001,1e-7]}"#,
        ),
    ];
    for (number, (content_type, patch, want)) in cases.into_iter().enumerate() {
        let first = configuration(r#"{"z":{"y":1.0,"x":2},"a":1}"#);
        let class = format!(r#"{{"metadata":{{"name":"c{number}"}},"spec":{first}}}"#);
        assert_eq!(
            send(client, &format!("POST {CLASSES}"), JSON, &class).await,
            201
        );

        let url = format!("{CLASSES}/c{number}");
        assert_eq!(
            send(client, &format!("PATCH {url}"), content_type, &patch).await,
            200
        );
        assert_holds(client, &url, PROTOBUF, want).await;
        assert_eq!(client.get(&url).await["metadata"]["generation"], 2);
    }
}

#[tokio::test]
async fn the_text_outlasts_a_restart_and_older_objects_take_patches() {
    let site = Site::new(Store::Etcd).await;
    let first = site.apiserver(&[]).await;
    assert_eq!(
        send(
            &first.admin,
            &format!("POST {REVISIONS}"),
            JSON,
            &revision("new", UNTIDY)
        )
        .await,
        201
    );
    drop(first);

    // As releases before this one stored it: sorted, and not escaped.
    let old = r#"{"kind":"ControllerRevision","apiVersion":"apps/v1","metadata":{"name":"old","namespace":"default","uid":"1"},"data":{"a":"x && y"},"revision":1}"#;
    site.etcd()
        .await
        .put("/registry/controllerrevisions/default/old", old, None)
        .await
        .unwrap();

    let second = site.apiserver(&[]).await;
    let client = &second.admin;
    let url = format!("{REVISIONS}/new");
    assert_holds(client, &url, JSON, r#"{"b":"\u003c","a":1.0}"#).await;
    assert_holds(client, &url, PROTOBUF, UNTIDY).await;
    let exact = client
        .raw(&format!("GET {url}"), JSON, PROTOBUF, Vec::new())
        .await
        .into_body();
    assert_eq!(
        client
            .raw(&format!("PUT {url}"), PROTOBUF, JSON, exact)
            .await
            .status(),
        200
    );

    let url = format!("{REVISIONS}/old");
    assert_eq!(
        send(
            client,
            &format!("PUT {url}"),
            JSON,
            &client.text(&url).await
        )
        .await,
        200
    );
    for content_type in [MERGE, STRATEGIC] {
        assert_eq!(
            send(client, &format!("PATCH {url}"), content_type, LABEL).await,
            200
        );
    }
}

#[tokio::test]
async fn controllers_and_snapshots_cope_with_any_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let (_up, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.clone().into());
    let client = client_of(&kubeconfig).await;

    let metadata = json!({"name": "a", "finalizers": ["resource.kubernetes.io/delete-protection"]});
    let claim = format!(
        r#"{{"metadata":{metadata},"spec":{{"devices":{}}}}}"#,
        configuration(UNTIDY)
    );
    assert_eq!(
        send(&client, &format!("POST {CLAIMS}"), JSON, &claim).await,
        201
    );
    for verb in ["save", "restore"] {
        run(
            folder.path(),
            &format!("snapshot {verb} file --kubeconfig={kubeconfig}"),
        )
        .await
        .unwrap();
    }
    assert_holds(&client, &format!("{CLAIMS}/a"), PROTOBUF, UNTIDY).await;

    kubectl.run("delete resourceclaim a --wait=false").await;
    kubectl.until("get resourceclaims -o name", "").await;

    // A revision that a controller made takes anybody's patch.
    let labels = json!({"a": "b"});
    let containers = json!([{"name": "a", "image": "a", "args": ["x && y"]}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let set = json!({"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    client
        .ok("POST /apis/apps/v1/namespaces/default/daemonsets", set)
        .await;
    let name = eventually(async || {
        let list = client.get(REVISIONS).await;
        list["items"][0]["metadata"]["name"]
            .as_str()
            .map(String::from)
            .ok_or("there is no revision".into())
    })
    .await;
    assert_eq!(
        send(
            &client,
            &format!("PATCH {REVISIONS}/{name}"),
            STRATEGIC,
            LABEL
        )
        .await,
        200
    );
}

#[tokio::test]
async fn a_repeated_key_is_no_finding_where_kubernetes_does_not_decode() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;

    let repeating = revision("a", r#"{"a":[{"b":1,"b":2}],"a":2}"#);
    let strictly = |request: &str| format!("{request}?fieldValidation=Strict");
    let created = client
        .raw(
            &strictly(&format!("POST {REVISIONS}")),
            JSON,
            JSON,
            repeating.clone().into(),
        )
        .await;
    assert_eq!(
        (created.status().as_u16(), created.headers().get("warning")),
        (201, None)
    );

    let url = format!("{REVISIONS}/a");
    for (method, content_type, body, code) in [
        ("PUT", JSON, repeating.clone(), 200),
        (
            "PUT",
            JSON,
            repeating.replace(r#""name""#, r#""name":"a","name""#),
            400,
        ),
        ("PUT", "application/yaml", repeating.clone(), 400),
        ("PATCH", MERGE, repeating.clone(), 422),
        ("PATCH", STRATEGIC, repeating, 422),
    ] {
        assert_eq!(
            send(
                client,
                &strictly(&format!("{method} {url}")),
                content_type,
                &body
            )
            .await,
            code,
            "{content_type} {body}"
        );
    }

    let create =
        strictly("POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions") + "&dryRun=All";
    for (keywords, code) in [
        (r#""example":{"a":1,"a":2}"#, 201),
        (
            r#""additionalProperties":{"type":"string","type":"string"}"#,
            201,
        ),
        (r#""title":"a","title":"b""#, 400),
    ] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"x": {"type": "object", "@": 0}}}});
        let spec = json!({"group": "a.io", "scope": "Cluster", "names": {"kind": "A", "plural": "as"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
        let definition = json!({"metadata": {"name": "as.a.io"}, "spec": spec})
            .to_string()
            .replace(r#""@":0"#, keywords);
        assert_eq!(
            send(client, &create, JSON, &definition).await,
            code,
            "{keywords}"
        );
    }
}

#[tokio::test]
async fn a_negative_zero_keeps_its_sign_if_it_is_a_double() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;

    let spec = configuration(r#"{"a":-0.0,"b":-0,"c":"-0","d":[-0e0,1e-0]}"#);
    let head = r#""apiVersion":"resource.k8s.io/v1","kind":"DeviceClass""#;
    let class = format!(r#"{{{head},"metadata":{{"name":"a"}},"spec":{spec}}}"#);
    let labelled = format!(r#"{{{head},"metadata":{{"name":"a","labels":{{"a":"b"}}}}}}"#);
    assert_eq!(
        send(client, &format!("POST {CLASSES}"), JSON, &class).await,
        201
    );

    let signed = r#"{"a":-0,"b":0,"c":"-0","d":[-0,1]}"#;
    for (method, content_type, body) in [
        ("PATCH", STRATEGIC, LABEL),
        ("PATCH", STRATEGIC, &class),
        ("PATCH", APPLY, &labelled),
        ("PUT", "application/yaml", &class),
    ] {
        let request = format!("{method} {CLASSES}/a?dryRun=All&fieldManager=a");
        let answer = String::from_utf8(
            client
                .raw(&request, content_type, JSON, body.into())
                .await
                .into_body(),
        )
        .unwrap();
        assert!(answer.contains(signed), "{content_type} {body}: {answer}");
    }
}

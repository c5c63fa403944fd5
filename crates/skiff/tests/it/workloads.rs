//! Workloads, storage and credentials under `skiff up`, where every controller has only its own rights.

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Child;

use crate::programs::{Kubectl, up};

pub(crate) struct Up {
    pub(crate) kubectl: Kubectl,
    _process: Child,
    folder: TempDir,
}

impl Up {
    pub(crate) async fn start(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let (_process, kubeconfig) = up(folder.path(), flags).await;
        Self {
            kubectl: Kubectl(kubeconfig.into()),
            _process,
            folder,
        }
    }

    /// `what` is an API version, a kind and a name.
    pub(crate) async fn apply(&self, what: &str, mut object: Value) {
        let [version, kind, name] = what.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{what}")
        };
        object["apiVersion"] = json!(version);
        object["kind"] = json!(kind);
        object["metadata"]["name"] = json!(name);
        let path = self.folder.path().join(format!("{kind}-{name}.json"));
        std::fs::write(&path, object.to_string()).unwrap();
        self.kubectl
            .run(&format!("apply --validate=false -f {}", path.display()))
            .await;
    }

    /// What `skiff clock` prints. The cluster needs `--enable-clock`.
    pub(crate) async fn clock(&self, arguments: &str) -> String {
        let outcome = self.kubectl.skiff(&format!("clock {arguments}")).await;
        outcome.unwrap()
    }

    pub(crate) async fn get(&self, what: &str, path: &str) -> String {
        self.kubectl
            .run(&format!("get {what} -o jsonpath={path}"))
            .await
    }

    pub(crate) async fn until(&self, what: &str, path: &str, wanted: &str) {
        self.kubectl
            .until(&format!("get {what} -o jsonpath={path}"), wanted)
            .await;
    }
}

fn workload(app: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": app}});
    spec["template"] = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}});
    json!({"spec": spec})
}

#[tokio::test]
async fn a_stateful_set_gets_volumes_endpoints_and_a_budget_and_leaves_nothing_behind() {
    let up = Up::start(&[]).await;
    let late =
        json!({"provisioner": "simulated.skiff", "volumeBindingMode": "WaitForFirstConsumer"});
    up.apply("storage.k8s.io/v1 StorageClass late", late).await;
    let claim = |name, class: Option<&str>| {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        json!({"metadata": {"name": name}, "spec": spec})
    };
    let claims = [claim("data", None), claim("local", Some("late"))];
    let policy = json!({"whenDeleted": "Delete"});
    let spec = json!({"replicas": 2, "serviceName": "db", "volumeClaimTemplates": claims, "persistentVolumeClaimRetentionPolicy": policy});
    up.apply("apps/v1 StatefulSet db", workload("db", spec))
        .await;
    up.kubectl
        .run("create service clusterip db --clusterip=None")
        .await;
    up.kubectl
        .run("create pdb db --selector=app=db --max-unavailable=1")
        .await;
    up.until(
        "endpointslices -l kubernetes.io/service-name=db",
        "{..hostname}",
        "db-0 db-1",
    )
    .await;
    up.until(
        "endpoints db",
        r#"{..addresses[?(@.hostname=="db-0")].targetRef.name},{..addresses[?(@.hostname=="db-1")].targetRef.name}"#,
        "db-0,db-1",
    )
    .await;
    up.until(
        "pdb db",
        "{.status.expectedPods}/{.status.disruptionsAllowed}",
        "2/1",
    )
    .await;
    up.until("pvc", "{..storageClassName}", "standard standard late late")
        .await;
    let volume = up
        .kubectl
        .run("get pvc local-db-0 -o jsonpath=pv/{.spec.volumeName}")
        .await;
    up.until(
        &volume,
        "{..values[0]}",
        &up.kubectl
            .run("get pod db-0 -o jsonpath={.spec.nodeName}")
            .await,
    )
    .await;

    up.kubectl
        .run(r#"patch pvc data-db-0 -p {"spec":{"resources":{"requests":{"storage":"3Gi"}}}}"#)
        .await;
    up.until("pvc data-db-0", "{.status.capacity.storage}", "3Gi")
        .await;
    up.kubectl.run("set image statefulset/db main=app:2").await;
    up.until("pods", "{..spec.containers[0].image}", "app:2 app:2")
        .await;
    up.kubectl.run("delete statefulset/db service/db").await;
    up.until("pods,pvc,pv,controllerrevisions", "{.items}", "[]")
        .await;
    up.until("endpoints,endpointslices", "{.items[*].metadata.name}", "")
        .await;
}

#[tokio::test]
async fn daemons_follow_nodes_and_a_cron_job_runs_its_jobs() {
    let up = Up::start(&["--enable-clock", "--controllers", "-deployment,*"]).await;
    up.kubectl
        .run("create deployment ignored --image=app:1")
        .await;
    up.apply("apps/v1 DaemonSet agent", workload("agent", json!({})))
        .await;
    up.until("daemonset agent", "{.status.numberAvailable}", "3")
        .await;
    up.kubectl
        .run("taint node node-2 broken=yes:NoExecute")
        .await;
    up.until(
        "daemonset agent",
        "{.status.numberAvailable}/{.status.numberMisscheduled}",
        "2/0",
    )
    .await;

    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]}});
    let job = json!({"spec": {"ttlSecondsAfterFinished": 600, "template": template}});
    up.apply(
        "batch/v1 CronJob tick",
        json!({"spec": {"schedule": "@every 5m", "concurrencyPolicy": "Forbid", "jobTemplate": job}}),
    )
    .await;
    up.clock("advance 6m").await;
    up.until(
        "events --field-selector=reason=SawCompletedJob",
        "{.items[0].involvedObject.name}",
        "tick",
    )
    .await;
    up.kubectl
        .run(r#"patch cronjob tick -p {"spec":{"suspend":true}}"#)
        .await;
    up.clock("advance 11m").await;
    assert_eq!(up.get("jobs,pods -l job-name", "{.items}").await, "[]");
    assert_eq!(up.kubectl.run("get replicasets -o name").await, "");
}

#[tokio::test]
async fn a_signed_request_and_a_token_secret_let_their_holders_in() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let up = Up::start(&["--nodes=0"]).await;
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "system:node:new");
    params
        .distinguished_name
        .push(rcgen::DnType::OrganizationName, "system:nodes");
    let request = BASE64_STANDARD.encode(params.serialize_request(&key).unwrap().pem().unwrap());
    let spec = json!({"signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"], "request": request});
    up.apply(
        "certificates.k8s.io/v1 CertificateSigningRequest new",
        json!({"spec": spec}),
    )
    .await;
    let holder = json!({"annotations": {"kubernetes.io/service-account.name": "default"}});
    up.apply(
        "v1 Secret token",
        json!({"metadata": holder, "type": "kubernetes.io/service-account-token"}),
    )
    .await;

    let config = std::fs::read_to_string(&up.kubectl.0).unwrap();
    let (shared, _) = config.split_once("    client-certificate-data").unwrap();
    let field = async |what, path| {
        up.kubectl
            .run(&format!("wait {what} --for=jsonpath={path} --timeout=80s"))
            .await;
        up.kubectl
            .run(&format!("get {what} -o jsonpath={path}"))
            .await
    };
    let certificate = field("csr/new", "{.status.certificate}").await;
    let key = BASE64_STANDARD.encode(key.serialize_pem());
    let token = String::from_utf8(
        BASE64_STANDARD
            .decode(field("secret/token", "{.data.token}").await)
            .unwrap(),
    )
    .unwrap();
    for (credentials, user) in [
        (
            format!("    client-certificate-data: {certificate}\n    client-key-data: {key}"),
            "system:node:new",
        ),
        (
            format!("    token: {token}"),
            "system:serviceaccount:default:default",
        ),
    ] {
        let holder = Kubectl(up.folder.path().join("holder"));
        std::fs::write(&holder.0, format!("{shared}{credentials}\n")).unwrap();
        assert_eq!(
            holder.run("auth whoami -o jsonpath={..username}").await,
            user
        );
    }
    let authority = std::fs::read_to_string(up.kubectl.0.with_file_name("pki/ca.crt")).unwrap();
    up.until(
        "configmap kube-root-ca.crt",
        r"{.data.ca\.crt}",
        authority.trim(),
    )
    .await;
    up.kubectl.run("delete serviceaccount default").await;
    up.until("secrets", "{.items}", "[]").await;
}

//! Plays one scenario against kube-controller-manager and against `skiff controller`.

use serde_json::Value;
use tokio::process::{Child, Command};

use crate::client::Client;
use crate::failover::{cluster, start};
use crate::programs::{Apiserver, Site, eventually};

#[derive(Clone, Copy, Debug)]
pub(super) enum Manager {
    Kubernetes,
    Skiff(&'static str),
}

pub(super) const MANAGERS: [Manager; 3] = [
    Manager::Kubernetes,
    Manager::Skiff("1.34"),
    Manager::Skiff("1.37"),
];

impl Manager {
    /// To judge by another release, put its programs first on PATH and name it in the variable.
    pub(super) fn release(self) -> String {
        match self {
            Self::Kubernetes => std::env::var("SKIFF_KUBERNETES_VERSION").unwrap_or("1.34".into()),
            Self::Skiff(release) => release.into(),
        }
    }

    #[allow(
        clippy::print_stderr,
        reason = "a failed test must show whose turn it was"
    )]
    pub(super) async fn cluster(self, flags: &[&str]) -> (Site, Apiserver) {
        eprintln!("playing {self:?}");
        let release = format!("--kubernetes-version={}", self.release());
        let fixed = [&release, "--disable-admission-plugins=ServiceAccount"];
        cluster(&[&fixed, flags].concat()).await
    }

    pub(super) fn start(self, site: &Site, flags: &str) -> Child {
        let flags = format!("--leader-elect=false {flags}");
        if let Self::Skiff(_) = self {
            return start(site, "controller", &flags);
        }

        Command::new("kube-controller-manager")
            .args(["--kubeconfig=kubeconfig", "--secure-port=0"])
            .args(flags.split(' '))
            .current_dir(site.folder.path())
            .stderr(std::process::Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }
}

pub(super) async fn until_event(admin: &Client, object: &str, reason: &str, phrase: &str) {
    eventually(async || {
        let events = admin.get("/api/v1/events").await;
        let is_it = |event: &Value| {
            event["involvedObject"]["name"] == object
                && event["reason"] == reason
                && event["message"].as_str().unwrap().contains(phrase)
        };

        let is_there = events["items"].as_array().unwrap().iter().any(is_it);
        is_there
            .then_some(())
            .ok_or(format!("no {reason} with {phrase:?} in {events}"))
    })
    .await;
}

//! What each component is given when they run apart: a folder with its own keys and no others.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Authority, Error, Folder, Identity, Owner, Purpose, Validity, token_key};

/// Where the components run. Each one's certificate names its folder as a host.
pub struct Deployment {
    /// Gets a folder for each component, and `authorities`, which none of them is given.
    pub path: PathBuf,
    /// The user that the components run as, if that is not the one who writes.
    pub owner: Option<Owner>,
    /// Where the components reach the apiserver.
    pub server: String,
    /// Where the administrator does.
    pub admin_server: String,
    /// More names and addresses of the apiserver.
    pub apiserver_hosts: Vec<String>,
    /// More names and addresses of etcd's members.
    pub etcd_hosts: Vec<String>,
    /// The real nodes, each with more names and addresses of its kubelet.
    pub nodes: BTreeMap<String, Vec<String>>,
    /// Of every certificate but the authorities'.
    pub validity: Validity,
}

impl Deployment {
    /// Makes what is missing and renews what is due. Returns the administrator's kubeconfig.
    pub fn write(&self) -> Result<String, Error> {
        let kept = Folder::open(self.path.join("authorities"), None)?;
        let lock = kept.lock_file()?;
        lock.lock()
            .map_err(|error| Error::File(kept.path().into(), error))?;

        let cluster = Authority::load_or_create(&kept, Purpose::Cluster)?;
        let etcd = Authority::load_or_create(&kept, Purpose::Etcd)?;
        let front_proxy = Authority::load_or_create(&kept, Purpose::FrontProxy)?;
        let token_key = token_key(&kept)?;

        // A member is also a client: of its peers, and of itself for health checks.
        let folder = self.folder("etcd", &etcd)?;
        for (stem, name) in [("serving", "etcd"), ("peer", "etcd-peer")] {
            let member =
                Identity::server(name, self.etcd_hosts.iter().cloned().chain(["etcd".into()]));
            etcd.keep_issued(&folder, stem, &member.also_client(), self.validity)?;
        }

        let folder = self.folder("apiserver", &cluster)?;
        let hosts = self
            .apiserver_hosts
            .iter()
            .cloned()
            .chain(["apiserver".into()]);
        cluster.keep_issued(
            &folder,
            "serving",
            &Identity::server("kube-apiserver", hosts),
            self.validity,
        )?;

        etcd.keep_issued(
            &folder,
            "etcd-client",
            &Identity::client("kube-apiserver-etcd-client", None),
            self.validity,
        )?;
        cluster.keep_issued(
            &folder,
            "kubelet-client",
            &Identity::KUBELET_CLIENT,
            self.validity,
        )?;
        front_proxy.keep_issued(
            &folder,
            "front-proxy-client",
            &Identity::FRONT_PROXY,
            self.validity,
        )?;

        folder.write("etcd-ca.crt", etcd.certificate())?;
        folder.write("front-proxy-ca.crt", front_proxy.certificate())?;
        folder.write("service-account.key", &token_key)?;

        // It signs approved certificate requests, and the tokens in Secrets.
        let folder = self.component("controller", &Identity::CONTROLLER, &cluster)?;
        folder.write("ca.key", &cluster.key())?;
        folder.write("service-account.key", &token_key)?;

        self.component("scheduler", &Identity::SCHEDULER, &cluster)?;
        self.component("kubelet", &Identity::KUBELET, &cluster)?;

        for (name, hosts) in &self.nodes {
            let server = Identity::server("kubelet", hosts.iter().chain([name]).cloned());
            self.api_client(
                &format!("node-{name}"),
                &Identity::node(name),
                &server,
                &cluster,
            )?;
        }

        let monitor = Identity::client("skiff:prometheus", Some("system:monitoring"));
        cluster.keep_issued(
            &self.folder("prometheus", &cluster)?,
            "client",
            &monitor,
            self.validity,
        )?;

        let administrator =
            cluster.keep_issued(&kept, "admin", &Identity::ADMINISTRATOR, self.validity)?;
        Ok(cluster.kubeconfig(
            &self.admin_server,
            &Identity::ADMINISTRATOR.name,
            &administrator,
        ))
    }

    fn folder(&self, component: &str, trusted: &Authority) -> Result<Folder, Error> {
        let folder = Folder::open(self.path.join(component), self.owner)?;
        folder.write("ca.crt", trusted.certificate())?;
        Ok(folder)
    }

    fn component(
        &self,
        name: &'static str,
        user: &Identity,
        cluster: &Authority,
    ) -> Result<Folder, Error> {
        self.api_client(name, user, &Identity::server(name, [name.into()]), cluster)
    }

    fn api_client(
        &self,
        name: &str,
        user: &Identity,
        server: &Identity,
        cluster: &Authority,
    ) -> Result<Folder, Error> {
        let folder = self.folder(name, cluster)?;
        cluster.keep_issued(&folder, "serving", server, self.validity)?;
        let client = cluster.keep_issued(&folder, "client", user, self.validity)?;
        folder.write(
            "kubeconfig",
            &cluster.kubeconfig(&self.server, &user.name, &client),
        )?;
        Ok(folder)
    }
}

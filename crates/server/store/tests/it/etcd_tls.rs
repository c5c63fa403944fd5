//! Mutual TLS with etcd, and each way to get its files wrong.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use skiff_store::{Backend, EtcdConfig, Store};

use crate::etcd_server::{EtcdServer, config};
use crate::text::*;

#[tokio::test]
async fn mutual_tls_works_and_its_mistakes_are_named() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for name in ["ours", "theirs"] {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, name);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        for (suffix, pem) in [
            ("ca", authority.pem()),
            ("crt", leaf.pem()),
            ("key", key.serialize_pem()),
        ] {
            std::fs::write(path(&format!("{name}.{suffix}")), pem).unwrap();
        }
    }
    let files = [
        ("trusted-ca-file", "ours.ca"),
        ("cert-file", "ours.crt"),
        ("key-file", "ours.key"),
    ];
    let mut flags = files
        .map(|(flag, name)| format!("--{flag}={}", path(name).display()))
        .to_vec();
    flags.push("--client-cert-auth".to_owned());
    let server = EtcdServer::launch(1, "https", &flags).await.remove(0);
    let backend = |scheme: &str, names: [&str; 3]| {
        let [ca_file, cert_file, key_file] =
            names.map(|name| (!name.is_empty()).then(|| path(name)));
        Backend::Etcd(EtcdConfig {
            ca_file,
            cert_file,
            key_file,
            ..config(&[&format!("{scheme}://{}", server.address)])
        })
    };

    let right = ["ours.ca", "ours.crt", "ours.key"];
    until(async || {
        Store::open(backend("https", right), TextCodec)
            .await
            .is_ok()
    })
    .await;
    assert_eq!(
        create(&open(backend("https", right)).await, "pods/a", "").await,
        2
    );

    let cases = [
        (
            "https",
            ["theirs.ca", "ours.crt", "ours.key"],
            "UnknownIssuer",
        ),
        (
            "https",
            ["ours.ca", "theirs.crt", "theirs.key"],
            "cannot read from etcd",
        ),
        ("https", ["ours.ca", "", ""], "cannot read from etcd"),
        (
            "https",
            ["ours.ca", "ours.crt", "theirs.key"],
            "KeyMismatch",
        ),
        ("https", ["ours.ca", "ours.crt", ""], "give both"),
        (
            "https",
            ["ours.ca", "ours.crt", "ours.crt"],
            "give --etcd-keyfile a PEM file",
        ),
        ("https", ["missing", "ours.crt", "ours.key"], "No such file"),
        ("https", ["", "", ""], "needs --etcd-cafile"),
        ("http", right, "use https://"),
    ];
    for (scheme, names, phrase) in cases {
        let message = refusal(backend(scheme, names)).await;
        assert!(message.contains(phrase), "{names:?}: {message}");
    }
}

//! Client certificates, through a real TLS handshake.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
    SupportedProtocolVersion,
};
use skiff_auth::{Authenticator, AuthenticatorConfig, crypto_provider};
use skiff_callout::x509::{Roots, Untrusted, Usage};
use skiff_release::{Gate, Release};

use crate::{Objects, fixture};

type Credential = (CertificateDer<'static>, PrivateKeyDer<'static>);

fn authority(change: fn(&mut CertificateParams)) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    change(&mut params);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issue(ca: &CertifiedIssuer<KeyPair>, change: fn(&mut CertificateParams)) -> Credential {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "dana");
    params
        .distinguished_name
        .push(DnType::OrganizationName, "qa");
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, ca).unwrap().into(), key.into())
}

/// Connects with a credential to a server that trusts `client_ca`, and tells what came of it.
fn connect(client_ca: &[u8], credential: Credential) -> String {
    let again = (credential.0.clone(), credential.1.clone_key());
    let outcome = connect_with(&rustls::version::TLS13, client_ca, credential);
    assert_eq!(
        connect_with(&rustls::version::TLS12, client_ca, again),
        outcome
    );
    outcome
}

fn connect_with(
    version: &'static SupportedProtocolVersion,
    client_ca: &[u8],
    (certificate, key): Credential,
) -> String {
    let config = AuthenticatorConfig {
        client_ca_pem: Some(client_ca.to_vec()),
        anonymous: true,
        ..Default::default()
    };
    let authenticator = Authenticator::new(config).unwrap();
    let provider = crypto_provider();
    let server_ca = authority(|_| ());
    let serving = issue(&server_ca, |_| ());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap();
    let server = server.with_client_cert_verifier(authenticator.client_verifier());
    let server = server.with_single_cert(vec![serving.0], serving.1).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(server_ca.der().clone()).unwrap();
    let credential = SingleCertAndKey::from(CertifiedKey::new(
        vec![certificate],
        any_supported_type(&key).unwrap(),
    ));
    let client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap();
    let client = client
        .with_root_certificates(roots)
        .with_client_cert_resolver(Arc::new(credential));

    let mut server = Connection::from(ServerConnection::new(server.into()).unwrap());
    let mut client = Connection::from(
        ClientConnection::new(client.into(), "localhost".try_into().unwrap()).unwrap(),
    );
    while server.is_handshaking() {
        if relay(&mut client, &mut server)
            .and_then(|()| relay(&mut server, &mut client))
            .is_err()
        {
            return "no handshake".to_owned();
        }
    }
    let peer = authenticator.connection(server.peer_certificates().unwrap());
    let user = authenticator.authenticate(&peer, None, &Objects(vec![]));
    user.map_or("401".to_owned(), |user| {
        format!("{} {}", user.name, user.groups.join(","))
    })
}

fn relay(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes).unwrap();
    }
    let mut unread = bytes.as_slice();
    while !unread.is_empty() {
        to.read_tls(&mut unread).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}

#[test]
fn only_a_valid_certificate_of_the_client_ca_names_a_user() {
    let expire =
        |params: &mut CertificateParams| params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let ca = authority(|_| ());
    let lapsed_ca = authority(expire);
    let for_servers = |params: &mut CertificateParams| {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
    };
    let nameless = |params: &mut CertificateParams| {
        assert!(params.distinguished_name.remove(DnType::CommonName))
    };
    let cases = [
        (
            "valid",
            &ca,
            issue(&ca, |_| ()),
            "dana qa,system:authenticated",
        ),
        ("expired", &ca, issue(&ca, expire), "401"),
        (
            "expired issuer",
            &lapsed_ca,
            issue(&lapsed_ca, |_| ()),
            "401",
        ),
        ("foreign", &ca, issue(&authority(|_| ()), |_| ()), "401"),
        ("for servers", &ca, issue(&ca, for_servers), "401"),
        (
            "nameless",
            &ca,
            issue(&ca, nameless),
            "system:anonymous system:unauthenticated",
        ),
        (
            "without its key",
            &ca,
            (issue(&ca, |_| ()).0, issue(&ca, |_| ()).1),
            "no handshake",
        ),
    ];
    for (name, ca, credential, expected) in cases {
        assert_eq!(connect(ca.pem().as_bytes(), credential), expected, "{name}");
    }
}

#[test]
fn a_version_1_certificate_counts_if_the_client_ca_signed_it() {
    let credential = || {
        let certificate = CertificateDer::from_pem_slice(&fixture("ec-version-1")).unwrap();
        (
            certificate,
            PrivateKeyDer::from_pem_slice(&fixture("ec-sec1")).unwrap(),
        )
    };
    assert_eq!(
        connect(&fixture("rsa-ca"), credential()),
        "dana qa,sre,system:authenticated"
    );
    let namesake = authority(|params| {
        params
            .distinguished_name
            .push(DnType::CommonName, "test-ca")
    });
    assert_eq!(connect(namesake.pem().as_bytes(), credential()), "401");
}

type Change = fn(&mut CertificateParams);

/// The verdict on a chain of a root, an intermediate and a leaf, which are ordinary but for their changes.
fn verdict([root, middle, leaf]: [Change; 3]) -> Result<(), Untrusted> {
    let root = authority(root);
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "middle");
    middle(&mut params);
    let middle = CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &root).unwrap();

    let roots = Roots::from_pem(root.pem().as_bytes()).unwrap();
    roots
        .verify(
            &issue(&middle, leaf).0,
            &[middle.der().clone()],
            Usage::Client,
        )
        .map(drop)
}

fn permit(params: &mut CertificateParams, permitted: GeneralSubtree) {
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: vec![permitted],
        excluded_subtrees: vec![],
    });
}

#[test]
fn every_certificate_of_a_chain_is_held_to_its_constraints() {
    let plain: Change = |_| ();
    let no_authority: Change = |params| params.is_ca = IsCa::ExplicitNoCa;
    let silent: Change = |params| params.is_ca = IsCa::NoCa;
    let last_authority: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let for_servers: Change =
        |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let for_anything: Change =
        |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any];
    let signs_no_certificates: Change =
        |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    let from_the_future: Change = |params| params.not_before = rcgen::date_time_ymd(4000, 1, 1);
    let for_localhost: Change =
        |params| permit(params, GeneralSubtree::DnsName("localhost".into()));
    let for_a_suffix: Change = |params| permit(params, GeneralSubtree::DnsName("host".into()));
    let unknown_critical: Change = |params| {
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0]));
        params.custom_extensions[0].set_criticality(true);
    };
    let requires_a_policy: Change = |params| {
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(
                &[2, 5, 29, 36],
                vec![0x30, 3, 0x80, 1, 0],
            ));
    };

    let cases = [
        ([plain, plain, plain], Ok(())),
        ([for_anything, last_authority, for_anything], Ok(())),
        ([for_localhost, plain, last_authority], Ok(())),
        ([no_authority, plain, plain], Err(Untrusted::NoAuthority)),
        ([silent, plain, plain], Err(Untrusted::NoAuthority)),
        (
            [signs_no_certificates, plain, plain],
            Err(Untrusted::NoAuthority),
        ),
        (
            [plain, no_authority, plain],
            Err(Untrusted::UnknownAuthority),
        ),
        ([last_authority, plain, plain], Err(Untrusted::PathLength)),
        ([for_servers, plain, plain], Err(Untrusted::Usage)),
        ([plain, for_servers, for_anything], Err(Untrusted::Usage)),
        ([from_the_future, plain, plain], Err(Untrusted::Expired)),
        ([for_a_suffix, plain, plain], Err(Untrusted::NameConstraint)),
        (
            [unknown_critical, plain, plain],
            Err(Untrusted::CriticalExtension),
        ),
        (
            [plain, plain, unknown_critical],
            Err(Untrusted::CriticalExtension),
        ),
        ([plain, requires_a_policy, plain], Err(Untrusted::Policy)),
    ];
    for (number, (changes, expected)) in cases.into_iter().enumerate() {
        assert_eq!(verdict(changes), expected, "case {number}");
    }
}

#[test]
fn any_curve_goes_with_any_hash_but_sha_1() {
    let certificate = |name| CertificateDer::from_pem_slice(&fixture(name)).unwrap();
    let roots = Roots::from_pem(&fixture("p521-ca")).unwrap();
    let verdict = |leaf| {
        roots
            .verify(
                &certificate(leaf),
                &[certificate("ec-middle")],
                Usage::Client,
            )
            .map(drop)
    };

    assert_eq!(verdict("rsa-sha512"), Ok(()));
    assert_eq!(verdict("p521-ca"), Ok(()));
    assert_eq!(verdict("rsa-sha1"), Err(Untrusted::UnknownAuthority));
}

#[test]
fn a_damaged_certificate_among_the_client_authorities_is_an_error() {
    for damaged in ["AAAA", "no base64!"] {
        let good = authority(|_| ()).pem();
        let bundle =
            format!("{good}-----BEGIN CERTIFICATE-----\n{damaged}\n-----END CERTIFICATE-----\n");
        let config = AuthenticatorConfig {
            client_ca_pem: Some(bundle.into()),
            ..Default::default()
        };

        let error = Authenticator::new(config).err().expect(damaged).to_string();
        assert!(
            error.contains("one of its certificates is malformed"),
            "{error}"
        );
    }
}

#[test]
fn a_certificate_names_a_uid_only_with_its_gate() {
    let ca = authority(|_| ());
    let (certificate, _) = issue(&ca, |params| {
        let uid = DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]);
        params.distinguished_name.push(uid, "42");
    });

    for (is_on, uid) in [(true, "42"), (false, "")] {
        let config = AuthenticatorConfig {
            client_ca_pem: Some(ca.pem().into()),
            release: Release::default().with(Gate::AllowParsingUserUIDFromCertAuth, is_on),
            ..Default::default()
        };
        let authenticator = Authenticator::new(config).unwrap();
        let peer = authenticator.connection(std::slice::from_ref(&certificate));
        assert_eq!(
            authenticator
                .authenticate(&peer, None, &Objects(vec![]))
                .unwrap()
                .uid,
            uid
        );
    }
}

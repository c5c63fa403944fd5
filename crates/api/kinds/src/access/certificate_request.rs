//! CertificateSigningRequest. Approvers write the verdict, signers the certificate, and nobody the spec.

use std::collections::{HashMap, HashSet};

use skiff_merge::Ownable;
use skiff_meta::{names, time};

use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::certificates::keys::verify_request_signature;
use crate::config::pem::blocks;
use crate::config::signer::validate_signer_name;
use crate::engine::column::or;
use crate::{
    Column, Context, Cursor, Editor, Handler, Property, Resource, Rules, Strategy, Subresource,
};

const APPROVAL_CONDITIONS: [&str; 2] = ["Approved", "Denied"];
const FINAL_CONDITIONS: [&str; 3] = ["Approved", "Denied", "Failed"];
#[rustfmt::skip]
const USAGES: &[&str] = &[
    "any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment",
    "decipher only", "digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel",
    "ipsec user", "key agreement", "key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime",
    "server auth", "signing", "timestamping",
];

pub(super) fn resource() -> Resource {
    let approval = Rules::new(
        StatusWriter::Approver,
        Ownable::Except(&["spec", "status.certificate"]),
    );
    // A signer writes conditions without coming to own them.
    let status = Rules::new(
        StatusWriter::Signer,
        Ownable::Only(&["metadata", "status.certificate"]),
    );

    let mut resource = Resource::new(
        "certificates.k8s.io/v1",
        "CertificateSigningRequest",
        "certificatesigningrequests",
        Request,
    )
    .cluster_scoped()
    .short_names(&["csr"])
    .named_by(names::path_segment)
    .properties(&[Property::NameUncheckedOnUpdate])
    .with(Subresource::new("status", Handler::Update(status)))
    .with(Subresource::new("approval", Handler::Update(approval)))
    .selectable(&["spec.signerName"])
    .columns([
        Column::name(),
        Column::age(),
        Column::text(
            "SignerName",
            "Who is asked to sign.",
            "spec.signerName",
            "<none>",
        ),
        Column::text("Requestor", "Who asked.", "spec.username", ""),
        Column::new(
            "RequestedDuration",
            "How long the certificate should last.",
            |request| {
                or(
                    request
                        .at("spec.expirationSeconds")
                        .opt_int()
                        .map(time::human_duration)
                        .unwrap_or_default(),
                    "<none>",
                )
            },
        ),
        Column::new("Condition", "How far it has come.", progress),
    ]);
    resource.rules.ownable = Ownable::Only(&["metadata"]);
    resource
}

fn progress(request: Cursor) -> String {
    let has = |ty: &&str| conditions(request, ty).next().is_some();
    let approval = ["Denied", "Approved"]
        .into_iter()
        .find(has)
        .unwrap_or("Pending");
    let failed = if has(&"Failed") { ",Failed" } else { "" };

    [
        approval,
        failed,
        if request.at("status.certificate").is_zero() {
            ""
        } else {
            ",Issued"
        },
    ]
    .concat()
}

fn conditions<'a>(request: Cursor<'a>, ty: &str) -> impl Iterator<Item = Cursor<'a>> {
    request
        .at("status.conditions")
        .items()
        .filter(move |condition| condition.get("type").str() == ty)
}

struct Request;

impl Strategy for Request {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        new.clear("status");
        // The server says who asked, whatever the client wrote there.
        let user = (context.user)();
        let mut spec = new.ensure("spec");
        ["username", "uid", "groups", "extra"]
            .into_iter()
            .for_each(|field| spec.set(field, user[field].clone()));
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        new.copy("spec", old);
        new.copy("status", old);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        if old.is_some() {
            return;
        }

        let spec = new.get("spec");
        if let Err(why) = verify_request(spec.get("request")) {
            spec.get("request").invalid(why);
        }

        let signer = spec.get("signerName");
        validate_signer_name(signer);
        if signer.str() == "kubernetes.io/legacy-unknown" {
            signer.invalid("the legacy signerName is not allowed via this API version");
        }

        if spec
            .get("expirationSeconds")
            .opt_int()
            .is_some_and(|seconds| seconds < 600)
        {
            spec.get("expirationSeconds")
                .invalid("may not specify a duration less than 600 seconds (10 minutes)");
        }

        let mut seen = HashSet::new();
        spec.get("usages").require();
        for usage in spec.get("usages").items() {
            usage.one_of(USAGES);
            usage.unique(&mut seen);
        }
    }
}

fn verify_request(field: Cursor) -> Result<(), String> {
    let block = blocks(field)
        .into_iter()
        .next()
        .filter(|block| block.label == "CERTIFICATE REQUEST");
    let block = block.ok_or("PEM block type must be CERTIFICATE REQUEST")?;
    let (_, request) =
        X509CertificationRequest::from_der(&block.contents).map_err(|error| error.to_string())?;
    verify_request_signature(&request).map_err(|error| error.to_string())
}

/// Who writes the status, by the subresource that they use.
#[derive(PartialEq)]
enum StatusWriter {
    Approver,
    Signer,
}

impl Strategy for StatusWriter {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        new.copy("spec", old);

        let before: HashMap<_, _> = old
            .at("status.conditions")
            .items()
            .map(|old| (old.get("type").str(), old))
            .collect();
        let now = time::format(context.now);

        for mut condition in new.items("status.conditions") {
            let ty = condition.at("type").str();
            match before.get(ty).copied() {
                Some(old) if *self == StatusWriter::Signer && APPROVAL_CONDITIONS.contains(&ty) => {
                    let fields = [
                        "status",
                        "reason",
                        "message",
                        "lastUpdateTime",
                        "lastTransitionTime",
                    ];
                    fields
                        .into_iter()
                        .for_each(|field| condition.copy(field, old));
                }
                Some(old) if old.get("status").same(condition.at("status")) => {
                    condition.default(
                        "lastTransitionTime",
                        old.get("lastTransitionTime").value().clone(),
                    );
                }
                _ => {}
            }

            condition.default("lastUpdateTime", now.as_str());
            condition.default("lastTransitionTime", now.as_str());
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        let Some(old) = old else { return };
        let list = new.at("status.conditions");
        validate_conditions(list);

        for ty in FINAL_CONDITIONS {
            let before = conditions(old, ty).count();
            let after = conditions(new, ty).count();
            if after < before {
                list.forbidden(format_args!(
                    "updates may not remove a condition of type {ty:?}"
                ));
            } else if after > before
                && *self == StatusWriter::Signer
                && APPROVAL_CONDITIONS.contains(&ty)
            {
                list.forbidden(format_args!(
                    "updates may not add a condition of type {ty:?}; use the approval subresource"
                ));
            }
        }

        let certificate = new.at("status.certificate");
        let issued = old.at("status.certificate");
        if certificate.same(issued) {
            return;
        }
        if !issued.is_zero() {
            certificate.forbidden("updates may not modify existing certificate content");
        }

        let chain = blocks(certificate);
        if !certificate.is_zero()
            && (chain.is_empty()
                || chain
                    .iter()
                    .any(|block| block.label != "CERTIFICATE" || block.parse_x509().is_err()))
        {
            certificate.invalid_as(
                "<certificate data>",
                "must be one or more CERTIFICATE blocks in PEM",
            );
        }
    }
}

fn validate_conditions(list: Cursor) {
    let mut seen = HashSet::new();
    for condition in list.items() {
        let ty = condition.get("type");
        ty.require();
        let statuses: &[_] = if FINAL_CONDITIONS.contains(&ty.str()) {
            &["True"]
        } else {
            &["False", "True", "Unknown"]
        };
        condition.get("status").require_one_of(statuses);
        ty.unique(&mut seen);
        if APPROVAL_CONDITIONS.contains(&ty.str())
            && APPROVAL_CONDITIONS
                .iter()
                .all(|approval| seen.contains(approval))
        {
            ty.invalid("Approved and Denied conditions are mutually exclusive");
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use skiff_value::{Value, json};

    use super::*;
    use crate::engine::testing::Sample;

    fn sample(path: &'static str) -> Sample {
        let request = rcgen::CertificateParams::default()
            .serialize_request(&rcgen::KeyPair::generate().unwrap())
            .unwrap();
        let request = BASE64_STANDARD.encode(request.pem().unwrap());
        let spec = json!({"request": request, "signerName": "example.com/a", "usages": ["any"], "username": "root"});
        Sample::new(path, json!({"spec": spec}))
    }

    fn with_conditions(types: &[&str]) -> Value {
        json!({"status": {"conditions": types.iter().map(|ty| json!({"type": ty, "status": "True"})).collect::<Value>()}})
    }

    #[test]
    fn the_requester_is_recorded_and_only_approvers_approve() {
        let main = sample("certificates.k8s.io/v1 certificatesigningrequests");
        assert_eq!(
            main.updated(json!({"spec": {"username": "root"}}))["spec"]["username"],
            "tester"
        );
        main.check_creates(&[(
            json!({"spec": {"request": "AA==", "signerName": "a/b", "usages": ["any", "any"]}}),
            &[
                "spec.request: Invalid",
                "spec.signerName: Invalid",
                "spec.usages[1]: Duplicate",
            ],
        )]);
        sample("certificates.k8s.io/v1 certificatesigningrequests approval").check_updates(&[
            (with_conditions(&["Approved"]), &[]),
            (
                with_conditions(&APPROVAL_CONDITIONS),
                &["status.conditions[1].type: Invalid"],
            ),
        ]);
        sample("certificates.k8s.io/v1 certificatesigningrequests status").check_updates(&[
            (with_conditions(&["Failed"]), &[]),
            (
                with_conditions(&["Approved"]),
                &["status.conditions: Forbidden"],
            ),
            (
                json!({"status": {"certificate": "AA=="}}),
                &["status.certificate: Invalid"],
            ),
        ]);
    }
}

//! What a certificate's extensions allow it, and those below it, to do.

use http::Uri;
use x509_parser::extensions::{
    GeneralName, GeneralSubtree, NameConstraints, ParsedExtension, X509Extension,
};
use x509_parser::oid_registry as oids;
use x509_parser::prelude::{X509Certificate, X509Version};

use super::{Untrusted, Usage};

const ANY_POLICY: &str = "2.5.29.32.0";

/// What Go's parser asks beyond DER. An unreadable constraint must not count as no constraint.
pub(super) fn is_well_formed(certificate: &X509Certificate) -> bool {
    let constraints = [
        oids::OID_X509_EXT_BASIC_CONSTRAINTS,
        oids::OID_X509_EXT_KEY_USAGE,
        oids::OID_X509_EXT_EXTENDED_KEY_USAGE,
        oids::OID_X509_EXT_NAME_CONSTRAINTS,
        oids::OID_X509_EXT_POLICY_CONSTRAINTS,
        oids::OID_X509_EXT_SUBJECT_ALT_NAME,
    ];
    let is_unreadable = |it: &X509Extension| {
        it.parsed_extension().error().is_some() && constraints.contains(&it.oid)
    };
    let has_negative_serial = certificate
        .raw_serial()
        .first()
        .is_some_and(|byte| *byte >= 0x80);

    certificate.signature == certificate.signature_algorithm
        && certificate.extensions_map().is_ok()
        && !certificate.extensions().iter().any(is_unreadable)
        && !has_negative_serial
}

/// What holds for every certificate of a chain, the trusted one included.
pub(super) fn check_alone(certificate: &X509Certificate, usage: Usage) -> Result<(), Untrusted> {
    if certificate
        .extensions()
        .iter()
        .any(|it| it.critical && !is_handled(it.parsed_extension()))
    {
        return Err(Untrusted::CriticalExtension);
    }
    if !certificate.validity().is_valid() {
        return Err(Untrusted::Expired);
    }

    let Ok(Some(usages)) = certificate.extended_key_usage() else {
        return Ok(());
    };
    let is_named = match usage {
        Usage::Client => usages.value.client_auth,
        Usage::Server => usages.value.server_auth,
    };
    if is_named || usages.value.any {
        Ok(())
    } else {
        Err(Untrusted::Usage)
    }
}

fn is_handled(extension: &ParsedExtension) -> bool {
    match extension {
        ParsedExtension::SubjectAlternativeName(names) => {
            names.general_names.iter().any(is_checked_form)
        }
        ParsedExtension::NameConstraints(constraints) => bases(&constraints.permitted_subtrees)
            .chain(bases(&constraints.excluded_subtrees))
            .all(is_checked_form),
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::PolicyConstraints(_)
        | ParsedExtension::PolicyMappings(_)
        | ParsedExtension::InhibitAnyPolicy(_) => true,
        _ => false,
    }
}

/// Whether `issuer` may stand above `chain`, which starts with the leaf.
pub(super) fn check_issuer(
    issuer: &X509Certificate,
    chain: &[&X509Certificate],
) -> Result<(), Untrusted> {
    let basic = issuer
        .basic_constraints()
        .ok()
        .flatten()
        .map(|extension| extension.value);
    let is_authority = basic.map_or(issuer.version() != X509Version::V3, |basic| basic.ca);
    let key_usage = issuer
        .key_usage()
        .ok()
        .flatten()
        .map(|extension| extension.value);
    if !is_authority || key_usage.is_some_and(|usage| usage.flags != 0 && !usage.key_cert_sign()) {
        return Err(Untrusted::NoAuthority);
    }

    let intermediates = chain.len() - 1;
    if basic
        .and_then(|basic| basic.path_len_constraint)
        .is_some_and(|most| intermediates > most as usize)
    {
        return Err(Untrusted::PathLength);
    }

    let Ok(Some(constraints)) = issuer.name_constraints() else {
        return Ok(());
    };
    let mut names = chain
        .iter()
        .filter_map(|certificate| certificate.subject_alternative_name().ok().flatten())
        .flat_map(|extension| &extension.value.general_names);
    if names.all(|name| allows(constraints.value, name)) {
        Ok(())
    } else {
        Err(Untrusted::NameConstraint)
    }
}

fn is_checked_form(name: &GeneralName) -> bool {
    matches!(
        name,
        GeneralName::DNSName(_)
            | GeneralName::IPAddress(_)
            | GeneralName::RFC822Name(_)
            | GeneralName::URI(_)
    )
}

fn bases<'a>(
    subtrees: &'a Option<Vec<GeneralSubtree<'a>>>,
) -> impl Iterator<Item = &'a GeneralName<'a>> {
    subtrees.iter().flatten().map(|subtree| &subtree.base)
}

/// Each form of name is bound only by the constraints of that form.
fn allows(constraints: &NameConstraints, name: &GeneralName) -> bool {
    let verdicts = |subtrees| {
        bases(subtrees)
            .filter_map(|base| is_within(name, base))
            .collect::<Vec<_>>()
    };
    let permitted = verdicts(&constraints.permitted_subtrees);
    let excluded = verdicts(&constraints.excluded_subtrees);

    // A URI without a domain can be placed neither inside nor outside a subtree.
    if matches!(name, GeneralName::URI(uri) if domain_of(uri).is_none()) {
        return permitted.is_empty() && excluded.is_empty();
    }
    !excluded.contains(&true) && (permitted.is_empty() || permitted.contains(&true))
}

/// `None` if the two are of different forms.
fn is_within(name: &GeneralName, base: &GeneralName) -> Option<bool> {
    Some(match (name, base) {
        (GeneralName::DNSName(name), GeneralName::DNSName(base)) => is_in_domain(name, base),
        (GeneralName::URI(uri), GeneralName::URI(base)) => {
            domain_of(uri).is_some_and(|host| is_in_domain(&host, base))
        }
        (GeneralName::RFC822Name(name), GeneralName::RFC822Name(base)) => {
            match (name.rsplit_once('@'), base.rsplit_once('@')) {
                (Some(name), Some(base)) => name.0 == base.0 && name.1.eq_ignore_ascii_case(base.1),
                (Some((_, domain)), None) => is_in_domain(domain, base),
                (None, _) => false,
            }
        }
        (GeneralName::IPAddress(address), GeneralName::IPAddress(range)) => {
            let (network, mask) = range.split_at(range.len() / 2);
            address.len() == network.len()
                && address
                    .iter()
                    .zip(network)
                    .zip(mask)
                    .all(|((own, network), mask)| own & mask == network & mask)
        }
        _ => return None,
    })
}

fn domain_of(uri: &str) -> Option<String> {
    let uri: Uri = uri.parse().ok()?;
    let is_address = |host: &str| host.starts_with('[') || host.parse::<std::net::IpAddr>().is_ok();
    uri.host()
        .filter(|host| uri.scheme().is_some() && !is_address(host))
        .map(String::from)
}

/// A leading dot leaves out the domain itself.
fn is_in_domain(name: &str, domain: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.strip_suffix(&domain.to_ascii_lowercase())
        .is_some_and(|rest| match domain.chars().next() {
            None => true,
            Some('.') => !rest.is_empty(),
            Some(_) => rest.is_empty() || rest.ends_with('.'),
        })
}

/// Where a certificate requires an explicit policy, one policy must run through the whole chain. Mappings between
/// policies are not followed, which can only refuse more. `chain` starts with the leaf and lacks the root.
pub(super) fn check_policies(chain: &[&X509Certificate]) -> Result<(), Untrusted> {
    let requires_policy = |(below, certificate): (usize, &&X509Certificate)| {
        let constraints = certificate.policy_constraints().ok().flatten();
        constraints
            .and_then(|it| it.value.require_explicit_policy)
            .is_some_and(|spared| spared as usize <= below)
    };
    if !chain.iter().enumerate().any(requires_policy) {
        return Ok(());
    }

    let is_mapped = chain
        .iter()
        .any(|certificate| matches!(certificate.policy_mappings(), Ok(Some(_))));
    let any_counts = !chain
        .iter()
        .any(|certificate| matches!(certificate.inhibit_anypolicy(), Ok(Some(_))));
    let lists: Vec<_> = chain
        .iter()
        .map(|certificate| policies(certificate))
        .collect();

    let runs_through = |policy: &String| {
        let stands_for_it = |own: &String| {
            if own == ANY_POLICY {
                any_counts
            } else {
                own == policy
            }
        };
        lists.iter().all(|list| list.iter().any(stands_for_it))
    };

    if !is_mapped && lists.iter().flatten().any(runs_through) {
        Ok(())
    } else {
        Err(Untrusted::Policy)
    }
}

fn policies(certificate: &X509Certificate) -> Vec<String> {
    let lists = certificate.extensions().iter().filter_map(|extension| {
        match extension.parsed_extension() {
            ParsedExtension::CertificatePolicies(list) => Some(list),
            _ => None,
        }
    });
    lists
        .flatten()
        .map(|policy| policy.policy_id.to_id_string())
        .collect()
}

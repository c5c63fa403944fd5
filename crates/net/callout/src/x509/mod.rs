//! Verifies certificate chains by Go's rules, which are the ones that clusters' certificates were made to pass.
//!
//! They differ from the web's, which rustls follows, in both directions. Go holds a trusted certificate to its own
//! constraints, such as its path length. It takes version 1 certificates, and a leaf that is an authority.

mod constraints;
mod signature;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, X509Certificate};

pub use self::signature::{handshake_schemes, verify_handshake};

/// Intermediates that all sign each other would otherwise make the search exponential.
const MAX_SIGNATURE_CHECKS: usize = 100;

/// What a certificate is presented for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Usage {
    Client,
    Server,
}

/// Why a chain proves nothing. The words are Go's, which people search for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Untrusted {
    #[error("x509: malformed certificate")]
    Malformed,
    #[error("x509: certificate signed by unknown authority")]
    UnknownAuthority,
    #[error("x509: certificate has expired or is not yet valid")]
    Expired,
    #[error("x509: unhandled critical extension")]
    CriticalExtension,
    #[error("x509: certificate is not authorized to sign other certificates")]
    NoAuthority,
    #[error("x509: too many intermediates for path length constraint")]
    PathLength,
    #[error("x509: certificate specifies an incompatible key usage")]
    Usage,
    #[error("x509: a root or intermediate certificate is not authorized to sign for this name")]
    NameConstraint,
    #[error("x509: no valid chains built: the certificate policies do not agree")]
    Policy,
}

/// The trusted certificates of one PEM bundle.
#[derive(Debug)]
pub struct Roots(Vec<Root>);

#[derive(Debug)]
struct Root {
    /// Kept apart, so that a handshake parses only the roots that may have signed.
    subject: Vec<u8>,
    der: CertificateDer<'static>,
}

impl Roots {
    /// `None` if the bundle holds no certificate. Whatever else it holds is passed over.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let root = |der: CertificateDer<'static>| {
            let subject = parse(&der).ok()?.subject().as_raw().to_vec();
            Some(Root { subject, der })
        };
        let roots: Vec<_> = CertificateDer::pem_slice_iter(pem)
            .flatten()
            .filter_map(root)
            .collect();
        (!roots.is_empty()).then_some(Self(roots))
    }

    /// Each root's subject, in DER.
    pub fn subjects(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|root| &*root.subject)
    }

    /// Finds a chain from `leaf` to a root, and returns the last second in which it is valid.
    pub fn verify(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        usage: Usage,
    ) -> Result<i64, Untrusted> {
        let is_trusted_itself = self.0.iter().any(|root| root.der == *leaf);
        let leaf = parse(leaf)?;
        constraints::check_alone(&leaf, usage)?;
        if is_trusted_itself {
            return Ok(valid_until(&[&leaf]));
        }

        let intermediates = intermediates
            .iter()
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?;
        let issued_any = |root: &&Root| {
            intermediates
                .iter()
                .chain([&leaf])
                .any(|it| it.issuer().as_raw() == root.subject)
        };
        let roots: Vec<_> = self
            .0
            .iter()
            .filter(issued_any)
            .flat_map(|root| parse(&root.der))
            .collect();

        let mut search = Search {
            roots: &roots,
            intermediates: &intermediates,
            usage,
            checks_left: MAX_SIGNATURE_CHECKS,
            verdict: Err(Untrusted::UnknownAuthority),
        };
        search.extend(&mut vec![&leaf]);
        search.verdict
    }
}

fn parse<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>, Untrusted> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) if constraints::is_well_formed(&certificate) => Ok(certificate),
        _ => Err(Untrusted::Malformed),
    }
}

fn valid_until(chain: &[&X509Certificate]) -> i64 {
    chain
        .iter()
        .map(|certificate| certificate.validity().not_after.timestamp())
        .min()
        .unwrap_or_default()
}

/// Tries every chain, because a renewed authority often stands beside its predecessor.
struct Search<'a> {
    roots: &'a [X509Certificate<'a>],
    intermediates: &'a [X509Certificate<'a>],
    usage: Usage,
    checks_left: usize,
    /// The end of the longest-lived chain so far, or else the last reason to refuse one.
    verdict: Result<i64, Untrusted>,
}

impl<'a> Search<'a> {
    /// `chain` starts with the leaf.
    fn extend(&mut self, chain: &mut Vec<&'a X509Certificate<'a>>) {
        for root in self.roots {
            if self.continues(chain, root) {
                let verdict = constraints::check_policies(chain)
                    .map(|()| valid_until(chain).min(valid_until(&[root])));
                self.record(verdict);
            }
        }

        for intermediate in self.intermediates {
            // A version 1 certificate cannot say that it is an authority, which only a root need not do.
            if intermediate.is_ca() && self.continues(chain, intermediate) {
                chain.push(intermediate);
                self.extend(chain);
                chain.pop();
            }
        }
    }

    /// Whether `issuer` signed the last of `chain`, and was allowed to.
    fn continues(&mut self, chain: &[&X509Certificate], issuer: &X509Certificate) -> bool {
        let Some(last) = chain.last() else {
            return false;
        };
        let is_issuer = |link: &&X509Certificate| {
            link.subject().as_raw() == issuer.subject().as_raw()
                && link.public_key().raw == issuer.public_key().raw
        };
        if last.issuer().as_raw() != issuer.subject().as_raw()
            || chain.iter().any(is_issuer)
            || self.checks_left == 0
        {
            return false;
        }

        self.checks_left -= 1;
        if !signature::is_signed_by(last, issuer) {
            return false;
        }

        let allowed = constraints::check_alone(issuer, self.usage)
            .and_then(|()| constraints::check_issuer(issuer, chain));
        allowed.inspect_err(|why| self.record(Err(*why))).is_ok()
    }

    fn record(&mut self, verdict: Result<i64, Untrusted>) {
        self.verdict = match (self.verdict, verdict) {
            (Ok(known), Ok(found)) => Ok(known.max(found)),
            (Ok(known), Err(_)) => Ok(known),
            (Err(_), _) => verdict,
        };
    }
}

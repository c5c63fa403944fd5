//! How expressions ask the caller whether an action is allowed.

/// Answers the checks that expressions make.
pub trait Authorizer {
    /// Whether the request's user, or the service account named here, may do this.
    fn check(&self, attributes: &Attributes) -> Decision;
}

/// One check. What it does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Attributes {
    /// The namespace and the name of an account to ask about, in place of the request's user.
    pub service_account: Option<(String, String)>,
    pub verb: String,
    /// Set for a check that is not about a resource.
    pub path: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub field_selector: String,
    pub label_selector: String,
}

/// The authorizer's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Decision {
    pub allowed: bool,
    pub reason: String,
    /// Why the authorizer could not be asked.
    pub error: Option<String>,
}

//! What an authorizer decides, and the reply that follows from it.

use skiff_meta::Status;

use super::attributes::Attributes;

/// An authorizer's answer with its reason, which may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The request goes on.
    Allow(String),
    /// The request is refused, whatever later authorizers would say.
    Deny(String),
    /// It is for later authorizers to say. If none allows the request, it is refused.
    NoOpinion(String),
    /// The same, because this one could not be asked.
    Failed(String),
    /// The request is refused because this one could not be asked, and its failure policy is `Deny`.
    FailedClosed(String),
}

impl Decision {
    /// The reason.
    pub fn reason(&self) -> &str {
        let (Decision::Allow(reason)
        | Decision::Deny(reason)
        | Decision::NoOpinion(reason)
        | Decision::Failed(reason)
        | Decision::FailedClosed(reason)) = self;
        reason
    }

    /// Passes, or gives Kubernetes' 403, or its 500 if an authorizer failed and none allowed the request.
    pub fn enforce(&self, attributes: &Attributes) -> Result<(), Status> {
        match self {
            Decision::Allow(_) => Ok(()),
            Decision::Failed(why) | Decision::FailedClosed(why) => Err(Status::internal(format!(
                "the authorization webhook failed: {why}"
            ))),
            _ => Err(attributes.forbidden(self.reason())),
        }
    }
}

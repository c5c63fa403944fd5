//! The providers that one resource is encrypted with.

use crate::cipher::Cipher;

#[derive(Clone)]
pub(crate) struct Rule {
    /// Either may be `*`.
    pub(crate) group: String,
    pub(crate) resource: String,
    /// The first writes.
    pub(crate) providers: Vec<Provider>,
}

/// A provider with several keys counts once for each.
#[derive(Clone)]
pub(crate) enum Provider {
    Identity,
    Key { prefix: String, cipher: Cipher },
}

impl Rule {
    pub(crate) fn covers(&self, group: &str, resource: &str) -> bool {
        (self.group == "*" || self.group == group)
            && (self.resource == "*" || self.resource == resource)
    }
}

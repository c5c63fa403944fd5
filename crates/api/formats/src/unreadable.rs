//! Why a stored value cannot be read.

/// It quotes nothing of the value's content, which could be a Secret's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    /// The bytes are not what their key calls for.
    #[error("it is neither JSON nor Kubernetes protobuf of its kind")]
    Damaged,
    /// They are no object.
    #[error("it has no metadata.name")]
    Nameless,
    /// The key is of no resource that the release has.
    #[error("its resource is not served")]
    UnknownResource,
    /// The object is in this API version, which the release lacks.
    #[error("version {0:?} is not served")]
    UnknownVersion(String),
    /// The object has this field, which would be lost.
    #[error("its field {0} is of a later release of Kubernetes")]
    LaterField(String),
}

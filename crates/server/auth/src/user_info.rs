//! Reads the user that a review names.

use skiff_identity::User;
use skiff_schema::Cursor;

/// From a `UserInfo` or the spec of an access review, which differ only in the field of the name.
pub(crate) fn read(info: Cursor, name_field: &'static str) -> User {
    let extra = info.get("extra").entries();
    User {
        name: info.get(name_field).str().to_owned(),
        uid: info.get("uid").str().to_owned(),
        groups: info.get("groups").to_strings(),
        extra: extra
            .map(|(key, values)| (key.to_owned(), values.to_strings()))
            .collect(),
    }
}

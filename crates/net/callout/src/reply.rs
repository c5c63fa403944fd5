//! Reads what a called server answered, as Kubernetes' decoder would.

use skiff_schema::{DecodeError, Findings, json, yaml};
use skiff_value::Value;

/// The reply in the canonical form of a built-in type, such as `admission.v1.AdmissionReview`.
///
/// Webhook libraries of other languages rely on what Go's decoder forgives: bytes as an array of numbers, base64 in
/// lines, `null` for any value, repeated keys. A value of the wrong type is an error, never a default.
pub fn decode_reply(body: &[u8], type_name: &str) -> Result<Value, DecodeError> {
    let ty = skiff_schema::builtin(type_name).expect("callers name types of the facts table");
    let findings = &mut Findings::default();

    // Whatever the Content-Type says, a body that does not open with a brace is YAML to Kubernetes.
    let mut reply = match body.trim_ascii_start() {
        [b'{', ..] => json::parse(body, findings)?,
        _ => yaml::parse(body, findings)?,
    };

    skiff_schema::canonicalize(&mut reply, ty)?;
    Ok(reply)
}

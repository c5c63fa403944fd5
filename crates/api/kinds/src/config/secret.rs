//! Secret. No finding ever shows a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_value::Value;

use super::{MAX_DATA_BYTES, data_key, decoded_len, pem, validate_immutable};
use crate::engine::defaults::Defaulter;

use crate::{Column, Context, Cursor, Editor, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value("core.v1.Secret", "type", r#""Opaque""#),
    Defaulter::Rule("core.v1.Secret", fold_string_data),
];

pub(super) fn resource() -> Resource {
    Resource::new("v1", "Secret", "secrets", Secret)
        .selectable(&["type"])
        .properties(&[crate::Property::Confidential])
        .columns([
            Column::name(),
            Column::text("Type", "What the data is for.", "type", ""),
            Column::new("Data", "The number of keys.", |secret| {
                secret.get("data").len()
            }),
            Column::age(),
        ])
}

fn fold_string_data(secret: &mut Editor) {
    let Value::Object(plain) = secret.at("stringData").value().clone() else {
        return;
    };
    secret.clear("stringData");
    secret.change("data", |data| {
        for (key, text) in plain {
            data[key] = BASE64_STANDARD
                .encode(text.as_str().unwrap_or_default())
                .into();
        }
    });
}

struct Secret;

impl Strategy for Secret {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        validate(new, old);
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        if new.get("type").str() == "kubernetes.io/tls" {
            let outcome = pem::check_key_pair(
                new.get("data").key("tls.crt"),
                new.get("data").key("tls.key"),
            );
            warnings.extend(outcome.err().map(|why| format!("tls: {why}")));
        }
    }
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let data = new.get("data");
    data.entries()
        .for_each(|(key, value)| _ = value.check_text(key, data_key));
    if data
        .entries()
        .map(|(_, value)| decoded_len(value))
        .sum::<usize>()
        > MAX_DATA_BYTES
    {
        data.too_long(MAX_DATA_BYTES);
    }

    let require_keys = |keys: &[&str]| {
        keys.iter()
            .map(|key| data.key(key))
            .filter(|value| !value.is_set())
            .for_each(|value| value.required(""));
    };
    match new.get("type").str() {
        "kubernetes.io/service-account-token" => {
            _ = new
                .at("metadata.annotations")
                .key("kubernetes.io/service-account.name")
                .require()
        }
        "kubernetes.io/dockercfg" => validate_json(data.key(".dockercfg")),
        "kubernetes.io/dockerconfigjson" => validate_json(data.key(".dockerconfigjson")),
        "kubernetes.io/basic-auth"
            if !data.key("username").is_set() && !data.key("password").is_set() =>
        {
            require_keys(&["username", "password"]);
        }
        "kubernetes.io/ssh-auth" => _ = data.key("ssh-privatekey").require(),
        "kubernetes.io/tls" => require_keys(&["tls.crt", "tls.key"]),
        _ => {}
    }

    if let Some(old) = old {
        new.get("type").immutable(old.get("type"));
    }
    validate_immutable(new, old, &["data"]);
}

fn validate_json(value: Cursor) {
    let bytes = BASE64_STANDARD.decode(value.str()).unwrap_or_default();
    if !value.is_set() {
        value.required("");
    } else if !matches!(
        serde_json::from_slice(&bytes),
        Ok(Value::Object(_) | Value::Null)
    ) {
        value.invalid_as("<secret contents redacted>", "must be a JSON object");
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn string_data_is_folded_and_types_need_their_keys() {
        let sample = Sample::new(
            "v1 secrets",
            json!({"data": {"a": "b2xk"}, "stringData": {"a": "new"}}),
        );
        let created = sample.created();
        assert_eq!(
            json!([created["type"], created["data"], created["stringData"]]),
            json!(["Opaque", {"a": "bmV3"}, null])
        );
        sample.check_creates(&[
            (
                json!({"type": "kubernetes.io/tls", "data": {"tls.crt": ""}}),
                &["data[tls.key]: Required"],
            ),
            (
                json!({"type": "kubernetes.io/dockercfg", "stringData": {".dockercfg": "["}}),
                &["data[.dockercfg]: Invalid"],
            ),
        ]);
        sample.check_updates(&[(json!({"type": "other"}), &["type: Invalid"])]);
    }
}

//! Reads JSON by the schema of a custom resource.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use skiff_value::Value as Json;

use super::{Data, Value};
use crate::schema::{Reading, Schema};
use crate::string_format::loose_duration;
use crate::time::parse_timestamp;

impl<'a> Value<'a> {
    /// JSON as its schema reads it. What does not fit is an error once an expression touches it.
    pub fn typed(json: &'a Json, schema: &'a dyn Schema) -> Self {
        // Kubernetes decodes with the alphabet for URLs, though the format asks for the usual one.
        const BASE64: GeneralPurpose = GeneralPurpose::new(
            &base64::alphabet::URL_SAFE,
            GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
        );

        let time = |text: &str| parse_timestamp(text).ok().map(|time| time.0);

        let data = match (json, schema.reading()) {
            (Json::Null, _)
            | (_, Reading::Untyped)
            | (Json::Bool(_), Reading::Bool)
            | (Json::String(_), Reading::String | Reading::IntOrString) => {
                Some(Value::from(json).0)
            }
            (_, Reading::Int | Reading::IntOrString) => json.as_i64().map(Data::Int),
            (_, Reading::Double) => json.as_f64().map(Data::Double),
            (Json::String(text), Reading::Bytes) => BASE64
                .decode(text)
                .ok()
                .map(|bytes| Data::Bytes(bytes.into())),
            (Json::String(text), Reading::Duration) => loose_duration(text).map(Data::Duration),
            (Json::String(text), Reading::Date) => time(&format!("{text}T00:00:00Z")),
            (Json::String(text), Reading::DateTime) => {
                time(text).or_else(|| time(&format!("{text}Z")))
            }
            (Json::Array(items), Reading::List(..)) => Some(Data::Array(items, Some(schema))),
            (Json::Object(fields), Reading::Map(_) | Reading::Object) => {
                Some(Data::Object(fields, Some(schema)))
            }
            _ => None,
        };
        Value(data.unwrap_or(Data::Invalid))
    }

    /// An item or an entry of a container that may have a schema.
    pub(crate) fn part(json: &'a Json, container: Option<&'a dyn Schema>) -> Self {
        container
            .and_then(|schema| schema.element())
            .map_or_else(|| json.into(), |schema| Value::typed(json, schema))
    }

    /// An object shows its declared fields only, and not those that are null.
    pub(crate) fn property(
        fields: &'a skiff_value::Map,
        schema: &'a dyn Schema,
        name: &str,
    ) -> Option<Self> {
        let json = fields.get(name).filter(|json| !json.is_null())?;
        Some(Value::typed(json, schema.property(name)?))
    }
}

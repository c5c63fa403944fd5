//! OpenAPI documents as protobuf, in the messages of the gnostic project.

pub(crate) mod v2;
pub(crate) mod v3;

use prost::encoding::{double, uint64};
use skiff_schema::protobuf::write_bytes;
use skiff_value::{Text, Value};

/// Each method appends one field, unless the value is absent.
#[derive(Default)]
struct Message(Vec<u8>);

/// Any value travels as YAML text, of which JSON is a part.
fn any(value: &Value) -> Message {
    Message::default().text(2, &value.to_string().into())
}

fn entries(object: &Value) -> impl Iterator<Item = (&Text, &Value)> {
    object.as_object().into_iter().flatten()
}

impl Message {
    fn nested(mut self, number: u32, inner: Message) -> Self {
        write_bytes(number, &inner.0, &mut self.0);
        self
    }

    fn text(self, number: u32, value: &Value) -> Self {
        self.optional(number, value, |text| {
            Message(text.as_str().unwrap_or_default().into())
        })
    }

    fn texts(self, number: u32, list: &Value) -> Self {
        list.as_array()
            .into_iter()
            .flatten()
            .fold(self, |message, text| message.text(number, text))
    }

    fn flag(self, number: u32, value: &Value) -> Self {
        self.integer(number, value.as_bool().map(u64::from))
    }

    fn integer(mut self, number: u32, value: Option<u64>) -> Self {
        if let Some(value) = value {
            uint64::encode(number, &value, &mut self.0);
        }
        self
    }

    fn double(mut self, number: u32, value: &Value) -> Self {
        if let Some(value) = value.as_f64() {
            double::encode(number, &value, &mut self.0);
        }
        self
    }

    fn optional(self, number: u32, value: &Value, encode: impl Fn(&Value) -> Message) -> Self {
        if value.is_null() {
            self
        } else {
            self.nested(number, encode(value))
        }
    }

    fn each(self, number: u32, list: &Value, encode: impl Fn(&Value) -> Message) -> Self {
        list.as_array()
            .into_iter()
            .flatten()
            .fold(self, |message, item| message.nested(number, encode(item)))
    }

    /// A map, which gnostic writes as a list of names and values.
    fn named<'v>(
        self,
        number: u32,
        entries: impl Iterator<Item = (&'v Text, &'v Value)>,
        encode: impl Fn(&Value) -> Message,
    ) -> Self {
        entries.fold(self, |message, (name, value)| {
            message.nested(
                number,
                Message::default()
                    .nested(1, Message(name.as_bytes().into()))
                    .nested(2, encode(value)),
            )
        })
    }

    fn extensions(self, number: u32, object: &Value) -> Self {
        self.named(
            number,
            entries(object).filter(|(name, _)| name.starts_with("x-")),
            any,
        )
    }
}

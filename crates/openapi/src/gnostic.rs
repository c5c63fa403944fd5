//! OpenAPI v2 as protobuf, in the field numbers of the gnostic project's `openapi.v2.Document`.

use skiff_schema::protobuf::write_bytes;
use skiff_value::{Text, Value};

#[derive(Default)]
struct Message(Vec<u8>);

pub(crate) fn encode(document: &Value) -> Vec<u8> {
    let info = Message::default().text(1, &document["info"]["title"]).text(2, &document["info"]["version"]);
    Message::default()
        .text(1, &document["swagger"])
        .nested(2, info)
        .nested(8, Message::default().named(2, entries(&document["paths"]), path_item))
        .nested(9, Message::default().named(1, entries(&document["definitions"]), schema))
        .0
}

fn schema(value: &Value) -> Message {
    let wrapped = |inner: &Value| Message::default().nested(1, schema(inner));
    Message::default()
        .text(1, &value["$ref"])
        .text(2, &value["format"])
        .text(4, &value["description"])
        .texts(19, &value["required"])
        .each(20, &value["enum"], any)
        .optional(21, &value["additionalProperties"], wrapped)
        .optional(22, &value["type"], |name| Message::default().text(1, name))
        .optional(23, &value["items"], wrapped)
        .optional(25, &value["properties"], |properties| Message::default().named(1, entries(properties), schema))
        .extensions(31, value)
}

fn path_item(value: &Value) -> Message {
    let methods = [(2, "get"), (3, "put"), (4, "post"), (5, "delete"), (8, "patch")];
    let item = methods
        .into_iter()
        .fold(Message::default(), |item, (number, method)| item.optional(number, &value[method], operation));
    item.each(9, &value["parameters"], parameter)
}

fn operation(value: &Value) -> Message {
    let response = |response: &Value| {
        let body = Message::default().nested(1, schema(&response["schema"]));
        Message::default().nested(1, Message::default().text(1, &response["description"]).nested(2, body))
    };
    Message::default()
        .text(5, &value["operationId"])
        .texts(6, &value["produces"])
        .texts(7, &value["consumes"])
        .each(8, &value["parameters"], parameter)
        .nested(9, Message::default().named(1, entries(&value["responses"]), response))
        .extensions(13, value)
}

fn parameter(value: &Value) -> Message {
    let (name, place, required) = (&value["name"], &value["in"], &value["required"]);
    let simple = |choice, type_number| {
        let fields =
            Message::default().flag(1, required).text(2, place).text(4, name).text(type_number, &value["type"]);
        Message::default().nested(2, Message::default().nested(choice, fields))
    };
    let chosen = match place.as_str() {
        Some("query") => simple(3, 6),
        Some("path") => simple(4, 5),
        _ => Message::default().nested(
            1,
            Message::default().text(2, name).text(3, place).flag(4, required).nested(5, schema(&value["schema"])),
        ),
    };
    Message::default().nested(1, chosen)
}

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
        self.optional(number, value, |text| Message(text.as_str().unwrap_or_default().into()))
    }

    fn texts(self, number: u32, list: &Value) -> Self {
        list.as_array().into_iter().flatten().fold(self, |message, text| message.text(number, text))
    }

    /// For field numbers below 16.
    fn flag(mut self, number: u8, value: &Value) -> Self {
        self.0.extend_from_slice(&[number << 3, u8::from(*value == true)]);
        self
    }

    fn optional(self, number: u32, value: &Value, encode: impl Fn(&Value) -> Message) -> Self {
        if value.is_null() { self } else { self.nested(number, encode(value)) }
    }

    fn each(self, number: u32, list: &Value, encode: impl Fn(&Value) -> Message) -> Self {
        list.as_array().into_iter().flatten().fold(self, |message, item| message.nested(number, encode(item)))
    }

    /// A map, which gnostic writes as a list of names and values.
    fn named<'v>(
        self,
        number: u32,
        entries: impl Iterator<Item = (&'v Text, &'v Value)>,
        encode: impl Fn(&Value) -> Message,
    ) -> Self {
        entries.fold(self, |message, (name, value)| {
            message
                .nested(number, Message::default().nested(1, Message(name.as_bytes().into())).nested(2, encode(value)))
        })
    }

    fn extensions(self, number: u32, object: &Value) -> Self {
        self.named(number, entries(object).filter(|(name, _)| name.starts_with("x-")), any)
    }
}

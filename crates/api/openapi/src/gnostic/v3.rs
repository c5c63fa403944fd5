//! OpenAPI v3, in the field numbers of `openapi.v3.Document`.

use skiff_value::Value;

use super::{Message, any, entries};

pub(crate) fn encode(document: &Value) -> Vec<u8> {
    let info = Message::default()
        .text(1, &document["info"]["title"])
        .text(6, &document["info"]["version"]);
    let components = Message::default()
        .nested(
            1,
            map(&document["components"]["schemas"], schema_or_reference),
        )
        .nested(
            7,
            map(&document["components"]["securitySchemes"], security_scheme),
        );

    Message::default()
        .text(1, &document["openapi"])
        .nested(2, info)
        .nested(4, map(&document["paths"], path_item))
        .nested(5, components)
        .0
}

fn map(object: &Value, encode: impl Fn(&Value) -> Message) -> Message {
    Message::default().named(1, entries(object), encode)
}

/// The first choice of one of the `...OrReference` messages.
fn inline(message: Message) -> Message {
    Message::default().nested(1, message)
}

fn security_scheme(value: &Value) -> Message {
    inline(
        Message::default()
            .text(1, &value["type"])
            .text(3, &value["name"])
            .text(4, &value["in"]),
    )
}

fn schema_or_reference(value: &Value) -> Message {
    match value.get("$ref") {
        Some(reference) => Message::default().nested(2, Message::default().text(1, reference)),
        None => inline(schema(value)),
    }
}

fn schema(value: &Value) -> Message {
    let external_docs = |docs: &Value| {
        Message::default()
            .text(1, &docs["description"])
            .text(2, &docs["url"])
    };
    let additional = |allowed: &Value| match allowed {
        Value::Bool(_) => Message::default().flag(2, allowed),
        _ => inline(schema_or_reference(allowed)),
    };

    Message::default()
        .flag(1, &value["nullable"])
        .optional(6, &value["externalDocs"], external_docs)
        .optional(7, &value["example"], any)
        .text(9, &value["title"])
        .double(10, &value["multipleOf"])
        .double(11, &value["maximum"])
        .flag(12, &value["exclusiveMaximum"])
        .double(13, &value["minimum"])
        .flag(14, &value["exclusiveMinimum"])
        .integer(15, value["maxLength"].as_u64())
        .integer(16, value["minLength"].as_u64())
        .text(17, &value["pattern"])
        .integer(18, value["maxItems"].as_u64())
        .integer(19, value["minItems"].as_u64())
        .flag(20, &value["uniqueItems"])
        .integer(21, value["maxProperties"].as_u64())
        .integer(22, value["minProperties"].as_u64())
        .texts(23, &value["required"])
        .each(24, &value["enum"], any)
        .text(25, &value["type"])
        .each(26, &value["allOf"], schema_or_reference)
        .each(27, &value["oneOf"], schema_or_reference)
        .each(28, &value["anyOf"], schema_or_reference)
        .optional(29, &value["not"], schema)
        .optional(30, &value["items"], |items| {
            inline(schema_or_reference(items))
        })
        .optional(31, &value["properties"], |properties| {
            map(properties, schema_or_reference)
        })
        .optional(32, &value["additionalProperties"], additional)
        .optional(33, &value["default"], default)
        .text(34, &value["description"])
        .text(35, &value["format"])
        .extensions(36, value)
}

/// The format has no place for a default that is an object or a list.
fn default(value: &Value) -> Message {
    match value {
        Value::Number(_) => Message::default().double(1, value),
        Value::Bool(_) => Message::default().flag(2, value),
        Value::String(_) => Message::default().text(3, value),
        _ => Message::default(),
    }
}

fn path_item(value: &Value) -> Message {
    Message::default()
        .optional(4, &value["get"], operation)
        .optional(5, &value["put"], operation)
        .optional(6, &value["post"], operation)
        .optional(7, &value["delete"], operation)
        .optional(10, &value["patch"], operation)
        .each(13, &value["parameters"], parameter)
}

fn operation(value: &Value) -> Message {
    let request_body = |body: &Value| {
        inline(
            Message::default()
                .nested(2, content(body))
                .flag(3, &body["required"]),
        )
    };
    let response = |reply: &Value| {
        inline(
            Message::default()
                .text(1, &reply["description"])
                .nested(3, content(reply)),
        )
    };

    Message::default()
        .text(5, &value["operationId"])
        .each(6, &value["parameters"], parameter)
        .optional(7, &value["requestBody"], request_body)
        .nested(
            8,
            Message::default().named(2, entries(&value["responses"]), response),
        )
        .extensions(13, value)
}

fn content(body: &Value) -> Message {
    map(&body["content"], |media_type| {
        Message::default().nested(1, schema_or_reference(&media_type["schema"]))
    })
}

fn parameter(value: &Value) -> Message {
    inline(
        Message::default()
            .text(1, &value["name"])
            .text(2, &value["in"])
            .flag(4, &value["required"])
            .nested(10, schema_or_reference(&value["schema"])),
    )
}

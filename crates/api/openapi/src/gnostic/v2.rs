//! OpenAPI v2, in the field numbers of `openapi.v2.Document`.

use skiff_value::Value;

use super::{Message, any, entries};

pub(crate) fn encode(document: &Value) -> Vec<u8> {
    let info = Message::default()
        .text(1, &document["info"]["title"])
        .text(2, &document["info"]["version"]);
    Message::default()
        .text(1, &document["swagger"])
        .nested(2, info)
        .nested(
            8,
            Message::default().named(2, entries(&document["paths"]), path_item),
        )
        .nested(
            9,
            Message::default().named(1, entries(&document["definitions"]), schema),
        )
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
        .optional(25, &value["properties"], |properties| {
            Message::default().named(1, entries(properties), schema)
        })
        .extensions(31, value)
}

fn path_item(value: &Value) -> Message {
    let methods = [
        (2, "get"),
        (3, "put"),
        (4, "post"),
        (5, "delete"),
        (8, "patch"),
    ];
    let item = methods
        .into_iter()
        .fold(Message::default(), |item, (number, method)| {
            item.optional(number, &value[method], operation)
        });
    item.each(9, &value["parameters"], parameter)
}

fn operation(value: &Value) -> Message {
    let response = |response: &Value| {
        let body = Message::default().nested(1, schema(&response["schema"]));
        Message::default().nested(
            1,
            Message::default()
                .text(1, &response["description"])
                .nested(2, body),
        )
    };
    Message::default()
        .text(5, &value["operationId"])
        .texts(6, &value["produces"])
        .texts(7, &value["consumes"])
        .each(8, &value["parameters"], parameter)
        .nested(
            9,
            Message::default().named(1, entries(&value["responses"]), response),
        )
        .extensions(13, value)
}

fn parameter(value: &Value) -> Message {
    let name = &value["name"];
    let place = &value["in"];
    let required = &value["required"];

    let simple = |choice, type_number| {
        let fields = Message::default()
            .flag(1, required)
            .text(2, place)
            .text(4, name)
            .text(type_number, &value["type"]);
        Message::default().nested(2, Message::default().nested(choice, fields))
    };

    let chosen = match place.as_str() {
        Some("query") => simple(3, 6),
        Some("path") => simple(4, 5),
        _ => Message::default().nested(
            1,
            Message::default()
                .text(2, name)
                .text(3, place)
                .flag(4, required)
                .nested(5, schema(&value["schema"])),
        ),
    };
    Message::default().nested(1, chosen)
}

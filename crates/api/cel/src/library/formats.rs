//! Named string formats, such as `format.dns1123Label()`.

use skiff_meta::names;

use super::call::{Call, Table, ok};
use crate::StringFormat;
use crate::error::{Outcome, no_overload};
use crate::value::{Opaque, Value};

pub(super) const TABLE: Table = &[
    (
        "format.dns1123Label|format.dns1123Subdomain|format.dns1035Label|format.qualifiedName|\
         format.dns1123LabelPrefix|format.dns1123SubdomainPrefix|format.dns1035LabelPrefix|format.labelValue|\
         format.uri|format.uuid|format.byte|format.date|format.datetime() Format",
        |c| ok(Opaque::Format(c.name())),
    ),
    ("format.named(string) optional<Format>", |c| {
        let found = super::overloads(&format!("format.{}", c.text(0)))
            .iter()
            .find(|known| known.parameters.is_empty());
        Value::optional(found.map(|known| Opaque::Format(known.name).into()))
    }),
    ("Format::validate(string) optional<list<string>>", validate),
];

fn validate<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let Opaque::Format(name) = call.opaque(0)? else {
        return Err(no_overload());
    };
    let flaws = flaws(name.trim_start_matches("format."), call.text(1));
    Value::optional(if flaws.is_empty() {
        None
    } else {
        Some(Value::list(flaws)?)
    })
}

fn flaws(format: &str, text: &str) -> Vec<String> {
    if let Some(format) = format.strip_suffix("Prefix") {
        // A suffix will follow, so a dash may come last.
        let masked = text
            .strip_suffix('-')
            .filter(|start| !start.is_empty())
            .map(|start| format!("{start}a"));
        return flaws(format, masked.as_deref().unwrap_or(text));
    }

    let rule = match format {
        "dns1123Label" => names::dns_label,
        "dns1123Subdomain" => names::dns_subdomain,
        "dns1035Label" => names::dns_1035_label,
        "qualifiedName" => names::qualified_name,
        "labelValue" => names::label_value,
        _ if StringFormat::named(format).is_some_and(|format| format.admits(text)) => {
            return Vec::new();
        }
        _ => return vec![format!("invalid {format}")],
    };
    rule(text).iter().map(ToString::to_string).collect()
}

//! Named string formats, such as `format.dns1123Label()`.

use base64::Engine;
use skiff_meta::names;

use super::url::Url;
use super::{Call, Table, ok, time};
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
        let found = super::overloads(&format!("format.{}", c.text(0))).iter().find(|known| known.parameters.is_empty());
        Value::optional(found.map(|known| Opaque::Format(known.name).into()))
    }),
    ("Format::validate(string) optional<list<string>>", validate),
];

fn validate<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let Opaque::Format(name) = call.opaque(0)? else { return Err(no_overload()) };
    let flaws = flaws(name.trim_start_matches("format."), call.text(1));
    Value::optional(if flaws.is_empty() { None } else { Some(Value::list(flaws)?) })
}

fn flaws(format: &str, text: &str) -> Vec<String> {
    if let Some(format) = format.strip_suffix("Prefix") {
        // A suffix will follow, so a dash may come last.
        let masked = text.strip_suffix('-').filter(|start| !start.is_empty()).map(|start| format!("{start}a"));
        return flaws(format, masked.as_deref().unwrap_or(text));
    }
    let rule = match format {
        "dns1123Label" => names::dns_label,
        "dns1123Subdomain" => names::dns_subdomain,
        "dns1035Label" => names::dns_1035_label,
        "qualifiedName" => names::qualified_name,
        "labelValue" => names::label_value,
        _ => return (!is_valid(format, text)).then(|| format!("invalid {format}")).into_iter().collect(),
    };
    rule(text).iter().map(ToString::to_string).collect()
}

fn is_valid(format: &str, text: &str) -> bool {
    match format {
        "uri" => Url::parse(text).is_some(),
        "uuid" => {
            let group = |rest: &'_ str, (index, length): (usize, usize)| -> Option<String> {
                let rest = rest.strip_prefix('-').filter(|_| index > 0).unwrap_or(rest);
                let (digits, rest) = rest.split_at_checked(length)?;
                digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| rest.to_owned())
            };
            let mut groups = [8, 4, 4, 4, 12].into_iter().enumerate();
            groups.try_fold(text.to_owned(), |rest, next| group(&rest, next)).is_some_and(|rest| rest.is_empty())
        }
        "byte" => base64::engine::general_purpose::STANDARD.decode(text).is_ok(),
        "date" => time::parse_timestamp(&format!("{text}T00:00:00Z")).is_ok(),
        _ => time::parse_timestamp(&text.to_uppercase()).is_ok(),
    }
}

//! `authorizer.group('').resource('pods').check('get').allowed()`.

use super::call::{Call, Table, ok};
use crate::authorization::{Attributes, Decision};
use crate::error::{Outcome, failure, no_overload};
use crate::value::{Opaque, Value};

/// Each step of the builder copies what it has gathered.
const MAX_ARGUMENT_BYTES: usize = 4096;

pub(super) const TABLE: Table = &[
    (
        "Authorizer::serviceAccount(string, string) Authorizer",
        build,
    ),
    ("Authorizer::path(string) PathCheck", build),
    ("Authorizer::group(string) GroupCheck", build),
    ("GroupCheck::resource(string) ResourceCheck", build),
    (
        "ResourceCheck::subresource|namespace|name|fieldSelector|labelSelector(string) ResourceCheck",
        build,
    ),
    (
        "T::check(string) Decision for PathCheck ResourceCheck",
        |c| {
            ok(Opaque::Decision(
                c.authorizer.ok_or_else(no_overload)?.check(&*extended(c)?),
            ))
        },
    ),
    ("Decision::allowed() bool", |c| ok(decision(c)?.allowed)),
    ("Decision::reason() string", |c| {
        ok(decision(c)?.reason.as_str())
    }),
    ("Decision::errored() bool", |c| {
        ok(decision(c)?.error.is_some())
    }),
    ("Decision::error() string", |c| {
        ok(decision(c)?.error.as_deref().unwrap_or_default())
    }),
];

fn build<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    ok(Opaque::Check(
        call.overload.result.parts().0,
        extended(call)?,
    ))
}

/// The receiver's attributes, with what this call adds.
fn extended(call: &Call) -> Outcome<Box<Attributes>> {
    let Opaque::Check(_, attributes) = call.opaque(0)? else {
        return Err(no_overload());
    };
    if call.text(1).len() + call.text(2).len() > MAX_ARGUMENT_BYTES {
        return Err(failure(format_args!(
            "the argument of {} is over {MAX_ARGUMENT_BYTES} bytes",
            call.name()
        )));
    }

    call.meter.work(10)?;
    let mut attributes = attributes.clone();
    let text = call.text(1).to_owned();

    match call.name() {
        "path" | "resource" if text.trim().is_empty() => {
            return Err(failure(format_args!("{} must not be empty", call.name())));
        }
        "serviceAccount" => {
            let name = call.text(2);
            if !skiff_meta::names::dns_label(&text).is_empty()
                || !skiff_meta::names::dns_subdomain(name).is_empty()
            {
                return Err(failure("Invalid service account namespace or name"));
            }
            attributes.service_account = Some((text, name.into()));
        }
        "path" => attributes.path = text,
        "group" => attributes.group = text,
        "resource" => attributes.resource = text,
        "subresource" => attributes.subresource = text,
        "namespace" => attributes.namespace = text,
        "name" => attributes.name = text,
        "fieldSelector" => attributes.field_selector = text,
        "labelSelector" => attributes.label_selector = text,
        _ => attributes.verb = text,
    }

    Ok(attributes)
}

fn decision<'c>(call: &'c Call) -> Outcome<&'c Decision> {
    if let Opaque::Decision(decision) = call.opaque(0)? {
        Ok(decision)
    } else {
        Err(no_overload())
    }
}

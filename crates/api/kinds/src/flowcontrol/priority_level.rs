//! PriorityLevelConfiguration.

use skiff_release::{Gate, Release};

use super::changes;
use crate::engine::defaults::Defaulter::{self, Value};
use crate::{Column, Cursor, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value(
        "flowcontrol.v1.ExemptPriorityLevelConfiguration",
        "nominalConcurrencyShares",
        "0",
    ),
    Value(
        "flowcontrol.v1.ExemptPriorityLevelConfiguration",
        "lendablePercent",
        "0",
    ),
    Value(
        "flowcontrol.v1.LimitedPriorityLevelConfiguration",
        "nominalConcurrencyShares",
        "30",
    ),
    Value(
        "flowcontrol.v1.LimitedPriorityLevelConfiguration",
        "lendablePercent",
        "0",
    ),
    Value("flowcontrol.v1.QueuingConfiguration", "queues", "64"),
    Value("flowcontrol.v1.QueuingConfiguration", "handSize", "8"),
    Value(
        "flowcontrol.v1.QueuingConfiguration",
        "queueLengthLimit",
        "50",
    ),
];

const KIND: &str = "PriorityLevelConfiguration";
/// Kept for conversion from an older API version.
const RESERVED_ANNOTATION: &str = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";
/// A hand of queues is dealt from one hash with this many bits.
const HASH_BITS: f64 = 60.0;

pub(super) fn resource() -> Resource {
    let limit = |name, description, path: &'static str| {
        Column::computed(name, description, move |level| {
            level
                .at("spec.limited")
                .at(path)
                .opt_int()
                .map_or("<none>".into(), skiff_value::Value::from)
        })
    };
    super::resource(KIND, "prioritylevelconfigurations", validate).columns([
        Column::name(),
        Column::text("Type", "Whether its requests are limited.", "spec.type", ""),
        limit(
            "NominalConcurrencyShares",
            "Its share of the server.",
            "nominalConcurrencyShares",
        ),
        limit(
            "Queues",
            "The number of queues.",
            "limitResponse.queuing.queues",
        ),
        limit(
            "HandSize",
            "The queues that one flow may use.",
            "limitResponse.queuing.handSize",
        ),
        limit(
            "QueueLengthLimit",
            "The requests that one queue holds.",
            "limitResponse.queuing.queueLengthLimit",
        ),
        Column::age(),
    ])
}

fn validate(new: Cursor, _: Option<Cursor>, release: Release) {
    let spec = new.get("spec");
    let annotations = new.at("metadata.annotations");
    if annotations.key(RESERVED_ANNOTATION).is_set() {
        annotations.forbidden(format_args!(
            "annotation '{RESERVED_ANNOTATION}' is forbidden"
        ));
    }

    let ty = spec.get("type");
    let limited = spec.get("limited");
    let exempt = spec.get("exempt");
    let is_named_exempt = new.at("metadata.name").str() == "exempt";
    if is_named_exempt != (ty.str() == "Exempt") {
        ty.invalid("type must be 'Exempt' if and only if name is 'exempt'");
    }
    super::validate_fixed(
        new,
        KIND,
        if is_named_exempt {
            &["type", "limited"]
        } else {
            &["type", "limited", "exempt"]
        },
    );

    if !validate_type(ty, &["Exempt", "Limited"], &[limited, exempt], release) {
        return;
    }
    let (chosen, other) = if ty.str() == "Exempt" {
        (exempt, limited)
    } else {
        (limited, exempt)
    };

    if other.is_set() {
        other.forbidden(format_args!(
            "must not be set when the type is {}",
            ty.str()
        ));
    }
    chosen.get("nominalConcurrencyShares").non_negative();
    chosen.get("lendablePercent").between(0, 100);

    if ty.str() == "Limited" && limited.require() {
        limited.get("borrowingLimitPercent").non_negative();
        validate_response(limited.get("limitResponse"), release);
    }
}

/// `members` are the fields among which the type chooses.
fn validate_type(ty: Cursor, types: &[&str], members: &[Cursor], release: Release) -> bool {
    let is_known = (!release.has(changes::TYPES_REQUIRED) || ty.require()) && ty.one_of(types);

    let is_declared =
        release.has(changes::UNIONS_DECLARED) && release.on(Gate::DeclarativeValidationBeta);
    if is_declared && !is_known {
        for member in members.iter().filter(|it| it.is_set()) {
            member.forbidden("must not be set without a type that chooses it");
        }
    }
    is_known
}

fn validate_response(response: Cursor, release: Release) {
    let ty = response.get("type");
    let queuing = response.get("queuing");

    match ty.str() {
        "Reject" if queuing.is_set() => queuing.forbidden("may be set only when the type is Queue"),
        "Queue" if !queuing.is_set() => queuing.required("when the type is Queue"),
        "Queue" => {
            let queues = queuing.get("queues");
            let hand = queuing.get("handSize");

            queuing.get("queueLengthLimit").between(1, i32::MAX.into());
            queues.between(1, 10_000_000);

            if hand.between(1, queues.int())
                && (queues.int() as f64).log2() * hand.int() as f64 > HASH_BITS
            {
                hand.invalid(format_args!(
                    "dealing this many of the queues takes more than {HASH_BITS} bits"
                ));
            }
        }
        _ => _ = validate_type(ty, &["Queue", "Reject"], &[queuing], release),
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn queues_are_defaulted_and_bounded() {
        let queuing = |queuing| {
            let limited = json!({"limitResponse": {"type": "Queue", "queuing": queuing}});
            json!({"spec": {"type": "Limited", "limited": limited}})
        };
        let sample = Sample::new(
            "flowcontrol.apiserver.k8s.io/v1 prioritylevelconfigurations",
            queuing(json!({})),
        );
        assert_eq!(
            sample.created()["spec"]["limited"]["limitResponse"]["queuing"]["handSize"],
            8
        );
        sample.check_creates(&[
            (queuing(json!({"handSize": 10})), &[]),
            (
                queuing(json!({"handSize": 11})),
                &["spec.limited.limitResponse.queuing.handSize: Invalid"],
            ),
            (
                json!({"spec": {"type": "Exempt"}}),
                &["spec.type: Invalid", "spec.limited: Forbidden"],
            ),
        ]);
    }
}

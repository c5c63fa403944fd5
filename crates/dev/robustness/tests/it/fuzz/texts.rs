//! Parsers of short texts.

use skiff_meta::{BigQuantity, FieldSelector, LabelSelector, Quantity, cron, time};
use skiff_structural::JsonPath;
use skiff_value::json;

use super::{fuzz, mutate};

#[test]
fn a_label_selector_prints_as_it_parses() {
    let good = [
        "a=b,c!=d",
        "example.com/a in (b, c),!d",
        "a notin (),b",
        "a>1,b<20",
        " a == b ",
    ];
    fuzz(
        5000,
        |rng| mutate::text(rng, &good),
        |text| {
            let Ok(selector) = LabelSelector::parse(text) else {
                return false;
            };
            let again = LabelSelector::parse(&selector.to_string()).unwrap();
            assert_eq!(again.to_string(), selector.to_string());
            for label in [None, Some(""), Some("b"), Some("7")] {
                assert_eq!(again.matches(|_| label), selector.matches(|_| label));
            }
            true
        },
    );
}

#[test]
fn a_field_selector_keeps_its_values() {
    let good = [
        "metadata.name=a",
        r"a==1,b!=,c=x\,y\=\\",
        "spec.nodeName!=,status.phase=Running",
    ];
    fuzz(
        5000,
        |rng| mutate::text(rng, &good),
        |text| {
            let Ok(selector) = FieldSelector::parse(text) else {
                return false;
            };
            for term in selector.requirements {
                let escaped = term
                    .value
                    .replace('\\', r"\\")
                    .replace(',', r"\,")
                    .replace('=', r"\=");
                assert_eq!(
                    FieldSelector::parse(&format!("a={escaped}"))
                        .unwrap()
                        .exact("a"),
                    Some(&*term.value)
                );
            }
            true
        },
    );
}

#[test]
fn a_quantity_keeps_its_amount_and_its_order() {
    let good = [
        "100m",
        "1.5Gi",
        "-12e3",
        "0.000000001",
        "8Ei",
        "123456789012345678k",
        "+.5E-2",
        "1",
    ];
    fuzz(
        20_000,
        |rng| [mutate::text(rng, &good), mutate::text(rng, &good)],
        |[text, other]| {
            let Ok(amount) = text.parse::<Quantity>() else {
                return false;
            };
            let canonical = Quantity::canonical(text).unwrap();
            assert_eq!(canonical.parse(), Ok(amount), "{canonical}");
            assert_eq!(Quantity::canonical(&canonical).unwrap(), canonical);
            assert_eq!(
                [amount.whole().signum(), amount.milli().signum()],
                [i64::from(amount.sign()); 2]
            );

            let exact: BigQuantity = text.parse().unwrap();
            let exact_other = other.parse().unwrap_or_default();
            let sum = &exact + &exact_other;
            assert_eq!(exact.rounded_to_milli().sign(), amount.sign());
            assert_eq!(&sum - &exact_other, exact);
            assert_eq!(sum.rounded().sign(), sum.sign());

            let other = other.parse::<Quantity>().unwrap_or(-amount);
            assert_eq!((amount - other).sign().cmp(&0), amount.cmp(&other));
            assert!((amount + other).to_string().parse::<Quantity>().is_ok());
            true
        },
    );
}

#[test]
fn a_json_path_that_parses_can_be_followed() {
    let good = [
        r#".status.conditions[?(@.type=="Ready")].status"#,
        ".status.conditions[-1:].age",
        "..conditions[0,1]['type','status']",
        r".metadata.labels.a\.b",
        ".status.conditions[?(@.age>=1.5)].*",
        ".status.conditions[0:2:1]",
    ];
    let conditions =
        json!([{"type": "Ready", "status": "True", "age": 1.5}, {"type": "é", "age": 2}, null]);
    let object =
        json!({"metadata": {"labels": {"a.b": "c"}}, "status": {"conditions": conditions}});
    fuzz(
        10_000,
        |rng| mutate::text(rng, &good),
        |text| JsonPath::parse(text).is_ok_and(|path| path.first(&object).is_some()),
    );
}

#[test]
fn a_time_prints_as_it_parses() {
    let good = [
        "2025-01-02T03:04:05Z",
        "0001-01-01T00:00:00.123456+01:30",
        "9999-12-30T21:59:59-00:00",
    ];
    fuzz(
        10_000,
        |rng| mutate::text(rng, &good),
        |text| {
            let Some(moment) = time::parse(text) else {
                return false;
            };
            let printed = time::format(moment);
            assert_eq!(time::parse(&printed).map(time::format), Some(printed));
            true
        },
    );
}

#[test]
fn a_schedule_is_next_due_in_the_future() {
    let good = [
        "*/5 * * * *",
        "0 9-17/2 1,15 JAN-jun ?",
        "@every 1h30m",
        "@daily",
        "TZ=Europe/Paris 30 2 * * sun",
    ];
    let zone = cron::time_zone("UTC").unwrap();
    let now = 1_750_000_000;
    fuzz(
        3000,
        |rng| mutate::text(rng, &good),
        |text| {
            let Ok(schedule) = cron::Schedule::parse(text, zone.clone()) else {
                return false;
            };
            assert!(schedule.next(now).is_none_or(|next| next > now));
            true
        },
    );
}

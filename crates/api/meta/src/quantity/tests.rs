//! Quantities, against what Kubernetes makes of the same text.

use super::*;

#[test]
fn text_becomes_canonical() {
    let cases = [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1.5", "1500m"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("2000", "2k"),
        ("1e3", "1e3"),
        ("12e2", "1200"),
        ("0Gi", "0"),
        ("-0.5Ki", "-512"),
        ("0.1n", "1n"),
        ("1.1Ki", "1126400m"),
        ("100Ei", "9223372036854775807"),
        ("1e-2000000000", "1e-9"),
        ("+1", "+1"),
        (
            "0.33333333333333333333333333Ei",
            "384307168202282325333333330n",
        ),
        (
            "123456789012345678901234567890123456789012",
            "123456789012345678901234567890123456789012",
        ),
        ("1000000000000000000000", "1000E"),
    ];
    for (text, want) in cases {
        assert_eq!(Quantity::canonical(text).as_deref(), Ok(want), "{text}");
    }
    for (text, want) in [
        ("", QuantityError::Form),
        ("1GB", QuantityError::Form),
        ("1K", QuantityError::Suffix),
    ] {
        assert_eq!(Quantity::canonical(text), Err(want), "{text}");
    }
}

#[test]
fn a_multiple_of_ten_to_the_21st_loses_its_suffix_when_written_out() {
    let cases = [
        ("1000E", "1"),
        ("1000.0E", "1"),
        ("12000E", "12"),
        ("-100000000E", "-100"),
        ("1000000000000000000000000", "1"),
        ("1e21", "1e21"),
        ("1500E", "1500E"),
    ];
    for (text, want) in cases {
        assert_eq!(
            Quantity::encoded(&Quantity::canonical(text).unwrap()),
            want,
            "{text}"
        );
    }
}

#[test]
fn texts_compare_by_every_digit() {
    let long = |sign: &str, end: &str| format!("{sign}1{}{end}", "0".repeat(39));
    let cases = [
        (long("", "1"), long("", "2"), Ordering::Less),
        (long("-", "1"), long("-", "2"), Ordering::Greater),
        (long("", "1"), long("", "1000m"), Ordering::Equal),
        ("9".repeat(40), "1e40".into(), Ordering::Less),
        (
            long("", "Ki"),
            "9223372036854775807".into(),
            Ordering::Equal,
        ),
        ("1Ki".into(), "1024".into(), Ordering::Equal),
    ];
    for (left, right, want) in cases {
        let [left, right] = [left, right].map(|text| text.parse::<BigQuantity>().unwrap());
        assert_eq!(left.cmp(&right), want, "{left} and {right}");
        assert_eq!(right.cmp(&left), want.reverse(), "{right} and {left}");
    }
}

#[test]
fn a_sum_of_too_many_digits_keeps_its_size() {
    let amount = |text: &str| text.parse::<Quantity>().unwrap();
    assert_eq!(amount("0") + amount("1e50"), amount("1e50"));
    assert!(amount("1") + amount("1e50") > amount("1e50"));
    assert!(amount("1") + amount("1e50") < amount("1001e47"));
    assert!((amount("1") + amount("1e2000000000")).to_string().len() < 60);
}

#[test]
fn printing_keeps_the_amount() {
    let mut random = fastrand::Rng::with_seed(7);
    let suffixes = [&DECIMAL[..], &BINARY[..], &["e5", "E-4", "e2000000000"]].concat();
    for _ in 0..5000 {
        let suffix = suffixes[random.usize(..suffixes.len())];
        let text = format!(
            "{}.{}{suffix}",
            random.i64(..) >> random.u32(..63),
            random.u32(..) >> random.u32(..32)
        );
        let amount: Quantity = text.parse().unwrap();
        assert_eq!(amount.to_string().parse(), Ok(amount), "{text}");
        assert_eq!((amount - amount).sign(), 0, "{text}");
    }
}

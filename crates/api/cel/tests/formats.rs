//! The formats of OpenAPI strings.

use skiff_cel::StringFormat;

#[test]
fn each_format_takes_one_text_and_refuses_a_near_miss() {
    let cases = [
        (
            "bsonobjectid",
            "507f1f77bcf86cd799439011",
            "507f1f77bcf86cd79943901g",
        ),
        ("byte", "YQ==", "YQ"),
        ("cidr", "010.0.0.0/8", "10.0.0.0/33"),
        ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("date", "2020-02-29", "2021-02-29"),
        (
            "datetime",
            "2020-01-02t03:04:05.6+01:00",
            "2020-01-02T24:00:00Z",
        ),
        ("duration", "3 days", "3"),
        ("email", "A B <a@b>", "a..b@c"),
        ("hexcolor", "#fff", "#ffff"),
        ("hostname", "ab-c.de", "ab-c"),
        ("ipv4", "01.2.3.4", "::1"),
        ("ipv6", "::1", "1.2.3.4"),
        ("isbn", "080442957X", "978-0321751042"),
        ("mac", "0102.0304.0506", "01:02:03:04:05"),
        ("rgbcolor", "rgb(1, 20,255)", "rgb(1,2,256)"),
        ("ssn", "123-45-6789", "123456789"),
        ("uri", "/a", "a"),
        (
            "uuid4",
            "123E4567e89b42d3a456426614174000",
            "123e4567-e89b-32d3-a456-426614174000",
        ),
    ];
    for (name, good, bad) in cases {
        assert_eq!(
            [good, bad].map(|text| StringFormat::named(name).unwrap().admits(text)),
            [true, false],
            "{name}"
        );
    }
}

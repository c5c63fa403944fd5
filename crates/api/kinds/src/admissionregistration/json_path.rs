//! Checks that text splits into the tokens of kubectl's JSONPath. What stands in brackets is not looked into.

use skiff_meta::names::Flaws;

pub(super) fn json_path(text: &str) -> Flaws {
    let mut rest = text;
    while !rest.is_empty() && !rest.starts_with('}') {
        match skip_token(rest) {
            Some(after) => rest = after,
            None => return vec![format!("invalid JSONPath: cannot read {rest:.20}").into()],
        }
    }
    Flaws::new()
}

fn skip_token(text: &str) -> Option<&str> {
    let mut chars = text.chars();
    let first = chars.next()?;
    let rest = chars.as_str();

    match first {
        ' ' | '@' | '$' => Some(rest),
        '[' => Some(
            rest.split_once(if rest.starts_with("?(") { ")]" } else { "]" })?
                .1,
        ),
        '.' if rest.starts_with('.') => rest.strip_prefix('.'),
        '"' | '\'' => Some(rest.split_once(first)?.1),
        '+' | '-' | '0'..='9' => {
            let after = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
            text.strip_suffix(after)?.parse::<f64>().ok().map(|_| after)
        }
        _ if matches!(first, '.' | '_') || first.is_alphanumeric() => {
            let mut is_escaped = false;
            Some(rest.trim_start_matches(|c| {
                let belongs = is_escaped || !" \t\r\n.,[]$@{}".contains(c);
                is_escaped = !is_escaped && c == '\\';
                belongs
            }))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stray_characters_and_open_brackets_are_flaws() {
        let good = [
            "spec.validations[0].expression",
            "$.a[?(@.b==1)]",
            r".a\,b",
            "80",
            "Mixed Case!",
        ];
        let bad = ["/abs", "../up", "*", "192.0.2.1", "a[0", "'a"];
        for (texts, is_valid) in [(&good[..], true), (&bad, false)] {
            texts
                .iter()
                .for_each(|text| assert_eq!(super::json_path(text).is_empty(), is_valid, "{text}"));
        }
    }
}

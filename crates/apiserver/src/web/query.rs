//! The query string, split once.

use std::borrow::Cow;

use skiff_meta::Status;

pub(crate) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let pairs = text.split('&').filter(|pair| is_well_formed(pair));
        Self(
            pairs
                .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()))
                .collect(),
        )
    }

    pub(crate) fn all<'q>(&'q self, name: &'q str) -> impl Iterator<Item = &'q str> {
        self.0
            .iter()
            .filter(move |pair| pair.0 == name)
            .map(|pair| &*pair.1)
    }

    /// The first value, or `""`.
    pub(crate) fn text<'q>(&'q self, name: &'q str) -> &'q str {
        self.all(name).next().unwrap_or_default()
    }

    /// As in Kubernetes, anything but `0` and `false` is true.
    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.all(name)
            .next()
            .map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn integer(&self, name: &'static str) -> Result<Option<i64>, Status> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Status::bad_request(format!("{name}: {text:?} is no integer")))
        };
        self.all(name).next().map(parse).transpose()
    }
}

/// Go drops a pair that has a `;` or a broken escape in it, and Kubernetes goes on without it.
fn is_well_formed(pair: &str) -> bool {
    let is_escape = |after: &str| {
        after
            .as_bytes()
            .get(..2)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    !pair.contains(';') && pair.split('%').skip(1).all(is_escape)
}

#[cfg(test)]
mod tests {
    #[test]
    fn malformed_pairs_are_dropped() {
        let query = super::Query::parse("a=1;b=2&a=%zz&a=3%&a=x%3By+z");
        assert_eq!(query.all("a").collect::<Vec<_>>(), ["x;y z"]);
        assert_eq!(query.all("b").count(), 0);
    }
}

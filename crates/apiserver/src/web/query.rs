//! The query string, split once.

use std::borrow::Cow;

use skiff_meta::Status;

pub(crate) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).collect())
    }

    pub(crate) fn all<'q>(&'q self, name: &'q str) -> impl Iterator<Item = &'q str> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| &*pair.1)
    }

    /// The first value, or `""`.
    pub(crate) fn text<'q>(&'q self, name: &'q str) -> &'q str {
        self.all(name).next().unwrap_or_default()
    }

    /// As in Kubernetes, anything but `0` and `false` is true.
    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn integer(&self, name: &'static str) -> Result<Option<i64>, Status> {
        let parse =
            |text: &str| text.parse().map_err(|_| Status::bad_request(format!("{name}: {text:?} is no integer")));
        self.all(name).next().map(parse).transpose()
    }
}

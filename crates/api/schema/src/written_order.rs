//! Puts findings in the order in which a JSON document has their fields, which is how Kubernetes reports them.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::Findings;
use crate::error::Finding;

impl Findings {
    /// `document` is the JSON in which they were found.
    pub fn sort_as_in(&mut self, document: &[u8]) {
        if self.found.len() < 2 {
            return;
        }

        let paths: Vec<_> = self
            .found
            .iter()
            .map(|it| format!(".{}", it.path))
            .collect();
        let mut sightings = Vec::new();
        let search = Search {
            rests: paths.iter().map(String::as_str).enumerate().collect(),
            sightings: &mut sightings,
        };
        // What is not UTF-8 ends the search, and the remaining findings come last.
        let _ = search.deserialize(&mut serde_json::Deserializer::from_slice(document));

        let place = |number: usize, finding: &Finding| {
            let mut own = (0..sightings.len()).filter(|at| sightings[*at] == number);
            own.nth(finding.is_duplicate.into()).unwrap_or(usize::MAX)
        };
        let mut numbered: Vec<_> = self.found.drain(..).enumerate().collect();
        numbered.sort_by_cached_key(|(number, finding)| place(*number, finding));
        self.found.extend(numbered.into_iter().map(|it| it.1));
    }
}

/// Enters only the values that some path leads into.
struct Search<'a> {
    /// The number of each finding at or below this value, and the rest of its path.
    rests: Vec<(usize, &'a str)>,
    /// A finding's number for each time that its field was met.
    sightings: &'a mut Vec<usize>,
}

impl Search<'_> {
    fn below(&mut self, step: &str) -> Search<'_> {
        let mut rests = Vec::new();
        for &(number, rest) in &self.rests {
            match rest.strip_prefix(step) {
                Some("") => self.sightings.push(number),
                Some(rest) => rests.push((number, rest)),
                None => {}
            }
        }

        Search {
            rests,
            sightings: self.sightings,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.rests.is_empty() {
            reader.deserialize_ignored_any(IgnoredAny).map(drop)
        } else {
            reader.deserialize_any(self)
        }
    }
}

/// A path can lead to a leaf where one key is the start of another.
macro_rules! pass_over {
    ($($visit:ident: $leaf:ty),*) => {
        $(fn $visit<E>(self, _: $leaf) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    pass_over!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(()) = items.next_element_seed(self.below(&format!("[{index}]")))? {
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            entries.next_value_seed(self.below(&format!(".{key}")))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Findings, builtin, conform, json};

    #[test]
    fn unknown_and_duplicate_fields_come_as_they_were_written() {
        let document =
            br#"{"z": 1, "spec": {"hostname": "a", "host": 1, "hostnames": 2, "hostname": "b",
            "containers": [{}, {"y": 1, "x": 1}]}, "a": 1}"#;
        let pod = builtin("core.v1.Pod").unwrap();

        let mut findings = Findings::default();
        let mut object = json::parse_as(document, pod, &mut findings).unwrap();
        conform(&mut object, pod, &mut findings).unwrap();
        findings.sort_as_in(document);

        let expected = [
            r#"unknown field "z""#,
            r#"unknown field "spec.host""#,
            r#"unknown field "spec.hostnames""#,
            r#"duplicate field "spec.hostname""#,
            r#"unknown field "spec.containers[1].y""#,
            r#"unknown field "spec.containers[1].x""#,
            r#"unknown field "a""#,
        ];
        assert_eq!(findings.into_messages(), expected);
    }
}

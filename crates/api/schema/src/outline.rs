//! Skims an encoded object for what a cache needs to know of it, at a fraction of the cost of parsing it.

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use skiff_value::{Map, Value};

use crate::json::{BEFORE_VERSION, VersionOffsets};

/// The object with null for each list, and its version offsets. `json` must come from [`write_unversioned`](crate::json::write_unversioned).
/// `None` if a key at the top has an escape in it.
pub fn outline(json: &[u8]) -> Option<(Value, VersionOffsets)> {
    let text = std::str::from_utf8(json).ok()?;
    let mut version_offsets = VersionOffsets::default();
    let skim = Skim {
        level: Level::Object,
        text,
        version_offsets: &mut version_offsets,
    };
    let object = skim
        .deserialize(&mut serde_json::Deserializer::from_str(text))
        .ok()?;

    if version_offsets.metadata_end == 0 {
        version_offsets.metadata_end = text.len() - 1;
    }
    if version_offsets.version == 0 {
        version_offsets.version = version_offsets.metadata_end.checked_sub(1)?;
    }
    (version_offsets.body > 0).then_some((object, version_offsets))
}

struct Skim<'a> {
    level: Level,
    text: &'a str,
    version_offsets: &'a mut VersionOffsets,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Object,
    Metadata,
    Other,
}

impl Skim<'_> {
    /// A seam is known when the key after it is met. `key` lies in the text, behind its quote and a comma or a brace.
    fn meet(&mut self, previous: &str, key: &str) -> Level {
        let comma = (key.as_ptr().addr() - self.text.as_ptr().addr()).saturating_sub(2);
        match self.level {
            Level::Object if key == "metadata" => {
                self.version_offsets.body = comma + 1;
                return Level::Metadata;
            }
            Level::Object if previous == "metadata" => self.version_offsets.metadata_end = comma,
            Level::Metadata if BEFORE_VERSION.contains(&key) => self.version_offsets.version = 0,
            Level::Metadata if BEFORE_VERSION.contains(&previous) => {
                self.version_offsets.version = comma
            }
            _ => {}
        }
        Level::Other
    }

    fn below(&mut self, level: Level) -> Skim<'_> {
        Skim {
            level,
            text: self.text,
            version_offsets: self.version_offsets,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Skim<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Skim<'_> {
    type Value = Value;

    skiff_value::visit_leaves!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        while source.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Map::with_capacity(8);
        if self.level == Level::Other {
            while let Some(key) = source.next_key()? {
                entries.insert(key, source.next_value_seed(self.below(Level::Other))?);
            }
            return Ok(entries.into());
        }

        let mut previous = "";
        while let Some(key) = source.next_key::<&str>()? {
            let level = self.meet(std::mem::replace(&mut previous, key), key);
            entries.insert(key.into(), source.next_value_seed(self.below(level))?);
        }
        Ok(entries.into())
    }
}

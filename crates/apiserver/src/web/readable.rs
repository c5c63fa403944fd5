//! Turns compact JSON into the forms that people read, piece by piece, so that a long list is never held whole.

use skiff_schema::yaml;
use skiff_value::{Value, json};

/// Indents compact JSON without parsing it, so that the order of fields stays.
#[derive(Default)]
pub(crate) struct Indenter {
    depth: usize,
    in_string: bool,
    escaped: bool,
    just_opened: bool,
}

impl Indenter {
    /// The text may be cut anywhere.
    pub(crate) fn indent(&mut self, compact: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(compact.len() * 2);
        let new_line = |out: &mut Vec<u8>, depth: usize| {
            out.extend(
                [b'\n']
                    .into_iter()
                    .chain(std::iter::repeat_n(b' ', depth * 2)),
            );
        };

        for &byte in compact {
            if self.in_string {
                (self.in_string, self.escaped) =
                    (self.escaped || byte != b'"', !self.escaped && byte == b'\\');
                out.push(byte);
                continue;
            }

            let closes = matches!(byte, b'}' | b']');
            self.depth = self.depth.saturating_sub(closes.into());
            if closes != self.just_opened {
                new_line(&mut out, self.depth);
            }

            out.push(byte);
            self.just_opened = matches!(byte, b'{' | b'[');
            self.depth += usize::from(self.just_opened);
            match byte {
                b',' => new_line(&mut out, self.depth),
                b':' => out.push(b' '),
                _ => self.in_string = byte == b'"',
            }
        }
        out
    }
}

pub(crate) fn to_yaml(compact: &[u8]) -> Option<String> {
    yaml::to_string(&serde_json::from_slice(compact).ok()?).ok()
}

/// What stands before and after the items of `list`, which it has none of yet, under the key `field`.
pub(crate) fn yaml_around(list: &[u8], field: &str) -> Option<[String; 2]> {
    let text = to_yaml(list)?;
    let empty = format!("\n{field}: []\n");
    let (before, after) = text.split_once(&empty)?;
    Some([format!("{before}\n{field}:\n"), after.into()])
}

pub(crate) fn yaml_item(compact: &[u8]) -> Option<String> {
    let text = yaml::to_string(&json!({"items": [serde_json::from_slice::<Value>(compact).ok()?]}))
        .ok()?;
    Some(text.split_once('\n')?.1.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indentation_matches_a_json_printer_wherever_the_text_is_cut() {
        let value = json!({"a": [1, {}, [], {"b": "x\\\",{:"}], "c": null});
        for size in [1, 3, 1000] {
            let mut indenter = Indenter::default();
            let compact = value.to_string();
            let indented: Vec<_> = compact
                .as_bytes()
                .chunks(size)
                .flat_map(|piece| indenter.indent(piece))
                .collect();
            assert_eq!(indented, serde_json::to_vec_pretty(&value).unwrap());
        }
    }

    #[test]
    fn a_yaml_list_in_pieces_is_the_whole() {
        let items = [
            json!({"a": "x\nitems: []\n\n", "b": [{"c": "on"}]}),
            json!({"a": {}}),
        ];
        let list = |items: &[Value]| {
            json!({"apiVersion": "v1", "items": items.to_vec(), "kind": "List"}).to_string()
        };
        let [before, after] = yaml_around(list(&items[..0]).as_bytes(), "items").unwrap();
        let pieces = items
            .iter()
            .map(|item| yaml_item(item.to_string().as_bytes()).unwrap());

        assert_eq!(
            before + &pieces.collect::<String>() + &after,
            to_yaml(list(&items).as_bytes()).unwrap()
        );
    }
}

//! YAML in and out, with the YAML 1.1 booleans, octals and merge keys that Kubernetes reads.

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_saphyr::DuplicateKeyPolicy;
use skiff_value::Value;

use crate::json::{self, Builder, Repeats};
use crate::trail::Trail;
use crate::{DecodeError, Findings};

/// Parses the first document of a request body. Aliases may add at most 100,000 nodes and 8 MiB of text.
pub fn parse(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    let mut value = match bytes.trim_ascii_start().first() {
        Some(b'{') => json::parse(bytes, findings).or_else(|_| parse_on_a_deep_stack(bytes, findings)),
        _ => parse_on_a_deep_stack(bytes, findings),
    }?;
    json::make_floats_whole(&mut value);
    Ok(value)
}

/// The YAML parser's frames are so large that the deepest allowed document overflows an ordinary thread's stack.
fn parse_on_a_deep_stack(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    std::thread::scope(|scope| {
        let parser =
            std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, || parse_yaml(bytes, findings));
        let parser = parser.map_err(|error| DecodeError::Yaml(error.to_string()))?;
        parser.join().unwrap_or_else(|_| Err(DecodeError::Yaml("the parser gave up".into())))
    })
}

fn parse_yaml(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    let text = std::str::from_utf8(bytes).map_err(|error| DecodeError::Yaml(error.to_string()))?;
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    // A snippet would quote the body, which may be a Secret.
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = 100_000;
    if let Some(budget) = &mut options.budget {
        (budget.max_depth, budget.max_total_scalar_bytes) = (120, 8 << 20);
        (budget.max_nodes, budget.max_events, budget.enforce_alias_anchor_ratio) = (2_000_000, 4_000_000, false);
    }
    let builder = Builder { findings, trail: &Trail::Root, repeats: Repeats::Replace };
    serde_saphyr::with_deserializer_from_str_with_options(first_document(text), options, |reader| {
        builder.deserialize(reader)
    })
    .map_err(|error| DecodeError::Yaml(error.to_string()))
}

fn first_document(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}');
    let (mut end, mut started) = (0, false);
    for line in text.split_inclusive('\n') {
        let is_marker =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if is_marker && started {
            break;
        }
        started |= !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']);
        end += line.len();
    }
    &text[..end]
}

/// Reads a file of settings: one document, among any empty ones. An error names the line and quotes no text around it.
pub fn parse_settings<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = std::str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
    let documents = serde_saphyr::from_multiple(text)
        .map_err(|error| error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    <[T; 1]>::try_from(documents)
        .map(|[only]| only)
        .map_err(|all| format!("it has {} YAML documents, not one", all.len()))
}

/// The value as one YAML document, with keys in alphabetical order.
pub fn to_string(value: &Value) -> Result<String, DecodeError> {
    serde_saphyr::to_string(value).map_err(|error| DecodeError::Yaml(error.to_string()))
}

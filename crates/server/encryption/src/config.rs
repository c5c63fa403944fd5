//! Reads and checks an EncryptionConfiguration. Messages name places, and quote nothing that could be a secret.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use skiff_schema::{Findings, yaml};
use skiff_value::Value;

use crate::cipher::Cipher;
use crate::rule::{Provider, Rule};

/// As lenient as Go's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

const NOT_SERVED: [&str; 3] = [
    "apiserveripinfo",
    "serviceipallocations",
    "servicenodeportallocations",
];

pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Rule>, String> {
    let mut findings = Findings::default();
    let document = yaml::parse(bytes, &mut findings).map_err(|why| not_yaml(&why.to_string()))?;
    if document["apiVersion"] != "apiserver.config.k8s.io/v1"
        || document["kind"] != "EncryptionConfiguration"
    {
        return Err("it must be an apiserver.config.k8s.io/v1 EncryptionConfiguration".into());
    }
    check_fields(&document, "the file", &["apiVersion", "kind", "resources"])?;

    let mut rules: Vec<Rule> = Vec::new();
    for (place, entry) in items(&document["resources"], "resources")? {
        for rule in read_entry(entry, &place, &rules)? {
            // A resource that is named again gains providers to read with.
            match rules
                .iter_mut()
                .find(|earlier| earlier.covers(&rule.group, &rule.resource))
            {
                Some(earlier) => earlier.providers.extend(rule.providers),
                None => rules.push(rule),
            }
        }
    }

    // Last, when every field's name is known to be no secret.
    findings
        .into_messages()
        .into_iter()
        .next()
        .map_or(Ok(rules), Err)
}

/// One item of `resources`: a rule for each resource that it names.
fn read_entry(entry: &Value, place: &str, earlier_rules: &[Rule]) -> Result<Vec<Rule>, String> {
    check_fields(entry, place, &["resources", "providers"])?;

    let mut providers = Vec::new();
    for (place, provider) in items(&entry["providers"], &format!("{place}.providers"))? {
        providers.extend(read_provider(provider, &place)?);
    }

    let covers = |wide: &Rule, narrow: &Rule| wide.covers(&narrow.group, &narrow.resource);
    let mut rules = Vec::new();
    for (place, name) in items(&entry["resources"], &format!("{place}.resources"))? {
        let rule = read_rule(name, providers.clone()).map_err(|why| format!("{place} {why}"))?;
        if rules
            .iter()
            .any(|other| covers(other, &rule) || covers(&rule, other))
        {
            return Err(format!("{place} overlaps another name in the same list"));
        }

        if earlier_rules
            .iter()
            .any(|earlier| earlier.resource == "*" && covers(earlier, &rule))
        {
            return Err(format!(
                "{place} is masked by an earlier wildcard: move it before that"
            ));
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// Keeps only the line of the parser's message, which may quote the text.
fn not_yaml(message: &str) -> String {
    let after = message.rsplit_once("line ").map_or("", |(_, after)| after);
    match after
        .split(|it: char| !it.is_ascii_digit())
        .next()
        .filter(|line| !line.is_empty())
    {
        Some(line) => format!("line {line} is not valid YAML"),
        None => "it is not valid YAML in UTF-8".into(),
    }
}

fn read_rule(name: &Value, providers: Vec<Provider>) -> Result<Rule, &'static str> {
    let name = name
        .as_str()
        .filter(|name| !name.is_empty())
        .ok_or("must be a name, such as secrets")?;
    let (resource, group) = name.split_once('.').unwrap_or((name, ""));

    match (resource, group) {
        _ if name == "*" => Err("must be '*.' for the core group, or '*.*' for all groups"),
        _ if name.contains(char::is_uppercase) => Err("must be in lower case"),
        _ if NOT_SERVED.contains(&name) => Err("has no API, and cannot be named"),
        (_, "events.k8s.io") => Err("is stored in the core group: write events"),
        (_, "extensions") => Err("is in a group that no longer exists"),
        (_, "*") if resource != "*" => Err("cannot name one resource in all groups"),
        _ => Ok(Rule {
            group: group.into(),
            resource: resource.into(),
            providers,
        }),
    }
}

fn read_provider(provider: &Value, place: &str) -> Result<Vec<Provider>, String> {
    check_fields(
        provider,
        place,
        &["aesgcm", "aescbc", "identity", "secretbox", "kms"],
    )?;
    let mut given = provider
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, settings)| !settings.is_null());

    let (Some((kind, settings)), None) = (given.next(), given.next()) else {
        return Err(format!(
            "{place} must hold exactly one provider, such as identity: {{}}"
        ));
    };

    let place = format!("{place}.{kind}");
    let new_cipher = match kind.as_str() {
        "aesgcm" => Cipher::gcm,
        "aescbc" => Cipher::cbc,
        "identity" if settings.as_object().is_some_and(|fields| fields.is_empty()) => {
            return Ok(vec![Provider::Identity]);
        }
        "identity" => return Err(format!("{place} must be {{}}")),
        _ => {
            return Err(format!(
                "{place} is not supported: skiff has aesgcm, aescbc and identity"
            ));
        }
    };

    check_fields(settings, &place, &["keys"])?;
    let read_key = |(place, key): (String, &Value)| {
        check_fields(key, &place, &["name", "secret"])?;
        let text = |field: &str| {
            key[field]
                .as_str()
                .filter(|text| !text.is_empty())
                .ok_or(format!("{place}.{field} must be given, as text"))
        };
        let prefix = format!("k8s:enc:{kind}:v1:{}:", text("name")?);
        let secret = BASE64.decode(text("secret")?.replace(['\r', '\n'], ""));
        let secret = secret.map_err(|_| format!("{place}.secret is not base64"))?;
        let cipher = new_cipher(&secret).map_err(|lengths| {
            format!(
                "{place}.secret has {} bytes, and must have {lengths}",
                secret.len()
            )
        })?;
        Ok(Provider::Key { prefix, cipher })
    };

    items(&settings["keys"], &format!("{place}.keys"))?
        .into_iter()
        .map(read_key)
        .collect()
}

/// The items of a list that must not be empty, each with its place.
fn items<'v>(list: &'v Value, place: &str) -> Result<Vec<(String, &'v Value)>, String> {
    let list = list.as_array().filter(|list| !list.is_empty());
    let list = list.ok_or_else(|| format!("{place} must be a list of at least one item"))?;
    Ok(list
        .iter()
        .enumerate()
        .map(|(index, item)| (format!("{place}[{index}]"), item))
        .collect())
}

fn check_fields(value: &Value, place: &str, known: &[&str]) -> Result<(), String> {
    if value
        .as_object()
        .is_some_and(|fields| fields.keys().all(|name| known.contains(&name.as_str())))
    {
        return Ok(());
    }
    Err(format!(
        "{place} must be a map with no fields but {}",
        known.join(", ")
    ))
}

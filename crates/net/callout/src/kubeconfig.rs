//! Reads the kubeconfig file that names an authentication or authorization webhook.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_schema::yaml;
use skiff_value::Value;

use crate::{Credentials, Endpoint, Error};

/// Ignoring one of these would call the webhook in another way than the file says.
const UNSUPPORTED: [&str; 6] = [
    "insecure-skip-tls-verify",
    "proxy-url",
    "tls-server-name",
    "exec",
    "auth-provider",
    "password",
];

impl Endpoint {
    /// The server of the file's current context, with that context's credentials.
    pub fn from_kubeconfig(path: &Path) -> Result<Self, Error> {
        let blame = |why: &dyn std::fmt::Display| {
            Error::Configuration(format!("{}: {why}", path.display()))
        };
        let (url, credentials) = read(path).map_err(|why| blame(&why))?;
        Endpoint::new(&url, &credentials).map_err(|why| blame(&why))
    }
}

fn read(path: &Path) -> Result<(String, Credentials), String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let config: Value = yaml::parse_settings(&bytes)?;

    // A file with one entry of a kind needs no name for it.
    let entry = |list: &str, name: &Value, body: &str| match config[list]
        .as_array()
        .map_or(&[][..], Vec::as_slice)
    {
        [only] if name.as_str().is_none_or(str::is_empty) => only[body].clone(),
        entries => entries
            .iter()
            .find(|entry| entry["name"] == *name)
            .map_or(Value::Null, |entry| entry[body].clone()),
    };
    let context = entry("contexts", &config["current-context"], "context");
    let cluster = entry("clusters", &context["cluster"], "cluster");
    let user = entry("users", &context["user"], "user");

    let is_set = |value: &Value| !value.is_null() && *value != false;
    if let Some(key) = UNSUPPORTED
        .into_iter()
        .find(|key| is_set(&cluster[key]) || is_set(&user[key]))
    {
        return Err(format!(
            "{key} is not supported; use a certificate authority, and a client certificate or a token"
        ));
    }

    let file = |name: &str| {
        std::fs::read(path.with_file_name(name))
            .map_err(|error| format!("cannot read {name}: {error}"))
    };
    let pem = |section: &Value, key: &str| match (
        section[format!("{key}-data")].as_str(),
        section[key].as_str(),
    ) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.trim())
            .map(Some)
            .map_err(|_| format!("{key}-data is not base64")),
        (None, name) => name.map(file).transpose(),
    };

    let token_file = user["tokenFile"].as_str().map(file).transpose()?;
    let credentials = Credentials {
        trusts_anyone: false,
        ca_pem: pem(&cluster, "certificate-authority")?.unwrap_or_default(),
        identity: pem(&user, "client-certificate")?.zip(pem(&user, "client-key")?),
        token: token_file
            .map(|token| String::from_utf8_lossy(&token).trim().into())
            .or(user["token"].as_str().map(String::from)),
    };

    Ok((
        cluster["server"]
            .as_str()
            .ok_or("its current context names no cluster with a server")?
            .into(),
        credentials,
    ))
}

//! Runs a kubeconfig's credential plugin.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio::time::Instant;

use crate::ConnectError;
use crate::connection::credential::{Certificate, Credential, bearer};

pub(crate) struct Plugin {
    program: String,
    exec: ExecConfig,
    is_interactive: bool,
    /// The `ExecCredential` that asks the plugin.
    request: String,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub(crate) fn new(exec: &ExecConfig, cluster: &Cluster) -> Result<Self, ConnectError> {
        let program = exec
            .command
            .clone()
            .ok_or_else(|| ConnectError::kubeconfig("its exec has no command"))?;

        let has_terminal = std::io::stdin().is_terminal();
        let is_interactive = match exec.interactive_mode {
            Some(ExecInteractiveMode::Never) => false,
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                return Err(ConnectError::Credentials(format!(
                    "the plugin {program} needs a terminal"
                )));
            }
            _ => has_terminal,
        };

        let mut spec = json!({"interactive": is_interactive});
        if exec.provide_cluster_info {
            spec["cluster"] =
                json!(ExecAuthCluster::try_from(cluster).map_err(ConnectError::kubeconfig)?);
        }
        let request =
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec})
                .to_string();
        Ok(Self {
            program,
            exec: exec.clone(),
            is_interactive,
            request,
        })
    }

    /// An error never quotes what the plugin printed on its standard output, which may be a credential.
    pub(crate) async fn run(&self) -> Result<Credential, String> {
        let program = &self.program;
        let printed = self.output().await?;
        let answer = skiff_schema::yaml::parse(&printed, &mut Default::default()).ok();
        let status = answer
            .and_then(|answer| answer.parse_as::<ExecCredential>().ok())
            .ok_or_else(|| format!("the plugin {program} printed no ExecCredential with a status"))?
            .status;

        let authorization = bearer(&status.token.unwrap_or_default())?;
        let pair = status
            .client_certificate_data
            .zip(status.client_key_data)
            .filter(|(chain, _)| !chain.is_empty());
        let certificate = pair.map(|(chain, key)| {
            Arc::new(Certificate {
                chain_pem: chain.into(),
                key_pem: key.into(),
            })
        });
        if authorization.is_none() && certificate.is_none() {
            return Err(format!(
                "the plugin {program} gave neither a token nor a certificate and its key"
            ));
        }

        let expiry = status
            .expiration_timestamp
            .map(|text| text.parse::<Timestamp>())
            .transpose();
        let expiry = expiry
            .map_err(|_| format!("the plugin {program} gave a malformed expirationTimestamp"))?;
        let life = expiry.map(|expiry| {
            Timestamp::now()
                .duration_until(expiry)
                .try_into()
                .unwrap_or_default()
        });
        Ok(Credential {
            authorization,
            certificate,
            expiry: life.and_then(|life| Instant::now().checked_add(life)),
        })
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let Self { program, exec, .. } = self;
        let variables = exec
            .env
            .iter()
            .flatten()
            .filter_map(|pair| pair.get("name").zip(pair.get("value")));

        let mut command = Command::new(program);
        command
            .args(exec.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", &self.request);
        command.stdin(if self.is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        });

        // Its standard error stays the user's: that is where it says how to log in.
        let child = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|why| {
                let hint = exec
                    .install_hint
                    .as_ref()
                    .filter(|_| why.kind() == ErrorKind::NotFound);
                let hint = hint.map(|hint| {
                    format!(
                        "; {}",
                        hint.split_whitespace().collect::<Vec<_>>().join(" ")
                    )
                });

                format!(
                    "cannot run the plugin {program}: {why}{}",
                    hint.unwrap_or_default()
                )
            })?;

        let output = child
            .wait_with_output()
            .await
            .map_err(|why| format!("lost the plugin {program}: {why}"))?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(format!(
                "the plugin {program} failed with {}",
                output.status
            ))
        }
    }
}

//! Installs the Website definition in the cluster of `KUBECONFIG`, and runs the operator there.

#![allow(clippy::print_stdout)]

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = kube::Client::try_default().await?;
    website_operator::install(client.clone()).await?;
    println!("watching Websites");
    website_operator::run(client).await;
    Ok(())
}

//! `skiff fault`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Method, Request};
use serde_json::Value;
use skiff_cluster::{Effect, Fault};
use skiff_runtime::{ClientConfig, ClientOptions, Connection};

use crate::flags::duration;
use crate::terminal::{Output, print};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: Cluster,
}

/// Shared with `clock`.
#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// The file that names the cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context instead of the current one.
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Cluster {
    pub(crate) async fn connect(self) -> Result<Connection> {
        let config = ClientConfig::like_kubectl(self.kubeconfig.as_deref(), self.context)?;
        let options = ClientOptions {
            component: "skiff",
            qps: None,
            burst: None,
        };
        Ok(Connection::from_config(config, options).await?)
    }
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a rule after the others. What it leaves open matches any request.
    #[command(after_help = "Examples:
  skiff fault add --conflict --verb update,patch --resource deployments.apps --times 3
  skiff fault add --fail 503 --user my-operator --rate 0.1 --seed 7
  skiff fault add --expire-watch --resource pods --times 1")]
    Add(Box<Rule>),
    /// Show the rules, and how often each has fired.
    #[command(after_help = "Example:\n  skiff fault list -o json")]
    List {
        /// The form of the output.
        #[arg(short, long, default_value = "text", value_name = "FORMAT")]
        output: Output,
    },
    /// Remove every rule, and let delayed requests go on.
    #[command(after_help = "Example:\n  skiff fault clear")]
    Clear,
}

#[derive(clap::Args)]
struct Rule {
    #[command(flatten, next_help_heading = "What happens (choose one)")]
    effect: Choice,
    /// The user's name, after impersonation.
    #[arg(long, help_heading = "To which requests", value_name = "NAME")]
    user: Option<String>,
    /// Verbs as in RBAC.
    #[arg(
        long,
        help_heading = "To which requests",
        value_delimiter = ',',
        value_name = "VERBS"
    )]
    verb: Vec<String>,
    /// Such as pods, or deployments.apps/status. A subresource matches only if it is named.
    #[arg(
        long,
        help_heading = "To which requests",
        value_name = "PLURAL[.GROUP][/SUBRESOURCE]"
    )]
    resource: Option<String>,
    /// The namespace in the request's URL.
    #[arg(short, long, help_heading = "To which requests", value_name = "NAME")]
    namespace: Option<String>,
    /// The object's name.
    #[arg(long, help_heading = "To which requests")]
    name: Option<String>,
    /// Only this often [default: until it is cleared]
    #[arg(long, help_heading = "How often", value_name = "N")]
    times: Option<u64>,
    /// Only on this share of the requests, such as 0.1.
    #[arg(long, help_heading = "How often", value_name = "SHARE")]
    rate: Option<f64>,
    /// The same seed picks the same requests of the same sequence.
    #[arg(
        long,
        help_heading = "How often",
        default_value_t = 0,
        requires = "rate",
        value_name = "N"
    )]
    seed: u64,
}

#[derive(clap::Args)]
#[group(id = "effect", required = true, multiple = false)]
struct Choice {
    /// Refuse the request with this code, from 400 to 599.
    #[arg(long, value_name = "CODE")]
    fail: Option<u16>,
    /// Refuse a write as if the object had changed meanwhile.
    #[arg(long)]
    conflict: bool,
    /// Hold the request back, and then serve it.
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    delay: Option<Duration>,
    /// Serve a write, and hang up in place of the reply.
    #[arg(long)]
    lose_reply: bool,
    /// End a watch, open or new, so that its client resumes it.
    #[arg(long)]
    drop_watch: bool,
    /// End it with 410, so that its client lists again.
    #[arg(long)]
    expire_watch: bool,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let connection = flags.cluster.connect().await?;

    let (method, body, output) = match flags.command {
        Command::Add(rule) => (Method::POST, serde_json::to_vec(&rule.into_fault()?)?, None),
        Command::List { output } => (Method::GET, Vec::new(), Some(output)),
        Command::Clear => (Method::DELETE, Vec::new(), None),
    };

    let mut answer = call(&connection, method, body).await?;
    match output {
        Some(Output::Json) => print(&format!("{answer:#}\n"))?,
        Some(Output::Text) => print(&table(&serde_json::from_value::<Vec<Fault>>(
            answer["items"].take(),
        )?))?,
        None => {}
    }
    Ok(())
}

async fn call(connection: &Connection, method: Method, body: Vec<u8>) -> Result<Value> {
    let request = Request::builder()
        .method(method)
        .uri(Fault::PATH)
        .body(body.into())?;
    match connection.fetch(request, PATIENCE).await {
        Ok(response) => {
            serde_json::from_slice(response.body()).context("the answer is no list of faults")
        }
        Err(error) if matches!(error.code(), Some(404 | 405)) => {
            bail!("this cluster takes no faults; start skiff with --enable-faults")
        }
        Err(error) => Err(error.into()),
    }
}

impl Rule {
    fn into_fault(self) -> Result<Fault> {
        let Choice {
            fail,
            conflict,
            delay,
            lose_reply,
            drop_watch,
            expire_watch,
        } = self.effect;
        let effects = [
            fail.map(Effect::Fail),
            delay.map(Effect::Delay),
            conflict.then_some(Effect::Conflict),
            lose_reply.then_some(Effect::LoseReply),
            drop_watch.then_some(Effect::DropWatch),
            expire_watch.then_some(Effect::ExpireWatch),
        ];

        let effect = effects.into_iter().flatten().next();
        let mut fault = Fault::new(effect.context("choose an effect")?);
        fault.user = self.user;
        fault.verbs = self.verb;
        fault.resource = self.resource;
        fault.namespace = self.namespace;
        fault.name = self.name;
        fault.times = self.times;
        fault.rate = self.rate;
        fault.seed = self.seed;
        Ok(fault)
    }
}

fn table(faults: &[Fault]) -> String {
    let rows: String = faults.iter().map(row).collect();
    format!("FIRED  RULE\n{rows}")
}

/// A rule as the flags that would add it.
fn row(fault: &Fault) -> String {
    let effect = match fault.effect {
        Effect::Fail(code) => format!("--fail {code}"),
        Effect::Conflict => "--conflict".into(),
        Effect::Delay(time) => format!("--delay {time:?}"),
        Effect::LoseReply => "--lose-reply".into(),
        Effect::DropWatch => "--drop-watch".into(),
        Effect::ExpireWatch => "--expire-watch".into(),
        other => format!("{other:?}"),
    };

    let flags = [
        ("user", fault.user.clone()),
        (
            "verb",
            Some(fault.verbs.join(",")).filter(|verbs| !verbs.is_empty()),
        ),
        ("resource", fault.resource.clone()),
        ("namespace", fault.namespace.clone()),
        ("name", fault.name.clone()),
        ("times", fault.times.map(|times| times.to_string())),
        (
            "rate",
            fault
                .rate
                .map(|rate| format!("{rate} --seed {}", fault.seed)),
        ),
    ];
    let flags = flags.map(|(flag, value)| {
        value
            .map(|value| format!(" --{flag} {}", value.escape_debug()))
            .unwrap_or_default()
    });

    format!("{:>5}  {effect}{}\n", fault.fired, flags.concat())
}

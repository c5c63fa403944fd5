//! The differential test: the same requests to skiff and to Kubernetes, and a report of where the answers differ.

#![allow(clippy::print_stdout)]

mod compare;
pub(crate) mod server;
mod surface;
mod variants;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use skiff_kinds::{Handler, Resource};
use skiff_release::{Gate, Release, Settings, Span, Version};
use skiff_schema::{Findings, yaml};
use skiff_value::{Value, json};

use self::server::{Purpose, Server};

/// The kinds whose status kube-apiserver itself writes, soon after a create.
const CONTROLLED: [&str; 3] = ["APIService", "CustomResourceDefinition", "FlowSchema"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary. etcd and kube-apiserver are taken from PATH.
    #[arg(long, default_value = "target/debug/skiff")]
    skiff: PathBuf,
    /// The release on both sides, which must be that of the kube-apiserver on PATH.
    #[arg(long, default_value_t = Version::NEWEST)]
    kubernetes_version: Version,
    /// For both sides, such as AllBeta=true.
    #[arg(long, default_value = "")]
    feature_gates: String,
    /// For both sides, such as api/all=true.
    #[arg(long, default_value = "")]
    runtime_config: String,
    /// A folder of YAML files with valid objects.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/parity"))]
    objects: PathBuf,
    /// How many variants of each object go to each endpoint.
    #[arg(long, default_value_t = 50)]
    cases: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only these kinds.
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<String>,
    /// The share of cases, in percent, that must agree.
    #[arg(long, default_value_t = 99.0)]
    at_least: f64,
}

impl Options {
    fn release(&self) -> Result<Release> {
        let items = |list: &str| {
            let items = list.split(',').filter_map(|item| item.split_once('='));
            items
                .map(|(name, value)| (name.into(), value == "true"))
                .collect()
        };
        let settings = Settings {
            version: Some(self.kubernetes_version),
            feature_gates: items(&self.feature_gates),
            runtime_config: items(&self.runtime_config),
        };
        Ok(settings.resolve(None)?)
    }

    fn server_flags(&self) -> Vec<String> {
        vec![
            format!("--emulated-version={}", self.kubernetes_version),
            format!("--feature-gates={}", self.feature_gates),
            format!("--runtime-config={}", self.runtime_config),
        ]
    }
}

struct Sample<'a> {
    resource: &'a Resource,
    object: Value,
    /// Its own, so that one sample's quota or limits do not touch another.
    namespace: String,
}

struct Run<'a> {
    options: &'a Options,
    servers: [Server; 2],
    total: usize,
    /// By kind and endpoint.
    differences: BTreeMap<String, Vec<String>>,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let resources = skiff_kinds::resources(options.release()?);
    let mut samples = load(&options.objects, &resources, options.release()?)?;
    samples.retain(|sample| {
        options.kinds.is_empty()
            || options
                .kinds
                .iter()
                .any(|kind| kind.eq_ignore_ascii_case(&sample.resource.kind.name))
    });
    ensure!(
        !samples.is_empty(),
        "there are no such objects in {}",
        options.objects.display()
    );

    let flags = options.server_flags();
    let (real, ours) = tokio::try_join!(
        Server::kubernetes(Purpose::Parity(&flags)),
        Server::skiff(&options.skiff, Purpose::Parity(&flags))
    )?;
    let mut run = Run {
        options,
        servers: [real, ours],
        total: 0,
        differences: BTreeMap::new(),
    };

    let mut published = Vec::new();
    if options.kinds.is_empty() {
        let documents;
        (documents, published) = surface::compare(&run.servers).await?;
        published.iter().for_each(|line| println!("{line}"));
        println!(
            "{documents} published documents: {} differences",
            published.len()
        );
    }

    // All creates come first, so that no stored sample changes what admission does to them.
    for sample in &samples {
        run.both(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": sample.namespace}}),
        )
        .await?;
        run.vary(
            sample,
            "POST",
            &sample.collection(),
            [&sample.object; 2],
            None,
        )
        .await?;
    }

    for sample in &samples {
        run.updates(sample).await?;
    }

    let failed: usize = run.differences.values().map(Vec::len).sum();
    for (place, lines) in &run.differences {
        println!("{place}: {}", lines.len());
        lines
            .iter()
            .take(50)
            .for_each(|line| println!("    {line}"));
    }

    println!("parity: {} passed, {failed} failed", run.total - failed);
    ensure!(
        (run.total - failed) as f64 * 100.0 >= options.at_least * run.total as f64,
        "fewer than {}% agree",
        options.at_least
    );
    ensure!(published.is_empty(), "the published documents differ");
    Ok(())
}

impl Run<'_> {
    async fn updates(&mut self, sample: &Sample<'_>) -> Result<()> {
        let url = format!(
            "{}/{}",
            sample.collection(),
            sample.object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
        );

        let created = self
            .both("POST", &sample.collection(), &sample.object)
            .await?;
        ensure!(
            created[0].0 == 201,
            "Kubernetes refuses the sample {url}: {}",
            created[0].1["message"]
        );
        self.note(sample, "POST", "as it is".into(), &created);
        if created[1].0 != 201 {
            return Ok(());
        }

        if CONTROLLED.contains(&&*sample.resource.kind.name)
            && created[0].1["status"]["conditions"].is_null()
        {
            self.level_status(sample, &url).await?;
        }

        let updatable = sample
            .resource
            .subresources
            .iter()
            .filter(|it| matches!(it.handler, Handler::Update(_)));
        for subresource in [None].into_iter().chain(updatable.map(|it| Some(it.name))) {
            let [(_, real), (_, ours)] = self.both("GET", &url, &Value::Null).await?;
            let target =
                subresource.map_or(url.clone(), |subresource| format!("{url}/{subresource}"));
            self.vary(sample, "PUT", &target, [&real, &ours], subresource)
                .await?;

            // A create drops the sample's status, and random edits seldom build a valid one.
            let status = &sample.object["status"];
            if subresource == Some("status") && !status.is_null() {
                let [real, ours] = [real, ours].map(|mut object| {
                    object["status"] = status.clone();
                    object
                });
                self.vary(sample, "PUT", &target, [&real, &ours], subresource)
                    .await?;
            }
        }

        self.both("DELETE", &url, &json!({})).await.map(drop)
    }

    /// Waits for Kubernetes to write the status, and gives skiff the same, so that later cases start alike.
    async fn level_status(&mut self, sample: &Sample<'_>, url: &str) -> Result<()> {
        let mut previous = Value::Null;
        for _ in 0..100 {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let answers = self.both("GET", url, &Value::Null).await?;
            let [(_, real), (_, ours)] = &answers;

            let mut managers = real["metadata"]["managedFields"]
                .as_array()
                .into_iter()
                .flatten();
            let writer = managers
                .find(|entry| entry["subresource"] == "status")
                .and_then(|entry| entry["manager"].as_str());
            let Some(writer) = writer.filter(|_| *real == previous) else {
                previous = real.clone();
                continue;
            };

            // skiff is documented not to write a definition's status. For the others, the lack is a difference.
            if sample.resource.kind.name != "CustomResourceDefinition" {
                self.note(sample, "GET", "as it is".into(), &answers);
            }

            // skiff would put back its own wording, and so outdate the copy that the cases are made from.
            if sample.resource.kind.name == "APIService" {
                return Ok(());
            }

            let mut levelled = ours.clone();
            levelled["status"] = real["status"].clone();
            let (code, body) = self.servers[1]
                .call(
                    "PUT",
                    &format!("{url}/status?fieldManager={writer}"),
                    &levelled,
                )
                .await?;
            ensure!(
                code == 200,
                "skiff refuses the status of {url}: {}",
                body["message"]
            );
            return Ok(());
        }
        bail!("Kubernetes did not settle the status of {url}")
    }

    /// Sends variants of each server's own copy as dry runs.
    async fn vary(
        &mut self,
        sample: &Sample<'_>,
        method: &str,
        url: &str,
        bases: [&Value; 2],
        subresource: Option<&str>,
    ) -> Result<()> {
        let endpoint = format!(
            "{method}{}",
            subresource
                .map(|name| format!(" {name}"))
                .unwrap_or_default()
        );
        let focus = subresource.map(|name| {
            if matches!(name, "status" | "approval") {
                "status"
            } else {
                "spec"
            }
        });

        // Seeded by name, so that a sample's cases do not depend on the others.
        let seed = format!("{}{endpoint}", sample.namespace)
            .bytes()
            .fold(self.options.seed, |seed, byte| {
                seed.wrapping_mul(31).wrapping_add(byte.into())
            });
        let mut random = fastrand::Rng::with_seed(seed);

        let url = format!("{url}?dryRun=All");
        let chosen = (0..self.options.cases)
            .map(|_| variants::choose(bases[0], &sample.resource.kind.ty, focus, &mut random));
        for edit in variants::standing().chain(chosen) {
            let [real, ours] = bases.map(|base| edit.applied_to(base));
            let (real, ours) = tokio::join!(
                self.servers[0].call(method, &url, &real),
                self.servers[1].call(method, &url, &ours)
            );
            let ours =
                ours.with_context(|| format!("skiff did not answer {method} {url} with {edit}"))?;

            // Kubernetes hangs up on the few objects that make it panic; it must still be there afterwards.
            let real = match real {
                Ok(answer) => answer,
                Err(_) => self.servers[0]
                    .call("GET", "/livez", &Value::Null)
                    .await
                    .map(|_| (500, Value::Null))?,
            };
            self.note(sample, &endpoint, edit.to_string(), &[real, ours]);
        }
        Ok(())
    }

    fn note(&mut self, sample: &Sample, endpoint: &str, case: String, answers: &[(u16, Value); 2]) {
        self.total += 1;
        if let Some(difference) = compare::difference(&answers[0], &answers[1]) {
            let line = format!(
                "{} {case}\n        {difference}",
                sample.object["metadata"]["name"]
            );
            self.differences
                .entry(format!("{} {endpoint}", sample.resource.kind.name))
                .or_default()
                .push(line);
        }
    }

    async fn both(&self, method: &str, url: &str, body: &Value) -> Result<[(u16, Value); 2]> {
        Ok(tokio::try_join!(
            self.servers[0].call(method, url, body),
            self.servers[1].call(method, url, body)
        )?
        .into())
    }
}

impl Sample<'_> {
    fn collection(&self) -> String {
        let kind = &self.resource.kind;
        let scope = if self.resource.namespaced {
            format!("/namespaces/{}", self.namespace)
        } else {
            String::new()
        };
        format!(
            "/{}/{}{scope}/{}",
            if kind.group.is_empty() { "api" } else { "apis" },
            kind.api_version,
            self.resource.plural
        )
    }
}

/// A sample that only some releases take has a line such as `# only: since=1.35 DRADeviceTaints`.
/// A gate with `!` before its name must be off.
fn is_for(document: &str, release: Release) -> Result<bool> {
    let Some(line) = document.lines().find_map(|it| it.strip_prefix("# only: ")) else {
        return Ok(true);
    };

    let mut holds = release.has(Span::from_words(line.split(' '))?);
    for word in line.split(' ').filter(|word| !word.contains('=')) {
        let name = word.trim_start_matches('!');
        let gate = Gate::named(name).with_context(|| format!("there is no gate {name}"))?;
        holds &= release.on(gate) == (name == word);
    }
    Ok(holds)
}

fn load<'a>(folder: &Path, resources: &'a [Resource], release: Release) -> Result<Vec<Sample<'a>>> {
    let entries = folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();

    let mut samples: Vec<Sample> = Vec::new();
    for path in paths {
        for document in std::fs::read_to_string(&path)?.split("\n---") {
            let object = yaml::parse(document.as_bytes(), &mut Findings::default())
                .with_context(|| format!("in {}", path.display()))?;
            if object.is_null() || !is_for(document, release)? {
                continue;
            }

            let is_it = |resource: &&Resource| {
                object["kind"] == *resource.kind.name
                    && object["apiVersion"] == *resource.kind.api_version
            };
            let Some(resource) = resources.iter().find(is_it).filter(|it| it.is_served) else {
                println!(
                    "left out, since it is not served: {} {}",
                    object["apiVersion"], object["kind"]
                );
                continue;
            };

            let number = samples
                .iter()
                .filter(|sample| sample.resource.kind.name == resource.kind.name)
                .count();
            let own = format!("{}-{number}", resource.kind.name.to_lowercase());
            samples.push(Sample {
                resource,
                namespace: object["metadata"]["namespace"]
                    .as_str()
                    .map_or(own, String::from),
                object,
            });
        }
    }
    Ok(samples)
}

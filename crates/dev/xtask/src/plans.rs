//! Times `skiff plan` on three clusters, and holds each time to its target.
#![allow(clippy::print_stdout)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::plane::cpu_of_children;
use crate::targets;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary.
    #[arg(long, default_value = "target/release/skiff")]
    skiff: PathBuf,
    /// How often each plan is run. The median counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Write the manifests and profiles here and keep them, for a profiler.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

struct Case {
    name: &'static str,
    what: &'static str,
    target_seconds: f64,
    is_a_day: bool,
    objects: Vec<Value>,
    profile: Value,
    /// So many pods must have run at once, or the plan has not done the work.
    least_peak: u64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = options.keep.as_deref().unwrap_or(temporary.path());
    std::fs::create_dir_all(folder)?;

    let mut rows = Vec::new();
    for case in [
        small_day(),
        busy_day(Load::Steady),
        busy_day(Load::Curve),
        large_cluster(),
    ] {
        let mut command = case.command(&options.skiff, folder)?;
        let mut times = Vec::new();
        let mut first_answer = None;

        for _ in 0..options.runs {
            let (answer, wall, cpu) = measure(&mut command)?;
            case.check(&answer)?;
            ensure!(
                *first_answer.get_or_insert(answer.clone()) == answer,
                "two runs of {} gave different answers",
                case.name
            );
            println!("{:8} {wall:6.2} s, {cpu:6.2} s of CPU", case.name);
            times.push(wall);
        }

        times.sort_by(f64::total_cmp);
        let what = format!("seconds for {}", case.what);
        rows.push((what, times[times.len() / 2], case.target_seconds));
    }
    targets::judge(&rows)
}

impl Case {
    /// Writes its files.
    fn command(&self, skiff: &Path, folder: &Path) -> Result<Command> {
        let manifests = folder.join(format!("{}.json", self.name));
        let profile = folder.join(format!("{}-profile.json", self.name));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": self.objects});
        std::fs::write(&manifests, list.to_string())?;
        std::fs::write(&profile, self.profile.to_string())?;

        let mut command = Command::new(skiff);
        command.args(["plan", "-o", "json", "-f"]).arg(manifests);
        command.arg("--profile").arg(profile);
        command.args(self.is_a_day.then_some("--for=24h"));
        Ok(command)
    }

    fn check(&self, answer: &[u8]) -> Result<()> {
        let plan: Value = serde_json::from_slice(answer)?;
        let peak = plan["peaks"]["requested"]["pods"]["amount"].as_u64();
        ensure!(
            plan["fits"] == true && peak >= Some(self.least_peak),
            "{} did not run its {} pods, but {peak:?}",
            self.name,
            self.least_peak
        );
        Ok(())
    }
}

/// Its output, and the seconds that it took by the clock and of CPU.
fn measure(command: &mut Command) -> Result<(Vec<u8>, f64, f64)> {
    let cpu_before = cpu_of_children()?;
    let start = Instant::now();
    let output = command.output().context("cannot start skiff")?;
    let wall = start.elapsed().as_secs_f64();

    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "skiff plan: {}\n{complaint}",
        output.status
    );
    Ok((
        output.stdout,
        wall,
        (cpu_of_children()? - cpu_before).as_secs_f64(),
    ))
}

fn small_day() -> Case {
    Case {
        name: "small",
        what: "a day with an hourly CronJob on 3 nodes",
        target_seconds: 1.0,
        is_a_day: true,
        objects: vec![cron_job(0)],
        profile: json!({"nodes": [pool(3)], "pods": [job_rule()]}),
        least_peak: 1,
    }
}

#[derive(PartialEq)]
enum Load {
    Steady,
    /// From 60 pods for each autoscaler at night to 100 at noon.
    Curve,
}

/// Each of the 2,000 pods is under an autoscaler, and each CronJob has its own minute of the hour.
fn busy_day(load: Load) -> Case {
    let (name, what, cores) = match load {
        Load::Steady => (
            "steady",
            "a day of 100 nodes, 2,000 pods, 50 CronJobs and 20 autoscalers",
            json!(25),
        ),
        Load::Curve => (
            "curve",
            "the same with a load that changes all day",
            json!({"00:00": 25, "06:00": 15, "12:00": 25, "18:00": 20}),
        ),
    };

    let mut objects = Vec::from_iter((0..50).map(cron_job));
    let mut rules = vec![job_rule()];
    for app in (0..20).map(|number| format!("app-{number}")) {
        objects.extend([deployment(&app), autoscaler(&app)]);
        rules.push(json!({"match": {"labels": {"app": app}}, "sharedCpu": cores}));
    }

    Case {
        name,
        what,
        target_seconds: 20.0,
        is_a_day: true,
        objects,
        profile: json!({"nodes": [pool(100)], "pods": rules}),
        least_peak: 2001,
    }
}

fn large_cluster() -> Case {
    let deployments = (0..100).map(|number| deployment(&format!("app-{number}")));
    Case {
        name: "large",
        what: "a plan for 10,000 pods on 500 nodes",
        target_seconds: 5.0,
        is_a_day: false,
        objects: deployments.collect(),
        profile: json!({"nodes": [pool(500)]}),
        least_peak: 10_000,
    }
}

fn pool(count: usize) -> Value {
    json!({"name": "general", "count": count, "size": {"cpu": 16, "memory": "64Gi"}, "zones": ["a", "b", "c"]})
}

fn job_rule() -> Value {
    json!({"match": {"labels": {"app": "job"}}, "delays": {"run": "5m"}})
}

fn template(app: &str) -> Value {
    let resources = json!({"requests": {"cpu": "500m", "memory": "1Gi"}});
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "main", "image": "example.com/app:1", "resources": resources}]},
    })
}

fn deployment(app: &str) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": app},
        "spec": {"replicas": 100, "selector": {"matchLabels": {"app": app}}, "template": template(app)},
    })
}

fn autoscaler(app: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": app},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
            "maxReplicas": 120,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}

fn cron_job(minute: usize) -> Value {
    let mut template = template("job");
    template["spec"]["restartPolicy"] = "Never".into();
    json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": format!("job-{minute}")},
        "spec": {"schedule": format!("{minute} * * * *"), "jobTemplate": {"spec": {"template": template}}},
    })
}

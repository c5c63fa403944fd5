//! What a KubeSchedulerConfiguration changes, and what is refused in one.

use super::*;
use crate::{Options, SchedulerConfig};

const HEAD: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

fn options(version: Version, body: &str) -> Result<Options, String> {
    let config = SchedulerConfig::parse("f", &format!("{HEAD}{body}"));
    config
        .and_then(|it| it.options(Release::of(version)))
        .map_err(|error| error.to_string())
}

fn configuring(plugin: &str, args: &str) -> String {
    format!("profiles:\n- pluginConfig:\n  - name: {plugin}\n    args: {args}\n")
}

fn plugins(sets: &str) -> String {
    format!("profiles:\n- plugins: {sets}\n")
}

#[test]
fn a_profile_decides_where_a_pod_goes() {
    let fit = |args| configuring("NodeResourcesFit", args);
    let rising = "{shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}";
    let ratio = format!(
        "{{scoringStrategy: {{type: RequestedToCapacityRatio, requestedToCapacityRatio: {rising}}}}}"
    );
    let in_b = format!(
        "{{addedAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{{matchExpressions: [{{key: zone, operator: In, values: [b]}}]}}]}}}}}}"
    );
    let zone_b = "{matchExpressions: [{key: zone, operator: In, values: [b]}]}";
    let prefers_b = configuring(
        "NodeAffinity",
        &format!("{{addedAffinity: {{{PREFERRED}: [{{weight: 1, preference: {zone_b}}}]}}}}"),
    );
    let spread = "{defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]}";

    let small =
        || json!({"containers": [{"resources": {"requests": {"cpu": "1", "memory": "2Gi"}}}]});
    let gpu = || json!({"containers": [{"resources": {"requests": {"x.io/gpu": "1"}}}]});
    let named = |name| json!({"schedulerName": name});

    for (body, spec, expected) in [
        (String::new(), small(), "idle"),
        (
            fit("{scoringStrategy: {type: MostAllocated}}"),
            small(),
            "busy",
        ),
        (fit(&ratio), small(), "busy"),
        (prefers_b.clone(), small(), "busy"),
        (
            prefers_b.clone()
                + "  plugins: {score: {enabled: [{name: NodeResourcesFit, weight: 9}]}}",
            small(),
            "idle",
        ),
        (
            prefers_b + "  plugins: {multiPoint: {disabled: [{name: NodeAffinity}]}}",
            small(),
            "idle",
        ),
        (
            String::new(),
            gpu(),
            "0/2 nodes are available: 2 Insufficient x.io/gpu.",
        ),
        (fit("{ignoredResourceGroups: [x.io]}"), gpu(), "idle"),
        (
            plugins("{filter: {disabled: [{name: '*'}]}}"),
            gpu(),
            "idle",
        ),
        (configuring("NodeAffinity", &in_b), small(), "busy"),
        (
            configuring("PodTopologySpread", spread),
            small(),
            "0/2 nodes are available: 2 node(s) didn't match pod topology spread constraints (missing required label).",
        ),
        (
            "profiles: [{schedulerName: one}, {schedulerName: two}]".into(),
            named("two"),
            "idle",
        ),
        (
            "profiles: [{schedulerName: one}]".into(),
            named(SCHEDULER_NAME),
            "ignored",
        ),
    ] {
        let mut scheduler = Scheduler::new(&options(Version::V1_37, &body).unwrap(), 7);
        scheduler.node_changed(None, Some(&node("idle", "a", "4", json!({}))));
        scheduler.node_changed(None, Some(&node("busy", "b", "4", json!({}))));

        let service = json!({"metadata": {"namespace": "n"}, "spec": {"selector": {"app": "x"}}});
        scheduler.service_changed(None, Some(&read(service)));
        scheduler.pod_changed(None, Some(&pod("o", on("busy", small()))));
        scheduler.pod_changed(None, Some(&pod("x", spec)));
        assert_eq!(outcome(&mut scheduler, "x"), expected, "{body}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let fit = |args| configuring("NodeResourcesFit", args);
    for (body, expected) in [
        ("profile: []".into(), "f:3: profile: unknown field"),
        (
            "extenders:\n- urlPrefix: x".into(),
            "f:3: extenders: skiff does not call extenders",
        ),
        (
            "percentageOfNodesToScore: 101".into(),
            "f:3: percentageOfNodesToScore: must be a whole number from 0 to 100",
        ),
        (
            "podInitialBackoffSeconds: 11".into(),
            "f:3: podInitialBackoffSeconds: must not exceed",
        ),
        ("parallelism: 1\nparallelism: 2".into(), "f:4: "),
        (
            "leaderElection:\n  leaseDuration: 5".into(),
            "f:4: leaderElection.leaseDuration: must be a duration",
        ),
        (
            "profiles:\n- schedulerName: a\n- {}".into(),
            "f:5: profiles[1].schedulerName: is required",
        ),
        (
            "profiles:\n- plugins:\n    score:\n      enabled:\n      - name: Coscheduling".into(),
            "f:7: profiles[0].plugins.score.enabled[0].name: unknown plugin \"Coscheduling\"",
        ),
        (
            plugins("{filter: {enabled: [{name: ImageLocality}]}}"),
            "ImageLocality does not extend this point",
        ),
        (
            plugins("{multiPoint: {disabled: [{name: '*'}]}}"),
            "a queueSort plugin is needed",
        ),
        (
            plugins("{preFilter: {disabled: [{name: NodePorts}]}}"),
            "NodePorts cannot work at filter unless",
        ),
        (
            fit("{scoringStrategy: {type: Most}}"),
            "f:6: profiles[0].pluginConfig[0].args.scoringStrategy.type: must be",
        ),
        (
            fit("{scoringStrategy: {type: RequestedToCapacityRatio}}"),
            "shape: needs at least one point",
        ),
        (
            configuring("VolumeBinding", "{shape: [{score: 1}]}"),
            "needs the feature gate StorageCapacityScoring",
        ),
        (
            configuring("PodTopologySpread", "{defaultConstraints: [{maxSkew: 1}]}"),
            "topologyKey",
        ),
    ] {
        let error = options(Version::V1_34, &body).err().unwrap_or_default();
        assert!(error.contains(expected), "{body}\n{error}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let yaml = format!("# Mine\n---\n{HEAD}parallelism: 4\nprofiles:\n- schedulerName: mine\n");
    let json = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "parallelism": 4,
        "profiles": [{"schedulerName": "mine"}],
    });
    let utf16 = format!("\u{feff}{yaml}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();

    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes(),
        format!("{json:#}").replace("  ", "\t").into_bytes(),
        utf16,
    ] {
        std::fs::write(&file, bytes).unwrap();
        let options = SchedulerConfig::read(file.path())
            .unwrap()
            .options(Release::default())
            .unwrap();
        assert_eq!(&*options.profiles[0].name, "mine");
        assert_eq!(options.inert, ["parallelism"]);
    }
}

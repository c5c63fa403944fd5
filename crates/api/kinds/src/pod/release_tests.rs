//! The rules of pods that depend on the release or on a gate.

use skiff_release::Gate::*;
use skiff_release::Release;
use skiff_release::Version::*;
use skiff_value::{Value, json};

use crate::engine::testing::Change;

/// A container named `a` with these fields.
fn container(mut fields: Value) -> Value {
    fields["name"] = "a".into();
    fields["image"] = "a".into();
    fields
}

fn pod(mut spec: Value) -> Value {
    if spec["containers"].is_null() {
        spec["containers"] = json!([container(json!({}))]);
    }
    json!({"spec": spec})
}

fn with_container(fields: Value) -> Value {
    pod(json!({"containers": [container(fields)]}))
}

fn with_init(mut fields: Value) -> Value {
    fields["name"] = "init".into();
    fields["image"] = "a".into();
    pod(json!({"initContainers": [fields]}))
}

fn create(pod: Value) -> Change {
    Change::create("v1 pods", pod)
}

fn status(old: Value, status: Value) -> Change {
    Change::update("v1 pods status", old, json!({"status": status}))
}

fn projected(source: Value) -> Change {
    create(pod(
        json!({"volumes": [{"name": "v", "projected": {"sources": [source]}}]}),
    ))
}

fn rules(action: &str, count: usize) -> Value {
    vec![json!({"action": action, "exitCodes": {"operator": "In", "values": [42]}}); count].into()
}

#[test]
fn the_fields_of_a_gate_are_checked_only_while_it_is_on() {
    let file = json!({"fileKeyRef": {"volumeName": "v", "path": "..", "key": "a"}});
    let cases: [(_, _, &[&str], &[&str]); 11] = [
        (
            HostnameOverride,
            pod(json!({"hostnameOverride": "a", "hostNetwork": true})),
            &[],
            &["spec.hostnameOverride: Forbidden"],
        ),
        (
            GenericWorkload,
            pod(json!({"schedulingGroup": {}})),
            &[],
            &["spec.schedulingGroup.podGroupName: Invalid"],
        ),
        (
            ImageVolume,
            pod(json!({"volumes": [{"name": "v", "image": {}}]})),
            &[],
            &["spec.volumes[0].image.reference: Required"],
        ),
        (
            StrictIPCIDRValidation,
            pod(json!({"hostAliases": [{"ip": "010.0.0.1"}]})),
            &[],
            &["spec.hostAliases[0].ip: Invalid"],
        ),
        (
            SELinuxMount,
            pod(json!({"securityContext": {"seLinuxChangePolicy": "MountOption"}})),
            &["spec.securityContext.seLinuxChangePolicy: NotSupported"],
            &[],
        ),
        (
            TaintTolerationComparisonOperators,
            pod(json!({"tolerations": [{"key": "a", "operator": "Gt", "value": "01"}]})),
            &["spec.tolerations[0].operator: NotSupported"],
            &["spec.tolerations[0].value: Invalid"],
        ),
        (
            ContainerStopSignals,
            with_container(json!({"lifecycle": {"stopSignal": "SIGHUP"}})),
            &[],
            &["spec.containers[0].lifecycle.stopSignal: Forbidden"],
        ),
        (
            ProcMountType,
            with_container(json!({"securityContext": {"procMount": "Unmasked"}})),
            &[],
            &["spec.containers[0].securityContext.procMount: Invalid"],
        ),
        (
            ContainerRestartRules,
            with_container(json!({"restartPolicyRules": rules("Restart", 1)})),
            &[],
            &["spec.containers[0].restartPolicy: Required"],
        ),
        (
            RestartAllContainersOnContainerExits,
            with_init(
                json!({"restartPolicy": "Always", "restartPolicyRules": rules("RestartAllContainers", 1)}),
            ),
            &["spec.initContainers[0].restartPolicyRules: Forbidden"],
            &[],
        ),
        (
            EnvFiles,
            with_container(json!({"env": [{"name": "a", "valueFrom": file}]})),
            &["spec.containers[0].env[0].valueFrom: Invalid"],
            &[
                "spec.containers[0].env[0].valueFrom.fileKeyRef.path: Invalid",
                "spec.containers[0].env[0].valueFrom.fileKeyRef.volumeName: NotFound",
            ],
        ),
    ];
    for (gate, pod, off, on) in cases {
        create(pod).differs_with(gate, off, on);
    }

    let mut costly = pod(json!({}));
    costly["metadata"] =
        json!({"annotations": {"controller.kubernetes.io/pod-deletion-cost": "a"}});
    create(costly).differs_with(
        PodDeletionCost,
        &[],
        &["metadata.annotations[controller.kubernetes.io/pod-deletion-cost]: Invalid"],
    );
}

#[test]
fn projected_certificates_need_a_signer_and_paths_of_their_own() {
    projected(json!({"clusterTrustBundle": {"name": "example.com:a:b", "labelSelector": {}, "path": "a"}})).differs_with(
        ClusterTrustBundleProjection, &[], &["spec.volumes[0].projected.sources[0].clusterTrustBundle.labelSelector: Invalid"]);

    let certificate = json!({"signerName": "kubernetes.io/a", "keyType": "ED25519", "maxExpirationSeconds": 86401,
        "keyPath": "a", "certificateChainPath": "a", "userAnnotations": {"a": ""}});
    projected(json!({"podCertificate": certificate})).differs_with(
        PodCertificateRequest,
        &[],
        &[
            "spec.volumes[0].projected: Invalid",
            "spec.volumes[0].projected.sources[0].podCertificate.maxExpirationSeconds: Invalid",
            "spec.volumes[0].projected.sources[0].podCertificate.userAnnotations: Invalid",
        ],
    );
}

#[test]
fn newer_releases_refuse_other_things_or_name_other_causes() {
    let restarts = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
    create(with_init(json!({"resizePolicy": restarts}))).differs_since(
        V1_36,
        &[],
        &["spec.initContainers[0].resizePolicy[0].restartPolicy: Invalid"],
    );
    create(with_init(
        json!({"restartPolicyRules": rules("Restart", 1)}),
    ))
    .differs_since(
        V1_35,
        &[],
        &["spec.initContainers[0].restartPolicy: Required"],
    );
    create(with_container(
        json!({"restartPolicy": "Never", "restartPolicyRules": rules("Restart", 21)}),
    ))
    .differs_since(
        V1_36,
        &["spec.containers[0].restartPolicyRules: TooLong"],
        &["spec.containers[0].restartPolicyRules: TooMany"],
    );
    create(pod(json!({"hostPID": true, "shareProcessNamespace": true}))).differs_since(
        V1_37,
        &["spec.securityContext.shareProcessNamespace: Invalid"],
        &["spec.shareProcessNamespace: Invalid"],
    );

    let template = json!({"template": pod(json!({"volumes": [{"name": "v", "image": {}}]}))});
    Change::create("v1 podtemplates", template).differs_since(
        V1_37,
        &[],
        &["template.spec.volumes[0].image.reference: Required"],
    );
}

#[test]
fn a_template_may_keep_what_it_could_not_gain() {
    let changed = |old| {
        let patch = json!({"template": {"spec": {"hostname": "a"}}});
        Change::update("v1 podtemplates", json!({"template": old}), patch)
    };

    let admin =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"add": ["CAP_SYS_ADMIN"]}});
    changed(with_container(json!({"securityContext": admin}))).differs_since(
        V1_37,
        &["template.spec.containers[0].securityContext: Invalid"],
        &[],
    );

    for old in [
        pod(json!({"volumes": [{"name": "v", "image": {}}]})),
        pod(json!({"tolerations": [{"key": "a", "operator": "Gt", "value": "1"}]})),
        with_init(
            json!({"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]}),
        ),
    ] {
        changed(old).finds(Release::default(), &[]);
    }
}

#[test]
fn gates_decide_defaults() {
    let mut spec = with_container(json!({"resources": {"limits": {"cpu": "1"}}}));
    spec["spec"]["resources"] = json!({"requests": {"cpu": "2"}});
    create(spec).stores(
        PodLevelResourcesFixDefaulting,
        "/spec/resources/limits",
        [Value::Null, json!({"cpu": "2"})],
    );

    let mut spec = with_container(json!({"resources": {"limits": {"cpu": "1"}}}));
    spec["spec"]["resources"] = json!({});
    create(spec).stores(
        PodLevelResourcesFixKubeletQOSClass,
        "/status/qosClass",
        ["BestEffort".into(), "Burstable".into()],
    );

    let image = pod(json!({"volumes": [{"name": "v", "image": {"reference": "a"}}]}));
    create(image).stores(
        ImageVolume,
        "/spec/volumes/0/image/pullPolicy",
        [Value::Null, "Always".into()],
    );

    let spread = json!({"maxSkew": 1, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"a": "b"}}, "matchLabelKeys": ["a"]});
    create(pod(json!({"topologySpreadConstraints": [spread]}))).differs_with(
        MatchLabelKeysInPodTopologySpreadSelectorMerge,
        &["spec.topologySpreadConstraints[0].matchLabelKeys[0]: Invalid"],
        &[],
    );
}

#[test]
fn a_resize_reaches_further_in_newer_releases() {
    let resize = |with: &dyn Fn(Value) -> Value, old, new| {
        Change::update("v1 pods resize", with(old), with(new))
    };
    let cpu = |amount| json!({"resources": {"requests": {"cpu": amount}}});

    resize(&with_init, cpu("1"), cpu("2")).differs_with(
        InPlacePodVerticalScalingInitContainers,
        &["spec: Forbidden"],
        &[],
    );
    resize(&pod, cpu("1"), cpu("2")).differs_with(
        InPlacePodLevelResourcesVerticalScaling,
        &["[]: Forbidden"],
        &[],
    );

    resize(&pod, json!({}), json!({"resources": {}})).differs_with(
        InPlacePodLevelResourcesVerticalScaling,
        &[],
        &["spec: Forbidden"],
    );

    let disk = json!({"resources": {"requests": {"ephemeral-storage": "1"}}});
    resize(&with_container, json!({}), disk).differs_since(V1_35, &[], &["spec: Forbidden"]);

    let with_claim = |mut fields: Value| {
        fields["resources"]["claims"] = json!([{"name": "c"}]);
        let mut pod = with_container(fields);
        pod["spec"]["resourceClaims"] = json!([{"name": "c", "resourceClaimName": "c"}]);
        pod
    };
    resize(&with_claim, cpu("1"), cpu("2")).differs_since(V1_37, &["spec: Forbidden"], &[]);
}

#[test]
fn an_ended_container_runs_again_only_if_its_rules_say_so() {
    for (exit_code, expected) in [
        (42, &[][..]),
        (1, &["status.containerStatuses[0].state: Forbidden"]),
    ] {
        let mut old = with_container(
            json!({"restartPolicy": "Never", "restartPolicyRules": rules("Restart", 1)}),
        );
        old["status"]["containerStatuses"] =
            json!([{"name": "a", "state": {"terminated": {"exitCode": exit_code}}}]);

        let running = json!({"containerStatuses": [{"name": "a", "state": {"running": {}}}]});
        status(old, running).finds(Release::default(), expected);
    }
}

#[test]
fn a_status_is_held_to_the_rules_of_its_release() {
    let reporting = |fields: Value| {
        let mut container = container(fields);
        container["image"] = Value::Null;
        status(pod(json!({})), json!({"containerStatuses": [container]}))
    };

    reporting(json!({"user": {"linux": {"uid": u32::MAX}}})).differs_since(
        V1_37,
        &["status.containerStatuses[0].user.linux.uid: Invalid"],
        &[],
    );
    reporting(json!({"allocatedResourcesStatus": [{"name": "claim:c", "resources": [{"resourceID": "a", "health": "Fine"}]}]})).differs_with(ResourceHealthStatus, &[], &[
        "status.containerStatuses[0].allocatedResourcesStatus[0].name: Invalid",
        "status.containerStatuses[0].allocatedResourcesStatus[0].resources[0].health: NotSupported",
    ]);

    status(
        pod(json!({"nodeName": "a"})),
        json!({"nominatedNodeName": "b"}),
    )
    .differs_with(
        ClearingNominatedNodeNameAfterBinding,
        &[],
        &["status.nominatedNodeName: Forbidden"],
    );

    let blank = ["status.podIPs[0]: Invalid", "status.podIPs: Invalid"];
    status(pod(json!({})), json!({"podIPs": [{}]})).differs_since(V1_37, &blank[..1], &blank);

    let mapping =
        json!({"containerName": "a", "resourceName": "example.com/a", "requestName": "R"});
    let extended = json!({"extendedResourceClaimStatus": {"resourceClaimName": "c", "requestMappings": [mapping]}});
    status(pod(json!({})), extended).differs_with(
        DRAExtendedResource,
        &[],
        &[
            "status.extendedResourceClaimStatus.requestName: Invalid",
            "status.extendedResourceClaimStatus.requestMappings[0].resourceName: Invalid",
        ],
    );

    let mut claimed = pod(json!({"resourceClaims": [{"name": "c", "resourceClaimName": "c"}]}));
    claimed["status"]["resourceClaimStatuses"] = json!([{"name": "c"}]);
    let forgetful = status(claimed, json!({"resourceClaimStatuses": null}));
    let kept =
        [V1_36, V1_37].map(|it| forgetful.stored(Release::of(it), "/status/resourceClaimStatuses"));
    assert_eq!(kept, [Value::Null, json!([{"name": "c"}])]);
}

#[test]
fn a_failed_container_shows_behind_a_completed_one() {
    let ended =
        |reason, code| json!({"state": {"terminated": {"reason": reason, "exitCode": code}}});
    let change = status(
        pod(json!({})),
        json!({"containerStatuses": [ended("Completed", 0), ended("Error", 1)]}),
    );

    assert_eq!(
        [V1_34, V1_35].map(|it| change.cell(it, "Status").unwrap()),
        ["Completed", "Error"]
    );
}

#[test]
fn a_binding_names_a_valid_node_and_ends_a_nomination() {
    let bind = |version, node| {
        let context = crate::Context {
            release: Release::of(version),
            ..crate::engine::testing::context()
        };
        let binding = json!({"metadata": {"labels": {"zone": "a"}}, "target": {"name": node}});
        let mut pod = json!({"status": {"nominatedNodeName": "b"}});

        let binding = crate::Cursor::new(&binding, crate::builtin("core.v1.Binding"));
        let mut editor = crate::Editor::new(&mut pod, crate::builtin("core.v1.Pod"));
        super::binding::bind(binding, &mut editor, &context).ok()?;
        Some(json!([
            pod["status"]["nominatedNodeName"],
            pod["metadata"]["labels"]
        ]))
    };

    assert_eq!(bind(V1_34, "A"), Some(json!(["b", null])));
    assert_eq!(bind(V1_35, "A"), Some(json!([null, {"zone": "a"}])));
    assert_eq!(bind(V1_37, "A"), None);
}

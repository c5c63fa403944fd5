//! Takes pods through their lives on the simulated runtime, with the clock paused.

mod bench;
mod restart_rules;

use std::sync::Arc;

use futures::TryStreamExt;

use super::worker::PodWorker;
use crate::runtime::{LogOptions, Runtime};

use self::bench::*;

#[tokio::test(start_paused = true)]
async fn a_healthy_pod_costs_one_write_and_no_timer() {
    let probes = "web.livenessProbe: {tcpSocket: {port: 80}}, web.readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 9}";
    let bench = check("", &[(probes, 3600, "0: Running ready up")]).await;
    assert_eq!(
        (bench.turns, &bench.events.lock()[..]),
        (2, &["Pulled", "Created", "Started"][..])
    );
    assert!(bench.worker.is_at_rest());
}

#[tokio::test(start_paused = true)]
async fn pods_follow_their_spec() {
    let gate = "spec.readinessGates: [{conditionType: lb}]";
    let stories: &[&[Act]] = &[
        &[
            (INIT, 5, "0: Running ready Completed up up"),
            ("web.image: other", 5, "0: Running ready Completed up up*1"),
            ("web.image: third", 5, "0: Running ready Completed up up*2"),
            (
                "spec.ephemeralContainers: [{name: debug, image: d}]",
                5,
                "0: Running ready Completed up up*2 up",
            ),
            (
                "delete: 30",
                5,
                "0: Succeeded Completed Completed Completed*2 Completed",
            ),
        ],
        &[(gate, 5, "0: Running up")],
        &[(JOB, 5, "0: Succeeded Completed")],
        &[(
            &format!("{JOB}, {INIT}"),
            5,
            "0: Succeeded Completed Completed Completed",
        )],
        &[(
            "spec.restartPolicy: Never, web.command: [echo, hello]",
            5,
            "0: Succeeded Completed",
        )],
        &[(
            "spec.restartPolicy: Never, web.command: [sh, -c, sleep 3600]",
            5,
            "0: Running ready up",
        )],
        &[(
            "spec.activeDeadlineSeconds: 7",
            20,
            "0: Running ready up; 7: Failed DeadlineExceeded Completed",
        )],
        &[(
            "spec.restartPolicy: Never, web.args: ['false']",
            5,
            "0: Failed Error(1)",
        )],
        &[(
            &format!("{JOB}, web.command: [sh, -c, 'sleep 3; exit 7']"),
            5,
            "0: Running ready up; 3: Failed Error(7)",
        )],
        &[(
            &format!("{JOB}, web.command: [sleep, '4']"),
            5,
            "0: Running ready up; 4: Succeeded Completed",
        )],
        &[(
            &format!("{JOB}, web.command: [sh, -c, 'sleep 4; migrate']"),
            5,
            "0: Succeeded Completed",
        )],
        &[(
            &format!("{JOB}, web.command: [sh, -c, 'migrate; exit 2']"),
            5,
            "0: Failed Error(2)",
        )],
        &[(
            &format!("{JOB}, web.command: [sleep, infinity]"),
            5,
            "0: Running ready up",
        )],
        &[(
            "spec.initContainers: [{name: a, image: a, command: [/bin/false]}], spec.restartPolicy: Never",
            5,
            "0: Failed Error(1) PodInitializing",
        )],
        &[(
            "web.readinessProbe: {exec: {command: [/bin/false]}}",
            60,
            "0: Running up",
        )],
        &[(
            "web.livenessProbe: {exec: {command: [/bin/false]}, periodSeconds: 2}",
            5,
            "0: Running ready up; 4: Running ready up*1",
        )],
        &[(
            "web.command: [sh, -c, 'exit 1']",
            5,
            "0: Running CrashLoopBackOff*1",
        )],
        &[(
            "web.command: [sh, -c, 'serve; exit 1']",
            5,
            "0: Running ready up",
        )],
        &[(
            &format!("{JOB}, web.livenessProbe: {{tcpSocket: {{port: 1}}}}"),
            5,
            "0: Running ready up",
        )],
        &[(
            "spec.restartPolicy: Never, web.command: [serve], web.startupProbe: {tcpSocket: {port: 1}}",
            5,
            "0: Running ready up",
        )],
        &[("delete: 30", 5, "0: Failed ContainerStatusUnknown(137)")],
        &[
            ("web.image: 'Not Valid'", 5, "0: Pending InvalidImageName"),
            ("web.image: ok", 5, "0: Running ready up"),
        ],
        &[
            (
                "web.lifecycle: {postStart: {sleep: {seconds: 2}}, preStop: {sleep: {seconds: 4}}}",
                5,
                "0: Running up; 2: Running ready up",
            ),
            ("delete: 30", 9, "4: Succeeded Completed"),
        ],
    ];

    for acts in stories {
        check("", acts).await;
    }
}

#[tokio::test(start_paused = true)]
async fn faults_show_and_mend() {
    let healthy = ("", 5, "0: Running ready up");
    let mend = "simulate: null";
    let backing_off = "0: Running CrashLoopBackOff*1; 10: Running CrashLoopBackOff*2; 30: Running CrashLoopBackOff*3";
    let pulling = "0: Pending ErrImagePull; 2: Pending ImagePullBackOff; 10: Pending ErrImagePull; 12: Pending ImagePullBackOff";
    let liveness = "web.livenessProbe: {exec: {command: [x]}, periodSeconds: 2}, spec.terminationGracePeriodSeconds: 3";
    let replica = "metadata.ownerReferences: [{kind: ReplicaSet, controller: true}]";
    let stories: &[&[Act]] = &[
        &[
            ("simulate: crash", 60, backing_off),
            (mend, 5, "0: Running ready up*4"),
        ],
        &[
            healthy,
            ("simulate: oom", 5, "0: Running CrashLoopBackOff*1"),
            (mend, 5, "0: Running ready up*2"),
        ],
        &[
            ("simulate: image-pull", 25, pulling),
            (mend, 5, "0: Running ready up"),
        ],
        &[
            healthy,
            ("simulate: image-pull", 1, "0: Running ErrImagePull"),
            (mend, 5, "0: Running ready up*1"),
        ],
        &[
            ("simulate: unready", 60, "0: Running up"),
            (mend, 5, "0: Running ready up"),
        ],
        &[("simulate: fail", 60, "0: Failed Error(1)")],
        &[(
            &format!("simulate: fail, {replica}"),
            60,
            "0: Running ready up; 10: Failed Error(1)",
        )],
        &[(
            &format!("simulate: oom, {JOB}"),
            60,
            "0: Failed OOMKilled(137)",
        )],
        &[
            (
                &format!("simulate: hang, {JOB}"),
                600,
                "0: Running ready up",
            ),
            (mend, 5, "0: Succeeded Completed"),
        ],
        &[
            ("simulate: hang", 5, "0: Running ready up"),
            ("delete: 30", 60, "30: Failed Error(137)"),
        ],
        &[
            ("simulate: hang", 5, "0: Running ready up"),
            ("delete: 30", 5, ""),
            ("delete: 3", 9, "3: Failed Error(137)"),
        ],
        &[
            ("simulate: hang", 5, "0: Running ready up"),
            ("delete: 30", 5, ""),
            (mend, 9, "0: Succeeded Completed"),
        ],
        &[(
            &format!("simulate: hang, {liveness}"),
            10,
            "0: Running ready up; 7: Running ready up*1",
        )],
        &[
            (
                &format!("simulate: 'crash,container=setup', {INIT}"),
                5,
                "0: Pending CrashLoopBackOff*1 PodInitializing PodInitializing",
            ),
            (mend, 5, "0: Running ready Completed*2 up up"),
        ],
        &[(
            &format!("simulate: 'crash,container=setup', {JOB}, {INIT}"),
            5,
            "0: Failed Error(1) PodInitializing PodInitializing",
        )],
    ];

    for acts in stories {
        check("", acts).await;
    }

    let typo = check("", &[("simulate: crush", 60, "0: Running ready up")]).await;
    assert_eq!(
        typo.events
            .lock()
            .iter()
            .filter(|reason| **reason == "InvalidSimulation")
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_profile_gives_steps_their_time() {
    let slow = "pods: [{delays: {pull: 2s, start: 1s, ready: 4s, run: 6s, stop: 3s}}]";
    let creating = "0: Pending ContainerCreating";
    let probes = "web.startupProbe: {tcpSocket: {port: 1}, periodSeconds: 3}, web.readinessProbe: {tcpSocket: {port: 1}}";
    let impatient =
        "web.startupProbe: {tcpSocket: {port: 1}, periodSeconds: 1, failureThreshold: 2}";
    let stories: &[(&str, &[Act])] = &[
        (
            slow,
            &[
                (
                    "",
                    60,
                    &format!("{creating}; 3: Running up; 7: Running ready up"),
                ),
                ("delete: 30", 9, "3: Succeeded Completed"),
            ],
        ),
        (
            slow,
            &[(
                probes,
                60,
                &format!("{creating}; 3: Running up; 9: Running ready up"),
            )],
        ),
        (
            slow,
            &[(
                impatient,
                9,
                &format!("{creating}; 3: Running up; 7: Running Completed; 8: Running up*1"),
            )],
        ),
        (
            slow,
            &[(
                JOB,
                60,
                &format!("{creating}; 3: Running up; 7: Running ready up; 9: Succeeded Completed"),
            )],
        ),
        (
            "pods: [{delays: {pull: 1h}}]",
            &[
                ("", 5, creating),
                ("delete: 30", 5, "0: Failed ContainerStatusUnknown(137)"),
            ],
        ),
        (
            "pods: [{exitCode: 3, match: {image: 'w*'}}]",
            &[(JOB, 5, "0: Failed Error(3)")],
        ),
        (
            "pods: [{exitCode: 3, match: {namespace: other}}]",
            &[(JOB, 5, "0: Succeeded Completed")],
        ),
        (
            "pods: [{fault: crash}]",
            &[("simulate: none", 5, "0: Running ready up")],
        ),
        (
            "pods: [{memory: 2Gi}]",
            &[(
                &format!("web.resources: {{limits: {{memory: 1Gi}}}}, {JOB}"),
                5,
                "0: Failed OOMKilled(137)",
            )],
        ),
        // A long run wipes out the back-off.
        (
            "pods: [{fault: crash, delays: {run: 10m}}]",
            &[(
                "",
                1300,
                "0: Running ready up; 600: Running ready up*1; 1200: Running ready up*2",
            )],
        ),
    ];

    for (profile, acts) in stories {
        check(profile, acts).await;
    }

    let turns = async |seconds| {
        check(slow, &[(probes, seconds, stories[1].1[0].2)])
            .await
            .turns
    };

    assert_eq!(
        turns(20).await,
        turns(2000).await,
        "a probe that has settled still ticks"
    );
}

#[tokio::test(start_paused = true)]
async fn a_seed_picks_the_same_pods_to_fail() {
    let failures = async |seed| {
        let mut bench =
            Bench::new(&format!("{{seed: {seed}, pods: [{{failureRate: 25%}}]}}")).await;
        let mut failed = Vec::new();
        for number in 0..200 {
            let mut pod = pod(&format!(
                "{JOB}, metadata.name: p{number}, metadata.uid: p{number}"
            ));
            failed.extend(
                bench
                    .live(&mut pod, 0)
                    .await
                    .contains("Failed")
                    .then_some(number),
            );
        }

        failed
    };

    let first = failures(1).await;
    assert!((30..70).contains(&first.len()), "{first:?}");
    assert_eq!(first, failures(1).await);
    assert_ne!(first, failures(2).await);
}

#[tokio::test(start_paused = true)]
async fn a_restart_changes_no_pod_and_doubles_no_address() {
    let kinds = [INIT, JOB, "simulate: crash", "simulate: unready"];
    let mut pods: Vec<_> = (0..600)
        .map(|number| {
            pod(&format!(
                "metadata.uid: p{number}, {}",
                kinds[number / 2 % 4]
            ))
        })
        .collect();

    let mut before = Bench::new("").await;
    let mut after = Bench::new("").await;
    for pod in pods.iter_mut().step_by(2) {
        before.live(pod, 0).await;
        before.worker = PodWorker::default();
    }

    let seen: Vec<_> = pods.iter().map(decode).collect();
    after
        .dependencies
        .runtime
        .adopt(&seen.iter().map(|pod| &**pod).collect::<Vec<_>>())
        .await
        .unwrap();

    for (number, pod) in pods.iter_mut().enumerate() {
        assert_eq!(
            after.live(pod, 0).await.is_empty(),
            number % 2 == 0,
            "{pod}"
        );
        after.worker = PodWorker::default();
    }

    let addresses: skiff_chance::HashSet<_> = pods
        .iter()
        .map(|pod| pod["status"]["podIP"].as_str().unwrap())
        .collect();
    assert_eq!(addresses.len(), pods.len());
}

#[test]
fn pods_of_one_template_share_their_spec() {
    let replica = |node: &str, suffix: &str| {
        let name = format!("name: kube-api-access-{suffix}");
        decode(&pod(&format!(
            "spec.nodeName: {node}, spec.volumes: [{{{name}}}], web.volumeMounts: [{{{name}}}]"
        )))
    };
    assert!(Arc::ptr_eq(
        &replica("one", "abcde").spec,
        &replica("two", "fghij").spec
    ));
}

#[tokio::test(start_paused = true)]
async fn a_log_is_cut_as_asked_and_followed_to_its_end() {
    let mut bench = Bench::new("pods: [{logs: [a, b], logEvery: 2s, delays: {run: 9s}}]").await;
    let mut job = pod(JOB);
    bench.live(&mut job, 5).await;

    let runtime = bench.dependencies.runtime.clone();
    let seen = decode(&job);
    let run = runtime
        .inspect(&seen)
        .await
        .unwrap()
        .unwrap()
        .runs
        .remove(0);
    let read = async |options| {
        let chunks: Vec<_> = runtime
            .logs(&seen, &run, options)
            .await
            .unwrap()
            .try_collect()
            .await
            .unwrap();
        String::from_utf8(chunks.concat()).unwrap()
    };

    let all = LogOptions::default();
    let since = skiff_meta::time::Timestamp::from_second(EPOCH + 2).ok();
    for (options, expected) in [
        (all, "a\nb\na\nb\n"),
        (
            LogOptions {
                tail: Some(3),
                ..all
            },
            "b\na\nb\n",
        ),
        (LogOptions { since, ..all }, "a\nb\n"),
        (
            LogOptions {
                tail: Some(1),
                timestamps: true,
                ..all
            },
            "1970-01-12T13:46:44.000000000Z b\n",
        ),
    ] {
        assert_eq!(read(options).await, expected);
    }

    let (followed, _) = tokio::join!(
        read(LogOptions {
            follow: true,
            tail: Some(0),
            ..all
        }),
        bench.live(&mut job, 60)
    );
    assert_eq!(followed, "a\nb\n");
}

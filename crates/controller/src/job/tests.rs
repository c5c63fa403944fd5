//! A Job's decisions, as tables.

use super::*;
use crate::fixture;

const NOW: Time = Time(1000);

/// A letter for its state (Running, Succeeded, Failed, Terminating, Disrupted; lower case without
/// the finalizer), then perhaps its index and the failures before it. It ended at 995.
fn pod(word: &str) -> Arc<Pod> {
    let mut letters = word.chars();
    let letter = letters.next().unwrap();
    let index = letters.next();
    let failures = letters.next();
    let state = letter.to_ascii_uppercase();
    let annotations =
        json!({INDEX: index, "batch.kubernetes.io/job-index-failure-count": failures});

    let finalizers = if letter == state {
        vec![JOB_FINALIZER]
    } else {
        vec![]
    };
    let deleted = (state == 'T').then_some(Time(995));

    let phase = [('S', "Succeeded"), ('F', "Failed"), ('D', "Failed")]
        .iter()
        .find(|it| it.0 == state)
        .map_or("Running", |it| it.1);
    let container =
        json!({"name": "main", "state": {"terminated": {"exitCode": 42, "finishedAt": Time(995)}}});

    let conditions = [
        json!({"type": if state == 'D' { "DisruptionTarget" } else { "Other" }, "status": "True"}),
    ];
    let metadata = json!({"name": word, "uid": word.to_uppercase(), "annotations": annotations, "finalizers": finalizers, "deletionTimestamp": deleted});

    fixture(
        json!({"metadata": metadata}),
        json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": [container]}}),
    )
}

/// `+` makes a pod, `-` stops one, `^` releases one, `?` is a uid in the status, `@` a time to look
/// again.
fn check(spec: &Value, status: Value, pods: &str, expected: &str) {
    let base = json!({"spec": {"parallelism": 2, "completions": 3, "backoffLimit": 6}, "status": {"startTime": Time(900)}});
    let job: Job = fixture(base, json!({"spec": spec, "status": status}));
    let pods: Vec<_> = pods.split_whitespace().map(pod).collect();
    let plan = plan::plan(
        &job,
        &pods,
        BackoffRecord::default().update(&job, &pods),
        Release::default(),
        NOW,
    );

    let new_pod = |it: &NewPod| {
        it.index.map_or("+".into(), |index| {
            format!("+{index}{}", "'".repeat(it.failures.0 as usize))
        })
    };
    let mut words: Vec<_> = plan.create.iter().map(new_pod).collect();
    words.extend(
        plan.delete
            .iter()
            .map(|pod| format!("-{}", pod.metadata.name)),
    );

    words.extend(
        plan.release
            .iter()
            .map(|pod| format!("^{}", pod.metadata.name)),
    );

    let uncounted = &plan.status.uncounted_terminated_pods;
    words.extend(
        uncounted
            .succeeded
            .iter()
            .chain(&uncounted.failed)
            .map(|uid| format!("?{uid}")),
    );

    words.extend(plan.recheck.iter().map(|due| format!("@{}", due.0)));
    words.push(format!("{}/{}", plan.status.succeeded, plan.status.failed));
    words.extend(
        plan.status
            .conditions
            .iter()
            .map(|it| format!("{}:{}", it.kind, it.reason)),
    );

    assert_eq!(words.join(" "), expected, "{spec} {status}");
}

#[test]
fn each_pod_is_counted_once() {
    let plain = json!({});
    let entered = json!({"uncountedTerminatedPods": {"succeeded": ["S"]}});
    check(&plain, json!({}), "", "+ + 0/0");
    check(&plain, json!({}), "S R", "+ ^S ?S 0/0");
    check(&plain, entered.clone(), "S R", "+ ^S ?S 0/0");
    check(&plain, entered.clone(), "s R", "+ 1/0");

    check(&plain, entered, "R", "+ 1/0");
    check(
        &plain,
        json!({"succeeded": 2}),
        "S",
        "^S ?S 2/0 SuccessCriteriaMet:CompletionsReached",
    );

    check(
        &plain,
        json!({"succeeded": 3}),
        "s",
        "3/0 SuccessCriteriaMet:CompletionsReached Complete:CompletionsReached",
    );

    check(
        &json!({"completions": null}),
        json!({"succeeded": 1}),
        "s R",
        "1/0",
    );

    check(
        &json!({"suspend": true}),
        json!({}),
        "R",
        "-R 0/0 Suspended:JobSuspended",
    );
}

#[test]
fn failures_back_off_and_end_the_job() {
    let plain = json!({});
    let none = || json!({});
    check(&plain, none(), "F R", "^F ?F @1005 0/0");
    check(&plain, json!({"failed": 2}), "f1 f2", "@1015 0/2");
    check(&plain, none(), "T R", "^T ?T @1005 0/0");
    check(&plain, none(), "t R", "+ 0/0");

    check(
        &json!({"podReplacementPolicy": "Failed"}),
        none(),
        "T R",
        "0/0",
    );

    check(
        &json!({"backoffLimit": 0}),
        none(),
        "F R",
        "-R ^F ^R ?F ?R 0/0 FailureTarget:BackoffLimitExceeded",
    );

    check(
        &json!({"activeDeadlineSeconds": 101}),
        none(),
        "R R1",
        "@1001 0/0",
    );

    check(
        &json!({"activeDeadlineSeconds": 100}),
        none(),
        "t",
        "0/0 FailureTarget:DeadlineExceeded",
    );

    check(
        &json!({"activeDeadlineSeconds": 100}),
        none(),
        "",
        "0/0 FailureTarget:DeadlineExceeded Failed:DeadlineExceeded",
    );

    let rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}},
    ]);
    let policy = json!({"backoffLimit": 0, "podFailurePolicy": {"rules": rules}});
    check(&policy, none(), "D", "^D @1005 0/0");

    check(
        &policy,
        none(),
        "F",
        "^F ?F 0/0 FailureTarget:PodFailurePolicy",
    );
}

#[test]
fn indexes_run_once_each() {
    let indexed = |more| fixture::<Value>(json!({"completionMode": "Indexed"}), more);
    let plain = indexed(json!({}));
    let none = || json!({});
    check(&plain, json!({"completedIndexes": "1"}), "", "+0 +2 1/0");
    check(&plain, none(), "S0 R2", "+1 ^S0 1/0");
    check(&plain, none(), "R0 R01 R7", "-R01 -R7 0/0");

    check(
        &indexed(json!({"podReplacementPolicy": "Failed"})),
        none(),
        "T0",
        "+1 0/0",
    );

    let per_index = indexed(json!({"backoffLimitPerIndex": 1}));
    check(&per_index, none(), "F00", "+1 @1005 0/0");
    check(&per_index, none(), "F00 R01", "+1 ^F00 ?F00 0/0");
    check(&per_index, none(), "F01", "+1 +2 ^F01 ?F01 0/0");
    check(
        &per_index,
        json!({"completedIndexes": "1,2"}),
        "F01",
        "^F01 ?F01 2/0 FailureTarget:FailedIndexes",
    );

    check(
        &indexed(json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0})),
        none(),
        "F0",
        "^F0 ?F0 0/0 FailureTarget:MaxFailedIndexesExceeded",
    );

    let early = indexed(
        json!({"successPolicy": {"rules": [{"succeededIndexes": "1-2", "succeededCount": 1}]}}),
    );
    check(&early, none(), "S0 R1", "+2 ^S0 1/0");

    check(
        &early,
        none(),
        "R0 S1",
        "-R0 ^R0 ^S1 1/0 SuccessCriteriaMet:SuccessPolicy",
    );
}

#[test]
fn suspension_clears_the_start_time_with_its_gate() {
    let running =
        json!({"spec": {"completions": 1, "suspend": true}, "status": {"startTime": Time(900)}});
    let job: Job = fixture(running, json!({}));

    for (is_on, expected) in [(true, None), (false, Some(Time(900)))] {
        let release =
            Release::default().with(Gate::MutableSchedulingDirectivesForSuspendedJobs, is_on);
        let plan = plan::plan(&job, &[], Time(0), release, NOW);
        assert_eq!(plan.status.start_time, expected);
    }
}

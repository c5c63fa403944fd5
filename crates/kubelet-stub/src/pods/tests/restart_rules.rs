//! A container's own restart policy and rules.

use super::bench::*;

const NEVER: &str = "spec.restartPolicy: Never, web.restartPolicy: Never";

fn rule(action: &str, operator: &str) -> String {
    format!(
        "web.restartPolicyRules: [{{action: {action}, exitCodes: {{operator: {operator}, values: [1]}}}}]"
    )
}

#[tokio::test(start_paused = true)]
async fn a_container_restarts_by_its_own_policy_and_rules() {
    let again = "0: Running CrashLoopBackOff*1";
    let failed = "0: Failed Error(1)";

    for (changes, expected) in [
        ("web.restartPolicy: Never".to_owned(), failed),
        (
            "spec.restartPolicy: Never, web.restartPolicy: OnFailure".to_owned(),
            again,
        ),
        (format!("{NEVER}, {}", rule("Restart", "In")), again),
        (format!("{NEVER}, {}", rule("Restart", "NotIn")), failed),
    ] {
        check("", &[(&format!("simulate: crash, {changes}"), 5, expected)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_can_have_the_whole_pod_start_over() {
    let rule = rule("RestartAllContainers", "In");
    let crashing = format!("{INIT}, {NEVER}, {rule}, simulate: crash");
    let story = "0: Running Completed*2 up*2 CrashLoopBackOff*1; 10: Running Completed*3 up*3 CrashLoopBackOff*2";

    check(
        "",
        &[
            (&crashing, 15, story),
            (
                "simulate: null",
                5,
                "0: Running ready Completed*3 up*3 up*3",
            ),
        ],
    )
    .await;
}

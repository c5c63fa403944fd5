//! Tells each FlowSchema, in its status, whether its priority level exists.

use std::sync::Arc;
use std::time::Duration;

use skiff_flow_control::{DanglingCondition, FlowControl};
use skiff_meta::{Status, time};
use skiff_value::Value;

use super::status::edit_status;
use crate::conditions::set_condition;
use crate::verbs::RestStorage;

const SCHEMAS: (&str, &str) = ("flowcontrol.apiserver.k8s.io", "flowschemas");
const RETRY: Duration = Duration::from_secs(5);

pub(super) async fn run(rest: Arc<RestStorage>, flow_control: Arc<FlowControl>) {
    loop {
        let mut has_failed = false;
        for condition in flow_control.outdated_conditions() {
            if let Err(status) = write(&rest, &condition).await {
                tracing::warn!(
                    "cannot write the status of the FlowSchema {:?}: {status}",
                    condition.schema
                );
                has_failed = true;
            }
        }

        if has_failed {
            skiff_clock::sleep(RETRY).await;
        } else {
            flow_control.changed().await;
        }
    }
}

async fn write(rest: &RestStorage, condition: &DanglingCondition) -> Result<(), Status> {
    let DanglingCondition {
        schema,
        level,
        is_dangling,
    } = condition;
    let (reason, verdict) = if *is_dangling {
        ("NotFound", "does not exist")
    } else {
        ("Found", "exists")
    };
    let message = format!("The priority level {level:?} {verdict}");

    let edit = |stored: &mut Value| {
        let condition = (*is_dangling, reason, &*message);
        set_condition(&mut stored["status"], "Dangling", condition, &time::now());
    };
    edit_status(rest, SCHEMAS, schema, &edit).await
}

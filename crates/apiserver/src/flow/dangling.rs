//! Tells each FlowSchema, in its status, whether its priority level exists.

use std::sync::Arc;
use std::time::Duration;

use skiff_meta::time;
use skiff_value::Value;

use crate::api::Api;
use crate::extensions::{edit_status, set_condition};

const SCHEMAS: (&str, &str) = ("flowcontrol.apiserver.k8s.io", "flowschemas");
const RETRY: Duration = Duration::from_secs(5);

pub(crate) async fn keep_conditions(api: Arc<Api>) {
    loop {
        let outdated = api.flow.table.read().outdated();
        let mut has_failed = false;
        for (name, level, is_dangling) in outdated {
            let (reason, verdict) = if is_dangling {
                ("NotFound", "does not exist")
            } else {
                ("Found", "exists")
            };
            let message = format!("The priority level {level:?} {verdict}");
            let edit = |schema: &mut Value| {
                set_condition(
                    &mut schema["status"],
                    "Dangling",
                    (is_dangling, reason, &message),
                    &time::now(),
                );
            };
            if let Err(status) = edit_status(&api, SCHEMAS, &name, &edit).await {
                tracing::warn!("cannot write the status of the FlowSchema {name:?}: {status}");
                has_failed = true;
            }
        }
        if has_failed {
            tokio::time::sleep(RETRY).await
        } else {
            api.flow.changed.notified().await
        }
    }
}

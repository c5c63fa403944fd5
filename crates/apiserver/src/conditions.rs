//! Reads and sets the conditions in a status.

use skiff_auth::json::items;
use skiff_value::{Value, json};

pub(crate) fn is_condition_true(object: &Value, ty: &str) -> bool {
    items(&object["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == ty && condition["status"] == "True")
}

/// The time moves only when the truth does.
pub(crate) fn set_condition(
    status: &mut Value,
    ty: &str,
    (truth, reason, message): (bool, &str, &str),
    now: &str,
) {
    let mut conditions = items(&status["conditions"]).to_vec();
    let truth = if truth { "True" } else { "False" };
    let mut new = json!({
        "type": ty,
        "status": truth,
        "reason": reason,
        "message": message,
        "lastTransitionTime": now,
    });

    match conditions
        .iter_mut()
        .find(|condition| condition["type"] == ty)
    {
        Some(old) => {
            if old["status"] == truth {
                new["lastTransitionTime"] = old["lastTransitionTime"].take();
            }
            *old = new;
        }
        None => conditions.push(new),
    }
    status["conditions"] = conditions.into();
}

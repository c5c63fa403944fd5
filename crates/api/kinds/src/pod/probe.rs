//! Validates probes and lifecycle hooks.

use super::common::forbid;
use crate::Cursor;
use crate::network::formats;

pub(super) fn validate_all(container: Cursor, spec: Cursor) {
    for field in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let probe = container.get(field);
        if !probe.is_set() {
            continue;
        }

        validate_handler(probe, "grpc", spec);
        for number in [
            "initialDelaySeconds",
            "timeoutSeconds",
            "periodSeconds",
            "successThreshold",
            "failureThreshold",
        ] {
            probe.get(number).non_negative();
        }

        let grace = probe.get("terminationGracePeriodSeconds");
        let successes = probe.get("successThreshold");
        if grace.is_set() && grace.int() <= 0 {
            grace.invalid("must be greater than 0");
        }
        // A readiness probe never stops the container, so it has no grace period. The other two must
        // succeed just once.
        if field == "readinessProbe" && grace.is_set() {
            grace.invalid("must not be set for readinessProbes");
        } else if field != "readinessProbe" && successes.int() != 1 {
            successes.invalid("must be 1");
        }
    }

    let lifecycle = container.get("lifecycle");
    if lifecycle.is_set() {
        let hooks = [lifecycle.get("postStart"), lifecycle.get("preStop")];
        hooks
            .into_iter()
            .filter(|hook| hook.is_set())
            .for_each(|hook| validate_handler(hook, "sleep", spec));
        validate_stop_signal(lifecycle.get("stopSignal"), spec.get("os"));
    }
}

fn validate_stop_signal(signal: Cursor, os: Cursor) {
    if !signal.is_set() {
        return;
    }

    match os.get("name").str() {
        _ if !os.is_set() => {
            signal.forbidden("may not be set for containers with empty `spec.os.name`")
        }
        "windows" => _ = signal.one_of(&["SIGKILL", "SIGTERM"]),
        "linux" => _ = signal.one_of(&linux_signals()),
        _ => {}
    }
}

/// Linux has every signal that the field's type lists.
fn linux_signals() -> Vec<&'static str> {
    let lifecycle = crate::builtin("core.v1.Lifecycle").as_struct();
    let field = lifecycle.and_then(|def| def.field("stopSignal"));
    field
        .into_iter()
        .flat_map(|field| &field.enumeration)
        .map(String::as_str)
        .collect()
}

/// `own` is the action that only probes, or only hooks, have.
fn validate_handler(handler: Cursor, own: &'static str, spec: Cursor) {
    let mut given = ["exec", "httpGet", "tcpSocket", own]
        .into_iter()
        .filter(|field| handler.get(field).is_set());
    let Some(field) = given.next() else {
        return handler.required("must specify a handler type");
    };
    given.for_each(|extra| {
        forbid(
            handler,
            &[extra],
            "may not specify more than 1 handler type",
        )
    });

    let action = handler.get(field);
    match field {
        "exec" => _ = action.get("command").require(),
        "sleep" => {
            let grace = spec.get("terminationGracePeriodSeconds").int();
            action.get("seconds").placed(action).between(0, grace);
        }
        _ => formats::validate_port_reference(action.get("port")),
    }

    if field == "httpGet" {
        action.get("scheme").one_of(&["HTTP", "HTTPS"]);
        let headers = action.get("httpHeaders");
        for name in headers
            .items()
            .map(|header| header.get("name").placed(headers))
        {
            if name.is_zero()
                || !name
                    .str()
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '-')
            {
                name.invalid("a valid HTTP header must consist of alphanumeric characters or '-'");
            }
        }
    }
}

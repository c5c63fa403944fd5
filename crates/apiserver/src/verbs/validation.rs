//! The step between the two phases of admission, in which the kind's strategy prepares and validates the object.

use skiff_kinds::{Cursor, Editor, Property};
use skiff_meta::Status;
use skiff_value::Value;

use super::{RequestScope, permissions};
use crate::allocation::Reservation;

const DUPLICATE_OWNERS: &str =
    ".metadata.ownerReferences contains duplicate entries; only the first of each is kept";

/// Also chooses addresses and ports. Returns what must be claimed before the object is stored.
pub(super) async fn prepare_and_validate<'a>(
    scope: &RequestScope<'a>,
    new: &mut Value,
    old: Option<&Value>,
) -> Result<Reservation<'a>, Status> {
    let served = scope.served;
    if let Some(user) = scope.user {
        scope.rest.authorizer.check_escalation(
            user,
            served.qualified(),
            scope.namespace,
            new,
            old,
        )?;
    }

    if served.has(Property::Allocates) {
        scope.cache().barrier().await?;
    }

    Editor::new(new, &served.kind.ty).clear("metadata.selfLink");
    let owners_sent = owner_count(new);

    let mut reservation = Reservation::new(scope.rest.allocator(), served, scope.options.dry_run);
    run_strategy(scope, new, old, &mut reservation)?;
    reservation.note_holdings(Some(new), old);

    if let Some(old) = old {
        permissions::check(scope, new, old)?;
    }

    if scope.subresource.is_none() && owner_count(new) < owners_sent {
        scope.warn([DUPLICATE_OWNERS.into()]);
    }
    Ok(reservation)
}

fn run_strategy(
    scope: &RequestScope,
    new: &mut Value,
    old: Option<&Value>,
    reservation: &mut Reservation,
) -> Result<(), Status> {
    let served = scope.served;
    let rules = scope.rules();
    let ty = &served.kind.ty;
    let old_cursor = old.map(|old| Cursor::new(old, ty));

    scope.with_context(|context| {
        rules
            .strategy
            .allocate(&mut Editor::new(new, ty), old_cursor, reservation, context)?;

        let mut warnings = Vec::new();
        let outcome = rules.admit(served, new, old, context, &mut warnings);
        scope.warn(warnings);

        outcome.map_err(|errors| {
            let name = new["metadata"]["name"].as_str().unwrap_or_default();
            Status::invalid(served.stored.kind.qualified(), name, &errors)
        })
    })
}

fn owner_count(object: &Value) -> usize {
    object["metadata"]["ownerReferences"]
        .as_array()
        .map_or(0, Vec::len)
}

//! Writes that wait for their turn at a namespace's quotas.
//!
//! Whoever has the turn charges them along with its own, so that a burst costs one write of a quota and not one each.

use std::sync::Arc;

use parking_lot::Mutex;
use skiff_meta::GroupResource;
use skiff_rules::quota::{Accounting, Charge, resource_list};
use skiff_value::Value;

/// The quotas that one write has been charged to.
#[derive(Default)]
pub(super) struct Receipts(Mutex<Vec<Receipt>>);

pub(super) struct Receipt {
    uid: Value,
    pub(super) name: String,
    /// Of the write that charged the quota.
    pub(super) revision: u64,
    is_reported: bool,
}

impl Receipts {
    pub(super) fn has(&self, quota: &Value) -> bool {
        let uid = &quota["metadata"]["uid"];
        self.0.lock().iter().any(|receipt| receipt.uid == *uid)
    }

    pub(super) fn add(&self, quota: &Value, revision: u64) {
        let metadata = &quota["metadata"];
        self.0.lock().push(Receipt {
            uid: metadata["uid"].clone(),
            name: metadata["name"].as_str().unwrap_or_default().into(),
            revision,
            is_reported: false,
        });
    }

    /// Calls `report` with those that it has not been called with.
    pub(super) fn report_new(&self, report: impl Fn(&Receipt)) {
        for receipt in self.0.lock().iter_mut().filter(|it| !it.is_reported) {
            receipt.is_reported = true;
            report(receipt);
        }
    }
}

/// A create, which is what comes in bursts.
pub(super) struct Waiting {
    pub(super) namespace: String,
    pub(super) group: String,
    pub(super) resource: String,
    pub(super) object: Value,
    pub(super) accounting: Accounting,
    pub(super) receipts: Arc<Receipts>,
}

impl Waiting {
    /// Adds its usage to `quota`, if that is the only quota that it needs and has the room. Otherwise it must see to
    /// itself, so that nobody charges one quota for a write that another refuses.
    pub(super) fn join(&self, quota: &mut Value, all: &[Arc<Value>]) -> bool {
        let resource = GroupResource(&self.group, &self.resource);
        let charge = Charge::new(resource, "", None, &self.object);

        let mut others = all
            .iter()
            .filter(|other| other["metadata"]["uid"] != quota["metadata"]["uid"])
            .filter(|other| !self.receipts.has(other));
        let needs_others =
            others.any(|other| !matches!(charge.against(other, &self.accounting), Ok(None)));
        if needs_others || self.receipts.has(quota) {
            return false;
        }

        let Ok(Some(used)) = charge.against(quota, &self.accounting) else {
            return false;
        };
        quota["status"]["used"] = resource_list(&used);
        true
    }
}

//! The flow schemas and priority levels in force, and how the server's seats are shared out among the levels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use http::HeaderValue;
use skiff_auth::Attributes;
use skiff_auth::json::{items, text};
use skiff_metrics::{Counter, Family};
use skiff_value::{Text, Value};

use crate::level::{Limits, PriorityLevel, Queuing};
use crate::schema::FlowSchema;

#[derive(Default)]
pub(crate) struct Table {
    schemas: BTreeMap<Text, Value>,
    pub(crate) levels: BTreeMap<Text, (Value, Arc<PriorityLevel>)>,
    /// In the order in which they are tried.
    pub(crate) classifiers: Vec<Arc<Classifier>>,
    spare: Arc<AtomicI64>,
}

/// A schema whose level exists.
pub(crate) struct Classifier {
    pub(crate) name: Text,
    pub(crate) schema: FlowSchema,
    pub(crate) level: Arc<PriorityLevel>,
    /// Of the schema and of the level.
    pub(crate) uids: [HeaderValue; 2],
    pub(crate) dispatched: Counter,
}

/// What the `Dangling` condition of a FlowSchema should say.
pub struct DanglingCondition {
    /// The FlowSchema's name.
    pub schema: Text,
    /// The priority level that it names.
    pub level: Text,
    /// Whether that level is missing.
    pub is_dangling: bool,
}

impl Table {
    pub(crate) fn classify(&self, request: &Attributes) -> Option<&Arc<Classifier>> {
        self.classifiers
            .iter()
            .find(|classifier| classifier.schema.matches(request))
    }

    pub(crate) fn set_schema(&mut self, name: &str, object: Option<&Value>) {
        match object {
            Some(object) => self.schemas.insert(name.into(), object.clone()),
            None => self.schemas.remove(name),
        };
    }

    /// Requests that are under way keep their seats and their places.
    pub(crate) fn set_level(&mut self, name: &str, object: Option<&Value>, seats: i64) {
        let level = self
            .levels
            .remove(name)
            .map_or_else(|| PriorityLevel::new(&self.spare), |known| known.1);
        match object {
            Some(object) => drop(self.levels.insert(name.into(), (object.clone(), level))),
            None => level.set_limits(None),
        }

        let all = self.levels.values().map(|(object, _)| &object["spec"]);
        let shares = all
            .map(|spec| shares(&spec["limited"]) + shares(&spec["exempt"]))
            .sum();

        for (object, level) in self.levels.values() {
            level.set_limits(
                object["spec"]
                    .get("limited")
                    .map(|limited| limits(limited, seats, shares)),
            );
        }
    }

    pub(crate) fn outdated_conditions(&self) -> Vec<DanglingCondition> {
        let mut outdated = Vec::new();
        for (name, schema) in &self.schemas {
            let level = text(&schema["spec"]["priorityLevelConfiguration"]["name"]);
            let is_dangling = !self.levels.contains_key(level);

            let says_so = |condition: &Value| {
                condition["type"] == "Dangling"
                    && condition["status"] == if is_dangling { "True" } else { "False" }
                    && text(&condition["message"]).contains(&format!("{level:?}"))
            };

            if !items(&schema["status"]["conditions"]).iter().any(says_so) {
                outdated.push(DanglingCondition {
                    schema: name.clone(),
                    level: level.into(),
                    is_dangling,
                });
            }
        }
        outdated
    }

    pub(crate) fn compile(&mut self, dispatched: &Family<Counter>) {
        let uid = |object: &Value| HeaderValue::from_str(text(&object["metadata"]["uid"])).ok();
        let classifier = |(name, object): (&Text, &Value)| {
            let schema = FlowSchema::new(&object["spec"]);
            let (configuration, level) = self.levels.get(&schema.level)?;
            let uids = [uid(object)?, uid(configuration)?];
            let dispatched = dispatched.with(&[name, &schema.level]);
            Some(Arc::new(Classifier {
                name: name.clone(),
                level: level.clone(),
                schema,
                uids,
                dispatched,
            }))
        };
        self.classifiers = self.schemas.iter().filter_map(classifier).collect();
        self.classifiers
            .sort_by_key(|classifier| classifier.schema.precedence);
    }
}

fn shares(part: &Value) -> u64 {
    part["nominalConcurrencyShares"]
        .as_u64()
        .unwrap_or_default()
}

fn limits(limited: &Value, seats: i64, all_shares: u64) -> Limits {
    let nominal = (seats.unsigned_abs() * shares(limited))
        .div_ceil(all_shares.max(1))
        .cast_signed();
    let percent = |field| {
        limited[field]
            .as_i64()
            .map(|percent| nominal.saturating_mul(percent).saturating_add(50) / 100)
    };

    let queuing = limited["limitResponse"].get("queuing").map(|queuing| {
        let [queues, hand_size, length] = ["queues", "handSize", "queueLengthLimit"]
            .map(|field| queuing[field].as_u64().unwrap_or(1));
        Queuing {
            queues,
            hand_size,
            length_limit: length as usize,
        }
    });

    let lendable = percent("lendablePercent");
    let borrowable = percent("borrowingLimitPercent");
    Limits {
        nominal,
        lendable: lendable.unwrap_or(0),
        borrowable: borrowable.unwrap_or(i64::MAX),
        queuing,
    }
}

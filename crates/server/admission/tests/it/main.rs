//! The admission chain, on a cluster that is a list of objects and with webhooks on loopback.

mod node_restriction;
mod plugins;
mod pod_security;
mod releases;
mod server;
mod webhooks;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use skiff_admission::{Chain, Cluster, Operation, Request, ResourceNames, Versions};
use skiff_auth::{Attributes, Target, User};
use skiff_meta::Status;
use skiff_schema::{DecodeError, Type, builtin_structs, canonicalize};
use skiff_value::{Value, json};

/// Objects by resource. The `lagging` ones reach the cache at the read barrier.
#[derive(Default)]
struct Objects {
    cached: Mutex<Vec<(&'static str, Value)>>,
    lagging: Mutex<Vec<(&'static str, Value)>>,
}

impl Objects {
    /// A namespace `ns` with its default account, and these.
    fn with(others: Vec<(&'static str, Value)>) -> Objects {
        let basics = [
            (
                "namespaces",
                json!({"metadata": {"name": "ns", "labels": {"team": "web"}}}),
            ),
            ("serviceaccounts", json!({"metadata": {"name": "default"}})),
        ];
        Objects {
            cached: Mutex::new(others.into_iter().chain(basics).collect()),
            ..Objects::default()
        }
    }
}

const AUTOSCALER_V1: ResourceNames = ResourceNames {
    group: "autoscaling",
    version: "v1",
    resource: "horizontalpodautoscalers",
    kind: ("autoscaling", "v1", "HorizontalPodAutoscaler"),
};

impl Cluster for Objects {
    fn try_get(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>, Status> {
        Ok(self
            .try_list(group, resource, namespace)?
            .into_iter()
            .find(|object| object["metadata"]["name"] == name))
    }

    fn try_list(
        &self,
        _group: &str,
        resource: &str,
        _namespace: &str,
    ) -> Result<Vec<Arc<Value>>, Status> {
        let cached = self.cached.lock();
        Ok(cached
            .iter()
            .filter(|(own, _)| *own == resource)
            .map(|(_, object)| Arc::new(object.clone()))
            .collect())
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), Status>> {
        self.cached.lock().append(&mut self.lagging.lock());
        Box::pin(async { Ok(()) })
    }

    fn swap_quota_usage<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
        _: &'a str,
        _: Value,
    ) -> BoxFuture<'a, Result<u64, Status>> {
        Box::pin(async { Err(Status::internal("a dry run must charge nothing")) })
    }

    fn authorize(&self, attributes: &Attributes) -> bool {
        attributes.verb == "approve"
            && matches!(
                attributes.target,
                Target::Resource {
                    name: "example.com/*",
                    ..
                }
            )
    }
}

/// The type of the request's kind, and for an autoscaler its first version too.
struct Apis(ResourceNames<'static>);

fn type_of((_, version, kind): (&str, &str, &str)) -> &'static Type {
    let suffix = format!(".{version}.{kind}");
    builtin_structs()
        .find(|ty| ty.as_struct().unwrap().name.ends_with(&suffix))
        .unwrap()
}

impl Versions for Apis {
    fn equivalents(&self) -> Vec<ResourceNames<'_>> {
        (self.0.resource == AUTOSCALER_V1.resource)
            .then_some(AUTOSCALER_V1)
            .into_iter()
            .collect()
    }

    fn convert<'a>(
        &'a self,
        object: &'a Value,
        to: ResourceNames<'a>,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        let mut object = object.clone();
        object["apiVersion"] = json!(format!("autoscaling/{}", to.version));
        Box::pin(async move {
            self.conform(&mut object, to)
                .map(|_| object)
                .map_err(Status::internal)
        })
    }

    fn conform(&self, object: &mut Value, names: ResourceNames) -> Result<&Type, DecodeError> {
        canonicalize(object, type_of(names.kind)).map(|()| type_of(names.kind))
    }

    fn apply_defaults(&self, object: &mut Value, _: ResourceNames) {
        object["metadata"]["annotations"]["defaulted"] = json!("yes");
    }
}

/// One write. `target` is `API_VERSION KIND RESOURCE[/SUBRESOURCE] [NAMESPACE]`.
#[derive(Clone)]
struct Write {
    target: &'static str,
    old: Value,
    new: Value,
}

const POD: &str = "v1 Pod pods ns";

fn create(target: &'static str, new: Value) -> Write {
    Write {
        target,
        old: Value::Null,
        new,
    }
}

/// Runs both phases, and returns the admitted object and the warnings.
async fn admit(
    chain: &Chain,
    cluster: &Objects,
    write: Write,
) -> Result<(Value, Vec<String>), Status> {
    admit_as(
        &User {
            name: "alice".to_owned(),
            ..User::default()
        },
        chain,
        cluster,
        write,
    )
    .await
}

async fn admit_as(
    user: &User,
    chain: &Chain,
    cluster: &Objects,
    Write {
        target,
        mut old,
        mut new,
    }: Write,
) -> Result<(Value, Vec<String>), Status> {
    let mut words = target.split(' ');
    let [api_version, kind, resource, namespace] =
        std::array::from_fn(|_| words.next().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let resource_group = if matches!(subresource, "eviction" | "token") {
        ""
    } else {
        group
    };
    let names = ResourceNames {
        group: resource_group,
        version,
        resource,
        kind: (group, version, kind),
    };
    for object in [&mut old, &mut new]
        .into_iter()
        .filter(|object| !object.is_null())
    {
        object["apiVersion"] = json!(api_version);
        object["kind"] = json!(kind);
        canonicalize(object, type_of(names.kind)).unwrap();
    }
    let request = Request {
        release: chain.release(),
        started: std::time::Instant::now(),
        operation: match (old.is_null(), new.is_null()) {
            (true, _) => Operation::Create,
            (_, true) => Operation::Delete,
            _ => Operation::Update,
        },
        names,
        subresource,
        namespace,
        name: old["metadata"]["name"].as_str().unwrap_or("a"),
        user,
        dry_run: true,
        annotate: &|_, _| {},
        charged: &|_, _| {},
        timed: &|_, _, _| {},
        observer: None,
        options: &|| json!({"kind": "Options"}),
        old: Some(&old).filter(|old| !old.is_null()),
        versions: &Apis(names),
        cluster,
    };
    let mut warnings = Vec::new();
    let mutation: BoxFuture<_> = Box::pin(chain.mutate(
        &request,
        Some(&mut new).filter(|new| !new.is_null()),
        &mut warnings,
    ));
    mutation.await?;
    let validation: BoxFuture<_> = Box::pin(chain.validate(
        &request,
        Some(&new).filter(|new| !new.is_null()),
        &mut warnings,
    ));
    validation.await?;
    if !new.is_null() {
        let mut canonical = new.clone();
        canonicalize(&mut canonical, type_of(names.kind)).unwrap();
        assert_eq!(new, canonical, "admission keeps objects canonical");
    }
    Ok((new, warnings))
}

/// What a write should come to.
enum Outcome {
    /// It passes, with this value at this JSON pointer.
    Has(&'static str, Value),
    /// It fails with this code, and a message that contains this.
    Refused(u16, &'static str),
}

#[track_caller]
fn check(result: Result<(Value, Vec<String>), Status>, expected: &Outcome) {
    match (result, expected) {
        (Ok((object, _)), Outcome::Has(pointer, value)) => {
            assert_eq!(
                object.pointer(pointer).unwrap_or(&Value::Null),
                value,
                "{pointer} of {object}"
            );
        }
        (Err(status), Outcome::Refused(code, phrase)) => {
            assert!(
                status.code == *code && status.message.contains(phrase),
                "{status:?} is not {code} {phrase}"
            );
        }
        (Ok((object, _)), Outcome::Refused(_, phrase)) => {
            panic!("expected {phrase:?}, but admitted {object}")
        }
        (Err(status), Outcome::Has(pointer, _)) => panic!("expected {pointer}, but got {status:?}"),
    }
}

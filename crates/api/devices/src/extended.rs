//! The claim through which devices serve a pod's extended resources.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::inventory::Inventory;
use crate::spec::{ClaimSpec, ExactRequest, Request};
use crate::text::Text;

/// What one container requests.
#[derive(Clone, PartialEq)]
pub struct ContainerRequests {
    /// The container's name.
    pub name: Text,
    /// Whether it is an init container that ends before the next starts.
    pub is_brief: bool,
    /// All of its resources, sorted by name.
    pub amounts: Vec<(Text, i64)>,
}

/// An entry of a pod's `status.extendedResourceClaimStatus.requestMappings`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestMapping {
    container_name: Text,
    resource_name: Text,
    request_name: Text,
}

/// The requests for a pod's extended resources, and which container gets the devices of which.
#[derive(Default)]
#[allow(missing_docs)]
pub struct ExtendedClaim {
    pub spec: ClaimSpec,
    pub mappings: Vec<RequestMapping>,
}

/// One container's need of one resource.
struct Need<'a> {
    container: &'a ContainerRequests,
    request: Text,
    count: i64,
}

impl ExtendedClaim {
    /// For those resources of the pod that have a class, and that `is_from_devices` accepts.
    /// `containers` start with the init containers.
    pub fn new(
        containers: &[ContainerRequests],
        inventory: &Inventory,
        is_from_devices: impl Fn(&str) -> bool,
    ) -> Self {
        let amounts = containers.iter().flat_map(|it| &it.amounts);
        let resources: BTreeSet<_> = amounts.map(|(name, _)| name).collect();

        let mut claim = Self::default();
        for resource in resources.into_iter().filter(|it| is_from_devices(it)) {
            if let Some(class) = inventory.class_behind(resource) {
                claim.add(containers, resource, class);
            }
        }

        claim
            .spec
            .devices
            .requests
            .sort_by(|one, other| one.name.cmp(&other.name));
        claim
    }

    /// The `spec` of the ResourceClaim.
    pub fn written_spec(&self) -> Value {
        let written = |request: &Request| {
            let exact = request.exactly.as_ref()?;
            let exactly = json!({
                "deviceClassName": exact.device_class_name,
                "allocationMode": "ExactCount",
                "count": exact.count,
            });
            Some(json!({"name": request.name, "exactly": exactly}))
        };
        let requests: Vec<_> = self
            .spec
            .devices
            .requests
            .iter()
            .filter_map(written)
            .collect();
        json!({"devices": {"requests": requests}})
    }

    fn add(&mut self, containers: &[ContainerRequests], resource: &Text, class: &Text) {
        let needs: Vec<_> = (containers.iter().enumerate())
            .filter_map(|(position, container)| {
                let index = container
                    .amounts
                    .iter()
                    .position(|(name, count)| name == resource && *count > 0)?;
                Some(Need {
                    container,
                    request: format!("container-{position}-request-{index}").into(),
                    count: container.amounts[index].1,
                })
            })
            .collect();

        let mut map = |container: &ContainerRequests, request: &Text| {
            self.mappings.push(RequestMapping {
                container_name: container.name.clone(),
                resource_name: resource.clone(),
                request_name: request.clone(),
            });
        };

        let mut requests = Vec::new();
        for need in needs.iter().filter(|it| !it.container.is_brief) {
            map(need.container, &need.request);
            requests.push((&need.request, need.count));
        }

        // An init container borrows the devices of those that start after it. For what they lack,
        // all init containers share one request.
        let lenders =
            |position: usize| needs[position..].iter().filter(|it| !it.container.is_brief);
        let brief = || {
            needs
                .iter()
                .enumerate()
                .filter(|(_, it)| it.container.is_brief)
        };
        let extra = brief()
            .map(|(position, need)| {
                (
                    &need.request,
                    need.count - lenders(position).map(|it| it.count).sum::<i64>(),
                )
            })
            .filter(|(_, lacking)| *lacking > 0)
            .min_by_key(|(_, lacking)| -lacking);

        for (position, need) in brief() {
            let mut lacking = need.count;
            for (request, count) in lenders(position)
                .map(|it| (&it.request, it.count))
                .chain(extra)
            {
                if lacking > 0 {
                    map(need.container, request);
                    lacking -= count;
                }
            }
        }

        for (name, count) in requests.into_iter().chain(extra) {
            let exact = ExactRequest {
                device_class_name: class.clone(),
                count: count as usize,
                ..ExactRequest::default()
            };
            self.spec.devices.requests.push(Request {
                name: name.clone(),
                exactly: Some(exact),
                first_available: Vec::new(),
            });
        }
    }
}

//! Reads the three metrics APIs: resource, custom and external.

use std::sync::Arc;

use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use skiff_meta::well_known::USAGE_EPOCH_HEADER;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Api, ApiError, Connection, Resource, Time};
use tokio::sync::Mutex;

use super::model::{Milli, NamedSource, Pod, PodMetrics, Reference};

const POD_METRICS: Resource = Resource::new("metrics.k8s.io/v1beta1", "PodMetrics", "pods");
const CUSTOM: &str = "custom.metrics.k8s.io";
/// What is read of an answer is the same in both.
const CUSTOM_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One value of a custom or an external metric.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetricValue {
    #[serde(default)]
    pub(super) described_object: Reference,
    pub(super) value: Milli,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// What some pods use. Only simulated nodes give the two headers.
#[derive(Clone)]
pub(super) struct Usage {
    pub(super) samples: Arc<[PodMetrics]>,
    pub(super) tag: Option<HeaderValue>,
    epoch: Option<HeaderValue>,
}

pub(super) struct MetricsClient {
    connection: Connection,
    /// That of the last answer, and when it was asked for.
    last_epoch: Mutex<(Option<HeaderValue>, Time)>,
}

impl MetricsClient {
    pub(super) fn new(connection: &Connection) -> Self {
        Self {
            connection: connection.clone(),
            last_epoch: Mutex::default(),
        }
    }

    pub(super) async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Pod>, ApiError> {
        Api::new(&self.connection, PODS)
            .list(namespace, selector)
            .await
    }

    /// `known` is the last answer about the same pods.
    pub(super) async fn resource_usage(
        &self,
        namespace: &str,
        selector: &str,
        known: Option<Usage>,
    ) -> Result<Usage, String> {
        // Autoscalers that are due in the same second share one question. The others wait for its answer here.
        let now = Time::now();
        let mut last_epoch = None;
        if let Some(known) = known.as_ref().filter(|known| known.epoch.is_some()) {
            let last = self.last_epoch.lock().await;
            if last.1 != now {
                last_epoch = Some(last);
            } else if last.0 == known.epoch {
                return Ok(known.clone());
            }
        }

        let usage = self.read_usage(namespace, selector, known).await;
        if let Some(mut last) = last_epoch {
            *last = (usage.as_ref().ok().and_then(|it| it.epoch.clone()), now);
        }
        usage.map_err(|error| unreadable("resource", &error))
    }

    async fn read_usage(
        &self,
        namespace: &str,
        selector: &str,
        known: Option<Usage>,
    ) -> Result<Usage, ApiError> {
        let path = POD_METRICS.collection_path(namespace) + &query(&[("labelSelector", selector)]);
        let known_tag = known.as_ref().and_then(|known| known.tag.as_ref());
        let answer = self.connection.get_if_changed(&path, known_tag).await?;

        let samples = match known {
            Some(known) if answer.status() == StatusCode::NOT_MODIFIED => known.samples,
            _ => {
                let list: List<PodMetrics> = skiff_runtime::from_json(answer.body())?;
                list.items.unwrap_or_default().into()
            }
        };
        Ok(Usage {
            samples,
            tag: answer.headers().get(ETAG).cloned(),
            epoch: answer.headers().get(USAGE_EPOCH_HEADER).cloned(),
        })
    }

    /// The metric's value for each pod that has one.
    pub(super) async fn of_pods(
        &self,
        namespace: &str,
        selector: &str,
        source: &NamedSource,
    ) -> Result<Vec<MetricValue>, String> {
        self.custom(namespace, "pods/*", selector, source).await
    }

    pub(super) async fn of_object(
        &self,
        namespace: &str,
        resource: &Resource,
        source: &NamedSource,
    ) -> Result<Milli, String> {
        // Only the autoscaler's own namespace can be asked about, whichever it names.
        let name = utf8_percent_encode(&source.described_object.name, ESCAPED);
        let object = match (resource.group(), &*resource.plural) {
            ("", "namespaces") => "metrics".into(),
            ("", plural) => format!("{plural}/{name}"),
            (group, plural) => format!("{plural}.{group}/{name}"),
        };

        match &self.custom(namespace, &object, "", source).await?[..] {
            [only] => Ok(only.value),
            several => Err(format!(
                "the custom metrics API returned {} values for one object",
                several.len()
            )),
        }
    }

    /// The sum over all series that the metric's selector picks.
    pub(super) async fn external(
        &self,
        namespace: &str,
        source: &NamedSource,
    ) -> Result<Milli, String> {
        // The name stands where a resource would, and Kubernetes' client writes those in lower case.
        let name = source.metric.name.to_lowercase();
        let path = format!(
            "/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{}{}",
            utf8_percent_encode(&name, ESCAPED),
            query(&[("labelSelector", &source.metric.selector()?)])
        );

        let series = self.values("external", &path).await?;
        Ok(Milli(series.iter().map(|one| one.value.0).sum()))
    }

    async fn custom(
        &self,
        namespace: &str,
        objects: &str,
        selector: &str,
        source: &NamedSource,
    ) -> Result<Vec<MetricValue>, String> {
        let path = format!(
            "/apis/{CUSTOM}/{}/namespaces/{namespace}/{objects}/{}{}",
            self.custom_version().await?,
            utf8_percent_encode(&source.metric.name, ESCAPED),
            query(&[
                ("labelSelector", selector),
                ("metricLabelSelector", &source.metric.selector()?),
            ])
        );
        self.values("custom", &path).await
    }

    /// The version that the server prefers among those that can be read.
    async fn custom_version(&self) -> Result<&'static str, String> {
        let group: Value = match self.connection.get_json(&format!("/apis/{CUSTOM}")).await {
            Err(error) if error.is_not_found() => Value::Null,
            answer => answer.map_err(|error| unreadable("custom", &error))?,
        };

        let others = group["versions"].as_array().into_iter().flatten();
        let mut served = [&group["preferredVersion"]].into_iter().chain(others);
        let known = |served: &Value| {
            CUSTOM_VERSIONS
                .into_iter()
                .find(|it| served["version"] == *it)
        };
        served.find_map(known).ok_or_else(|| {
            let why = format!("no custom metrics API ({CUSTOM}) registered");
            unreadable("custom", &why)
        })
    }

    async fn values(&self, api: &str, path: &str) -> Result<Vec<MetricValue>, String> {
        let answer = self.connection.get_json::<List<MetricValue>>(path).await;
        let list = answer.map_err(|error| unreadable(api, &error))?;

        let values = list.items.filter(|values| !values.is_empty());
        values.ok_or_else(|| format!("no metrics returned from {api} metrics API"))
    }
}

fn unreadable(api: &str, why: &impl std::fmt::Display) -> String {
    format!("unable to fetch metrics from {api} metrics API: {why}")
}

fn query(parameters: &[(&str, &str)]) -> String {
    let mut query = String::new();
    for (name, value) in parameters.iter().filter(|(_, value)| !value.is_empty()) {
        let separator = if query.is_empty() { '?' } else { '&' };
        query += &format!("{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
    }
    query
}

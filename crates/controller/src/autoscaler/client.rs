//! Reads the three metrics APIs: resource, custom and external.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Api, ApiError, Connection, Resource};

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
struct MetricValueList {
    items: Option<Vec<MetricValue>>,
}

pub(super) struct MetricsClient(pub(super) Connection);

impl MetricsClient {
    pub(super) async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Pod>, ApiError> {
        Api::new(&self.0, PODS).list(namespace, selector).await
    }

    pub(super) async fn resource_usage(
        &self,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<PodMetrics>, String> {
        let api = Api::new(&self.0, POD_METRICS);
        let samples = api.list(namespace, selector).await;
        samples.map_err(|error| unreadable("resource", &error))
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
        let group: Value = match self.0.get_json(&format!("/apis/{CUSTOM}")).await {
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
        let answer = self.0.get_json::<MetricValueList>(path).await;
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

//! Asks the apiserver what a pod's ServiceAccount may create.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;
use skiff_runtime::{Api, ApiError, Key, Meta, Resource, Text};

use super::StandIns;

const REVIEWS: Resource = Resource::new(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);
const ROLE_BINDINGS: Resource = Resource::new(
    "rbac.authorization.k8s.io/v1",
    "RoleBinding",
    "rolebindings",
);

#[derive(Deserialize)]
struct RoleBinding {
    metadata: Meta,
    subjects: Option<Vec<Subject>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    namespace: Text,
    name: Text,
}

impl StandIns {
    /// An empty namespace stands for all of them, or for the cluster scope.
    pub(super) async fn may_create(
        &self,
        account: &Key,
        resource: &Resource,
        namespace: &str,
    ) -> Result<bool, ApiError> {
        let groups = [
            "system:authenticated",
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{}", account.namespace),
        ];
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", account.namespace, account.name),
            "groups": groups,
            "resourceAttributes": {
                "verb": "create",
                "group": resource.group(),
                "resource": resource.plural,
                "namespace": namespace,
            },
        }});

        let answer = Api::new(&self.connection, REVIEWS).review(&review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    /// Where the account may have rights: everywhere, at home, and where a RoleBinding names it.
    pub(super) async fn scopes_of(&self, account: &Key) -> Result<BTreeSet<Text>, ApiError> {
        let bindings: Vec<RoleBinding> = Api::new(&self.connection, ROLE_BINDINGS)
            .list("", "")
            .await?;

        let is_it = |subject: &Subject| {
            subject.namespace == account.namespace && subject.name == account.name
        };
        let bound = bindings
            .into_iter()
            .filter(|binding| binding.subjects.iter().flatten().any(is_it));

        let usual = [Text::default(), account.namespace.clone()];
        Ok(bound
            .map(|binding| binding.metadata.namespace)
            .chain(usual)
            .collect())
    }
}

//! The pod informer's item, which keeps more of a pod on a real runtime than on a simulated one.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use skiff_runtime::{Meta, Object, Term};

use super::model::{Annotations, Pod};
use crate::runtime::Runtime;

/// Reads as much of a pod as the runtime needs.
pub(crate) struct Watched<R>(pub(super) Arc<Pod>, PhantomData<R>);

impl<'de, R: Runtime> Deserialize<'de> for Watched<R> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let pod = if R::REAL {
            Pod::with_manifest(Value::deserialize(input)?).map_err(D::Error::custom)?
        } else {
            Pod::deserialize(input)?
        };
        Ok(Self(Arc::new(pod), PhantomData))
    }
}

impl<R> Deref for Watched<R> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.0
    }
}

impl<R: Runtime> Object for Watched<R> {
    type Annotations = Annotations;

    fn meta(&self) -> &Meta<Annotations> {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        let needs = self
            .spec
            .needs
            .iter()
            .map(|need| Term::Refers(need.source.noun(), need.key(&self.metadata)));
        needs.chain([Term::Node(self.node.clone())]).collect()
    }
}

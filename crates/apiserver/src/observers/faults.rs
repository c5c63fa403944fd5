//! Lets injected faults fire on a request for a resource.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use skiff_auth::User;
use skiff_meta::Status;

use super::Checkpoint;
use crate::faults::{Delivery, FaultTarget, Faults, WatchFault};
use crate::web::reply::Response;
use crate::web::{Request, Verb};

pub(super) struct FaultObserver<'a> {
    faults: &'a Arc<Faults>,
    request: &'a Request<'a>,
    loses_reply: AtomicBool,
}

impl<'a> FaultObserver<'a> {
    pub(super) fn new(faults: &'a Arc<Faults>, request: &'a Request<'a>) -> Self {
        Self {
            faults,
            request,
            loses_reply: AtomicBool::new(false),
        }
    }

    /// Each request meets the rules once: as soon as the name of its object is known.
    pub(super) async fn checkpoint(
        &self,
        user: &User,
        checkpoint: Checkpoint<'_>,
    ) -> Result<(), Status> {
        let Some(info) = &self.request.info else {
            return Ok(());
        };

        let is_named_in_body = info.verb == Verb::Create && info.name.is_empty();
        let name = match checkpoint {
            Checkpoint::Routed { is_proxied } if is_proxied || !is_named_in_body => {
                self.request.object_name().to_owned()
            }
            Checkpoint::BodyRead { name } if is_named_in_body => name()?,
            _ => return Ok(()),
        };

        if self
            .faults
            .inject(FaultTarget::new(user, info, name))
            .await?
            == Delivery::Lost
        {
            self.loses_reply.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(super) fn watch_started(&self, user: &User) -> Option<Box<WatchFault>> {
        let info = self.request.info.as_ref()?;
        let target = FaultTarget::new(user, info, self.request.object_name().to_owned());
        Some(Box::new(self.faults.register_watch(target)))
    }

    pub(super) fn finish(self, response: &mut Response) {
        if self.loses_reply.into_inner() {
            response.extensions_mut().insert(skiff_serving::HangUp);
        }
    }
}

//! Says on a claim that has been enlarged that its volume's own driver has to follow.

use skiff_runtime::Event;

use crate::manager::{Manager, Watched};
use crate::model::Claim;

pub(crate) fn start(manager: &mut Manager) {
    let recorder = manager.recorder.named("volume_expand");
    manager
        .shared_informer::<Claim>()
        .on_change(move |old, new| {
            let Some((old, new)) = old
                .zip(new)
                .filter(|(_, new)| &*new.status.phase == "Bound")
            else {
                return;
            };

            if new.spec.resources.requests.bytes()
                > old
                    .spec
                    .resources
                    .requests
                    .bytes()
                    .max(new.status.capacity.bytes())
            {
                let event = Event::normal(
                    "ExternalExpanding",
                    "waiting for an external controller to expand this PVC",
                );
                recorder.record(&Claim::RESOURCE, &new.metadata, event);
            }
        });
}

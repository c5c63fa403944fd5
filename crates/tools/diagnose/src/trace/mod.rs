//! `trace`: what became of a change, from the request to the last pod that is Ready.

mod apply;
mod events;
mod journal;
mod manifests;
mod page;
mod text;
mod timeline;
mod watches;

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use skiff_runtime::if_found;

pub use self::apply::{Applier, Conflicts, Refusal};
use self::journal::{Journal, Root};
pub use self::manifests::Manifests;
pub use self::text::Printer;
use self::timeline::Source;
pub use self::timeline::Timeline;
use self::watches::Watches;
use crate::kinds::{NAMESPACES, label, object_path};
use crate::{Cluster, Error, Health, Subject, why};

/// How often a trace that is followed is brought up to date. Its times do not depend on this.
const TICK: Duration = Duration::from_millis(100);
const NO_JOURNAL: &str = "this cluster keeps no journal (skiff's apiserver does, with --journal)";

/// The latest change to an object, from the journal of skiff's apiserver.
pub async fn trace(cluster: &Cluster, subject: &Subject) -> Result<Timeline, Error> {
    let kind = subject.kind(cluster).await?;
    let namespace = kind.scope(&cluster.namespace);
    let object = label(&kind.resource.kind, &subject.name);
    let Some(mut journal) = Journal::open(cluster).await? else {
        return Err(Error::Input(format!(
            "{NO_JOURNAL}, so a past change cannot be traced; `skiff trace -f FILE` follows a new one"
        )));
    };

    let current = if_found(
        cluster
            .get::<Value>(&object_path(&kind.resource, namespace, &subject.name))
            .await,
    )?;
    let uid = current
        .as_ref()
        .and_then(|it| it["metadata"]["uid"].as_str())
        .unwrap_or_default();

    let mut timeline = Timeline::new(Source::Journal, vec![object.clone()]);
    journal
        .latest(
            Root::new(&kind.resource, namespace, &subject.name, uid),
            &mut timeline,
        )
        .await?;

    if timeline.entries.is_empty() {
        return Err(Error::Input(match current {
            Some(_) => format!(
                "the journal has no change to {object}: the last was before the apiserver started, or has made way for newer ones"
            ),
            None => format!(
                "{object} does not exist, and the journal has no request for it; check the name and -n"
            ),
        }));
    }

    timeline.end_at_rest();
    Ok(timeline)
}

/// Applies manifests and follows them into a [`Timeline`].
pub struct Follower<'f> {
    /// Where they go.
    pub cluster: &'f Cluster,
    /// What to do about fields that others manage.
    pub conflicts: Conflicts,
    /// How long to wait for the objects to be healthy.
    pub timeout: Duration,
}

/// What fills the timeline.
enum Recorder<'f> {
    Journal(Journal<'f>),
    Watches(Watches<'f>),
}

impl<'f> Recorder<'f> {
    /// The journal, if the server keeps one.
    async fn open(cluster: &'f Cluster, timeline: &mut Timeline) -> Result<Self, Error> {
        if let Some(journal) = Journal::open(cluster).await? {
            return Ok(Self::Journal(journal));
        }

        timeline.source = Source::Watches;
        timeline.note(format!(
                    "{NO_JOURNAL}, so the times are when watches reported each write. Missing: who wrote, authorization, \
                     admission plugins and webhooks, validation, the store, and the scheduler's runners-up"
                ));
        Ok(Self::Watches(Watches::new(cluster)))
    }
}

impl Follower<'_> {
    /// Ends when all is healthy, or something will not be. `grown` is called whenever the timeline
    /// may have. If the future is dropped or fails, the timeline holds what was seen until then.
    pub async fn follow(
        &self,
        manifests: &Manifests,
        timeline: &mut Timeline,
        mut grown: impl FnMut(&Timeline),
    ) -> Result<(), Error> {
        let cluster = self.cluster;
        let mut kinds = apply::Kinds::default();
        kinds.check(cluster, manifests).await?;

        let mut recorder = Recorder::open(cluster, timeline).await?;
        let targets = self
            .apply_all(manifests, &mut kinds, &mut recorder, timeline)
            .await?;

        let mut waits: FuturesUnordered<_> = targets
            .iter()
            .map(|it| why::await_health(cluster, it, self.timeout, |_| {}))
            .collect();
        let verdict = async {
            let mut doubts = Vec::new();
            while let Some(diagnosis) = waits.next().await.transpose()? {
                match diagnosis.lack_of_rule() {
                    Some(doubt) => doubts.push(doubt),
                    None if diagnosis.health == Health::Healthy => {}
                    None => return Ok((Some(diagnosis), doubts)),
                }
            }
            Ok::<_, Error>((None, doubts))
        };

        let mut verdict = std::pin::pin!(verdict);
        let mut outcome = None;
        loop {
            // One more tick after the verdict takes in the writes that were on their way.
            let is_last = outcome.is_some();
            tokio::select! {
                ended = &mut verdict, if !is_last => outcome = Some(ended),
                () = tokio::time::sleep(TICK) => {}
            }

            match &mut recorder {
                Recorder::Journal(journal) => journal.poll(timeline).await?,
                Recorder::Watches(watches) => watches.poll(timeline),
            }

            grown(timeline);
            if let Some(ended) = outcome.take_if(|_| is_last) {
                let (diagnosis, doubts) = ended?;
                timeline.diagnosis = diagnosis;
                doubts.into_iter().for_each(|doubt| timeline.note(doubt));
                return Ok(());
            }
        }
    }

    /// Returns the objects whose health is worth waiting for.
    async fn apply_all(
        &self,
        manifests: &Manifests,
        kinds: &mut apply::Kinds,
        recorder: &mut Recorder<'_>,
        timeline: &mut Timeline,
    ) -> Result<Vec<why::Target>, Error> {
        let cluster = self.cluster;
        let mut targets = Vec::new();
        for manifest in &manifests.0 {
            let kind = kinds.find(cluster, manifest, manifests).await?;
            let namespace = kind
                .scope(manifest.namespace().unwrap_or(&cluster.namespace))
                .to_owned();

            if let Recorder::Watches(watches) = recorder {
                watches
                    .cover(
                        kind.has_status.then_some(&kind.resource),
                        &namespace,
                        timeline,
                    )
                    .await;
            }

            let applied =
                apply::apply(cluster, &kind, &namespace, manifest, self.conflicts).await?;
            timeline.objects.push(applied.entry.object.clone());
            for warning in &applied.warnings {
                timeline.note(format!("{}: {warning}", applied.entry.object));
            }

            if applied.entry.refused {
                timeline.refusals.push(applied.entry.detail.clone());
            } else if kind.has_status && kind.resource != NAMESPACES {
                targets.push(why::Target::awaiting(
                    kind.clone(),
                    &namespace,
                    &applied.name,
                ));
            }

            match recorder {
                Recorder::Journal(journal) => journal.add(
                    Root::new(&kind.resource, &namespace, &applied.name, &applied.uid),
                    applied.entry,
                    kind.has_status,
                ),
                Recorder::Watches(watches) => watches.add(applied),
            }
        }

        Ok(targets)
    }
}

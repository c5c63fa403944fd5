//! The workload and the checker catch each bug that is planted around a real apiserver.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use skiff_apiserver::{Backend, Config, KeyPair};

use crate::check::{Rule, check};
use crate::client::Client;
use crate::history::{Answer, CallId, Event, Key, Page, Request, Revision};
use crate::server::{Events, Server, Stop};
use crate::site::{TIMEOUT, kubeconfig, write_token};
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    None,
    /// Not a bug: a write is stored and its answer is lost.
    LostAnswer,
    StaleRead,
    StaleList,
    LostWrite,
    DoubledWrite,
    UnknownAsRefused,
    IgnoredVersion,
    SkippedEvent,
    RepeatedEvent,
    SwappedEvents,
    TornPages,
}

struct Broken {
    real: Client,
    bug: Bug,
    last_reads: RefCell<HashMap<Key, Answer>>,
    last_list: Cell<Option<(Page, String)>>,
}

impl Server for Broken {
    async fn call(&self, id: CallId, key: Key, request: &Request, _: Duration) -> Answer {
        let real =
            async |request: &Request| Server::call(&self.real, id, key, request, TIMEOUT).await;

        match (self.bug, request) {
            _ if !id.is_multiple_of(3) => real(request).await,
            (Bug::StaleRead, Request::Get) => {
                let fresh = real(request).await;
                self.last_reads
                    .borrow_mut()
                    .insert(key, fresh.clone())
                    .unwrap_or(fresh)
            }
            (Bug::LostWrite, Request::Patch) => match real(request).await {
                Answer::Done(written) => {
                    let path = format!("PATCH /api/v1/namespaces/default/serviceaccounts/k{key}");
                    let entry = format!("/imagePullSecrets/{}", written.trail.len() - 1);
                    let _ = self
                        .real
                        .call(&path, &serde_json::json!([{"op": "remove", "path": entry}]))
                        .await;
                    Answer::Done(written)
                }
                other => other,
            },
            (Bug::DoubledWrite, Request::Patch) => {
                tokio::join!(real(request), real(request));
                Answer::Unknown
            }
            (Bug::LostAnswer | Bug::UnknownAsRefused, _) => {
                real(request).await;
                if self.bug == Bug::LostAnswer {
                    Answer::Unknown
                } else {
                    Answer::Unavailable
                }
            }
            (Bug::IgnoredVersion, Request::Update(_)) => real(&Request::Patch).await,
            _ => real(request).await,
        }
    }

    async fn page(&self, token: &str) -> Result<(Page, String), Stop> {
        let (mut page, next) = self.real.page(token).await?;
        if self.bug == Bug::StaleList && token.is_empty() {
            return Ok(self
                .last_list
                .replace(Some((page.clone(), next.clone())))
                .unwrap_or((page, next)));
        }

        for (key, version) in page
            .items
            .iter_mut()
            .filter(|_| self.bug == Bug::TornPages && !token.is_empty())
        {
            if let Answer::Done(newest) =
                Server::call(&self.real, 0, *key, &Request::Get, TIMEOUT).await
            {
                *version = newest;
            }
        }

        Ok((page, next))
    }

    async fn watch(&self, after: Option<Revision>) -> Result<Events, Stop> {
        let bug = self.bug;
        let mut held = None;
        let tamper = move |event: Result<Event, Stop>| {
            let hit = after.is_some()
                && matches!(&event, Ok(Event::Modified(_, it)) if it.revision.is_multiple_of(5));

            futures::stream::iter(match bug {
                Bug::SkippedEvent if hit => Vec::new(),
                Bug::RepeatedEvent if hit => vec![event.clone(), event],
                Bug::SwappedEvents if hit => held.replace(event).into_iter().collect(),
                _ => [event].into_iter().chain(held.take()).collect(),
            })
        };

        Ok(self.real.watch(after).await?.flat_map(tamper).boxed_local())
    }
}

async fn broken_rule(bug: Bug) -> Option<Rule> {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(folder.path().join("apiserver.crt"), made.cert.pem()).unwrap();
    let pair = KeyPair {
        certificate_pem: made.cert.pem().into(),
        key_pem: made.signing_key.serialize_pem().into(),
    };

    let store = Backend::embedded(folder.path().join("data"));
    let mut config = Config::new(([127, 0, 0, 1], 0).into(), store, pair);
    let token = write_token(folder.path()).unwrap();
    config.token_file = Some(folder.path().join("tokens.csv"));

    let server = skiff_apiserver::Server::start(config).await.unwrap();
    let real = Client::new(&kubeconfig(folder.path(), server.address().port(), &token))
        .await
        .unwrap();

    let broken = Broken {
        real,
        bug,
        last_reads: RefCell::default(),
        last_list: Cell::default(),
    };
    let workload = Workload::new(vec![broken], Duration::from_millis(4));
    workload.run(1, workload.writes(0, 120)).await.unwrap();
    server.stop().await;
    check(&workload.into_history())
        .err()
        .map(|violation| violation.rule)
}

#[tokio::test]
async fn a_sound_store_passes_even_if_answers_are_lost() {
    for bug in [Bug::None, Bug::LostAnswer] {
        assert_eq!(broken_rule(bug).await, None, "{bug:?}");
    }
}

#[tokio::test]
async fn each_broken_store_is_caught() {
    let cases = [
        (Bug::StaleRead, Rule::Linearizable),
        (Bug::StaleList, Rule::Linearizable),
        (Bug::LostWrite, Rule::OneHistory),
        (Bug::DoubledWrite, Rule::Once),
        (Bug::UnknownAsRefused, Rule::Refusal),
        (Bug::IgnoredVersion, Rule::OneHistory),
        (Bug::SkippedEvent, Rule::Watch),
        (Bug::RepeatedEvent, Rule::Watch),
        (Bug::SwappedEvents, Rule::Watch),
        (Bug::TornPages, Rule::Snapshot),
    ];
    for (bug, rule) in cases {
        assert_eq!(broken_rule(bug).await, Some(rule), "{bug:?}");
    }
}

//! References to the requests of a claim.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_release::Release;

use super::formats;
use super::lists::{MAX_ITEMS, distinct};
use crate::Cursor;

/// The names by which the rest of a claim may refer to its requests: `request` and `request/choice`.
pub(super) struct Requests<'a>(HashSet<(&'a str, Option<&'a str>)>);

impl<'a> Requests<'a> {
    pub(super) fn of(devices: Cursor<'a>) -> Self {
        let names = devices.get("requests").items().flat_map(|request| {
            let choices = request
                .get("firstAvailable")
                .items()
                .map(|choice| Some(choice.get("name").str()));
            choices
                .chain([None])
                .map(move |choice| (request.get("name").str(), choice))
        });
        Self(names.collect())
    }

    pub(super) fn validate_reference(&self, reference: Cursor) {
        let name = reference
            .str()
            .split_once('/')
            .map_or((reference.str(), None), |(name, choice)| {
                (name, Some(choice))
            });
        let is_well_formed = reference
            .str()
            .split('/')
            .all(|part| names::dns_label(part).is_empty());

        if !is_well_formed || !self.0.contains(&name) {
            reference.invalid(
                "must name a request of the claim, or one of its subrequests as request/subrequest",
            );
        }
    }

    pub(super) fn validate_references(&self, references: Cursor, release: Release) {
        distinct(references, MAX_ITEMS, release)
            .for_each(|reference| self.validate_reference(reference));
    }

    pub(super) fn validate_configuration(&self, configuration: Cursor, release: Release) {
        self.validate_references(configuration.get("requests"), release);
        formats::validate_configuration(configuration, release);
    }
}

//! Nodes by zone: a card with its pods for each of a few, and a tile for each of many.

use std::fmt::Write;

use percent_encoding::utf8_percent_encode;

use super::{Links, gauge, level, more};
use crate::html::escaped;
use crate::kinds::SEGMENT;
use crate::picture::headroom::group_name;
use crate::picture::{Amounts, Node, NodeState, Picture, Pod, PodState, amount, amounts};
use crate::wording::count;

/// A cluster with more nodes gets tiles.
const MOST_CARDS: usize = 18;
/// A card with more pods shows them without their names.
const MOST_NAMED_PODS: usize = 12;
const MOST_PODS_ON_A_CARD: usize = 500;
const MOST_PENDING: usize = 40;

pub(super) fn by_zone(picture: &Picture, links: Links) -> String {
    if picture.nodes.is_empty() {
        return String::new();
    }

    let has_cards = picture.nodes.len() <= MOST_CARDS;
    let resources = picture.headroom.resources();
    let mut out = String::from(legend(has_cards));
    out += "<div class=\"zones\">\n";

    for zone in picture.nodes.chunk_by(|one, other| one.zone == other.zone) {
        let name = escaped(&group_name("zone", &zone[0].zone));
        let size = count(zone.len(), "node");
        let _ = writeln!(
            out,
            "<div class=\"zone\"><h3>{name} <small>{size}</small></h3>"
        );

        if has_cards {
            out += "<div class=\"cards\">\n";
            out.extend(
                zone.iter()
                    .map(|node| card(node, &resources, MOST_NAMED_PODS, links)),
            );
            out += "</div>";
        } else {
            write_tiles(
                zone,
                picture.headroom.pools.len() > 1,
                &resources,
                links,
                &mut out,
            );
        }
        out += "</div>\n";
    }
    out + "</div>\n"
}

fn legend(has_cards: bool) -> &'static str {
    if has_cards {
        "<p class=\"legend\">Bars show what is requested. Pods: <b class=\"good\">Ready</b> \
         <b class=\"bad\">not ready</b> <b class=\"off\">terminating</b></p>\n"
    } else {
        "<p class=\"legend\">Each tile is a node, filled by its fullest resource: \
         <b class=\"roomy\">under 75%</b> <b class=\"tight\">under 90%</b> <b class=\"full\">more</b> \
         <b class=\"bad\">not ready</b> <b class=\"off\">cordoned or unknown</b> \
         A dot marks a pod that is not ready.</p>\n"
    }
}

fn write_tiles(zone: &[Node], has_pools: bool, resources: &[&str], links: Links, out: &mut String) {
    for pool in zone.chunk_by(|one, other| one.pool == other.pool) {
        if has_pools {
            let name = escaped(&group_name("pool", &pool[0].pool));
            let _ = writeln!(out, "<p class=\"note\">{name}</p>");
        }
        *out += "<div class=\"tiles\">\n";
        out.extend(pool.iter().map(|node| tile(node, resources, links)));
        *out += "</div>";
    }
}

/// The class and the word for a node that takes no pods.
fn trouble(node: &Node) -> Option<(&'static str, &'static str)> {
    match node.state {
        NodeState::Ready => None,
        NodeState::Cordoned => Some(("off", "cordoned")),
        NodeState::NotReady => Some(("bad", "not ready")),
        NodeState::Unknown => Some(("off", "unknown")),
    }
}

fn offered<'r>(node: &Node, resources: &[&'r str]) -> Vec<&'r str> {
    let is_offered = |resource: &&str| node.allocatable.contains_key(*resource);
    resources.iter().copied().filter(is_offered).collect()
}

fn tile(node: &Node, resources: &[&str], links: Links) -> String {
    let fullness = node.fullness();
    let mut class = level(fullness).to_owned();
    let mut title = node.name.clone();

    if let Some((mood, word)) = trouble(node) {
        class = mood.into();
        let _ = write!(title, ", {word}");
    }
    for resource in offered(node, resources) {
        let _ = write!(title, ", {resource} {}%", node.percent(resource));
    }

    let unready = node
        .pods
        .iter()
        .filter(|pod| pod.state == PodState::NotReady);
    if let unready @ 1.. = unready.count() {
        class += " dotted";
        let _ = write!(title, ", {} not ready", count(unready, "pod"));
    }

    format!(
        "<a class=\"tile {class}\" style=\"--fill:{fullness}%\" title=\"{}\"{}></a>\n",
        escaped(&title),
        href(links, "node", &[&node.name]),
    )
}

/// It names its pods unless they are more than `most_named`.
pub(in crate::picture) fn card(
    node: &Node,
    resources: &[&str],
    most_named: usize,
    links: Links,
) -> String {
    let (class, word) = trouble(node).unwrap_or_default();
    let mut out = format!(
        "<article class=\"card {class}\"><h3><a{}>{}</a> <small>{}</small> <em>{word}</em></h3><div class=\"gauges\">",
        href(links, "node", &[&node.name]),
        escaped(&node.name),
        escaped(&node.pool),
    );

    for resource in offered(node, resources) {
        let _ = write!(
            out,
            "<span>{}</span>{}<span>{} / {}</span>",
            escaped(resource),
            gauge(node.percent(resource)),
            amount(resource, amounts::of(&node.requested, resource)),
            amount(resource, amounts::of(&node.allocatable, resource)),
        );
    }

    // Those in trouble come first.
    let mut pods: Vec<_> = node.pods.iter().collect();
    pods.sort_by_key(|pod| pod.state);

    let is_named = pods.len() <= most_named;
    out += "</div><div class=\"pods\">\n";
    let shown = pods.iter().take(MOST_PODS_ON_A_CARD);
    out.extend(shown.map(|it| pod(it, is_named, links)));
    out + "</div>" + &more(pods.len(), MOST_PODS_ON_A_CARD, "pod") + "</article>\n"
}

pub(super) fn pending(picture: &Picture, links: Links) -> String {
    let pods = &picture.pending;
    if pods.is_empty() {
        return String::new();
    }

    let mut total = Amounts::new();
    for pod in pods {
        amounts::add(&mut total, &pod.requests, 1);
    }

    let mut out = format!(
        "<p>{} without a node{}</p><div class=\"pods\">\n",
        count(pods.len(), "pod"),
        escaped(&requests(&total)),
    );
    out.extend(
        pods.iter()
            .take(MOST_PENDING)
            .map(|it| pod(it, true, links)),
    );
    out + "</div>" + &more(pods.len(), MOST_PENDING, "pod")
}

fn pod(pod: &Pod, is_named: bool, links: Links) -> String {
    let (class, word) = match pod.state {
        PodState::Pending => ("warn", "Pending"),
        PodState::NotReady => ("bad", "not ready"),
        PodState::Terminating => ("off", "terminating"),
        PodState::Ready => ("good", "Ready"),
    };
    let title = format!(
        "{}/{}, {word}{}",
        pod.namespace,
        pod.name,
        requests(&pod.requests)
    );

    format!(
        "<a class=\"pod {class}\" title=\"{}\"{}>{}</a>\n",
        escaped(&title),
        href(links, "pod", &[&pod.namespace, &pod.name]),
        escaped(if is_named { &pod.name } else { "" }),
    )
}

/// Such as `, requesting cpu 2, memory 1Gi`; empty if nothing is requested.
fn requests(amounts: &Amounts) -> String {
    let asked = amounts.iter().filter(|(name, _)| *name != "pods");
    let words: Vec<_> = asked
        .map(|(name, value)| format!("{name} {}", amount(name, *value)))
        .collect();
    match words.is_empty() {
        true => String::new(),
        false => format!(", requesting {}", words.join(", ")),
    }
}

/// The attribute that leads to an object's own page, if there is one.
fn href(links: Links, kind: &str, names: &[&str]) -> String {
    let Links::Under(root) = links else {
        return String::new();
    };

    let names = names
        .iter()
        .map(|name| format!("/{}", utf8_percent_encode(name, SEGMENT)));
    format!(" href=\"{root}{kind}{}\"", names.collect::<String>())
}

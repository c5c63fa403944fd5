//! What a page must show whatever it is given. `view.rs` in the end-to-end tests uses a browser.

use skiff_runtime::Time;

use super::page;
use crate::picture::{
    Amounts, Cause, Headroom, Mark, Node, NodeState, Picture, Pod, PodState, Sample, Verdict,
};

/// A picture in which every text is `text`.
fn picture(text: &str, nodes: usize) -> Picture {
    let amounts = Amounts::from([("cpu".into(), 1000), (text.into(), 1)]);
    let pod = Pod {
        namespace: text.into(),
        name: text.into(),
        state: PodState::Pending,
        requests: amounts.clone(),
    };
    let node = |index: usize| Node {
        name: text.into(),
        zone: format!("{text}{}", index % 2),
        pool: format!("{text}{}", index % 2),
        state: NodeState::Ready,
        allocatable: amounts.clone(),
        requested: amounts.clone(),
        pods: vec![pod.clone()],
    };
    let sample = |time| Sample {
        time: Time(time),
        requested: amounts.clone(),
        ..Sample::default()
    };
    let cause = Cause {
        phase: text.into(),
        reason: text.into(),
        at: text.into(),
        detail: text.into(),
        fix: Some(text.into()),
        count: 1,
        symptom: false,
        underway: false,
    };

    let nodes: Vec<_> = (0..nodes).map(node).collect();
    Picture {
        title: text.into(),
        verdict: Some(Verdict {
            is_good: true,
            text: text.into(),
        }),
        time: Time(60),
        headroom: Headroom::of(&nodes),
        nodes,
        samples: vec![sample(0), sample(60)],
        pending: vec![pod],
        marks: vec![Mark {
            time: Time(30),
            label: text.into(),
        }],
        causes: vec![cause],
        notes: vec![text.into()],
    }
}

fn with_pending(counts: impl IntoIterator<Item = usize>) -> Picture {
    let sample = |(time, pending)| Sample {
        time: Time(time),
        pending,
        ..Sample::default()
    };
    Picture {
        samples: (0..).zip(counts).map(sample).collect(),
        ..Picture::default()
    }
}

/// The paths of the lines of Pending pods.
fn lines(html: &str) -> Vec<&str> {
    let rests = html.split("class=\"line pending\" d=\"").skip(1);
    rests.filter_map(|rest| rest.split('"').next()).collect()
}

#[test]
fn no_text_changes_the_markup() {
    let markup = |text: &str| -> String {
        let html = page(text, &[picture(text, 2), picture(text, 30)]);
        html.matches(['<', '>', '"', '\x1b']).collect()
    };
    assert_eq!(markup("x\"><script>\x1b"), markup("x"));
}

#[test]
fn a_peak_of_one_second_shows_in_a_day() {
    let day = (0..=86_400).map(|second| if second == 43_210 { 10 } else { 0 });
    let html = page("", &[with_pending(day)]);
    assert_eq!(lines(&html), ["M0 100.0H300V0.0H300V100.0H600"]);
}

#[test]
fn pictures_side_by_side_share_their_scales() {
    let html = page("", &[with_pending([5, 5]), with_pending([10, 10])]);
    assert_eq!(lines(&html), ["M0 50.0H600", "M0 0.0H600"]);
}

//! Samples as charts in SVG: one for each resource, and one for the Pending pods.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::moment;
use crate::html::{escaped, round_step};
use crate::picture::{Picture, Sample, amount, amounts};

/// The size of a chart in its own units. The browser stretches it.
const WIDTH: i64 = 600;
const HEIGHT: f64 = 100.0;
/// The chart that is of no resource.
const PENDING: &str = "Pending pods";
const DAY: i64 = 24 * 3600;
/// Seconds between the labels of a time axis.
const TIME_STEPS: [i64; 14] = [
    1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200,
];

/// The charts, each with the top of its scale. Pictures side by side share them, so that heights
/// can be compared.
pub(super) struct Scales(Vec<(String, i64)>);

/// One line of a chart.
struct Series {
    /// Also its class.
    name: &'static str,
    /// `None` where it was not measured.
    read: fn(&Sample, &str) -> Option<i64>,
}

const OF_A_RESOURCE: [Series; 3] = [
    Series {
        name: "requested",
        read: |sample, resource| Some(amounts::of(&sample.requested, resource)),
    },
    Series {
        name: "used",
        read: |sample, resource| sample.used.get(resource).copied(),
    },
    Series {
        name: "allocatable",
        read: |sample, resource| Some(amounts::of(&sample.allocatable, resource)),
    },
];
const OF_PENDING: [Series; 1] = [Series {
    name: "pending",
    read: |sample, _| Some(sample.pending as i64),
}];

fn series(chart: &str) -> &'static [Series] {
    if chart == PENDING {
        &OF_PENDING
    } else {
        &OF_A_RESOURCE
    }
}

impl Scales {
    pub(super) fn of(pictures: &[Picture]) -> Self {
        let samples = || pictures.iter().flat_map(|picture| &picture.samples);

        let mut charts = vec![PENDING, "cpu", "memory", "pods"];
        for resource in samples().flat_map(|sample| sample.requested.keys()) {
            if !charts.contains(&resource.as_str()) {
                charts.push(resource);
            }
        }

        let scale = |chart: &str| {
            let values = samples().flat_map(|sample| {
                series(chart)
                    .iter()
                    .filter_map(move |it| (it.read)(sample, chart))
            });
            let highest = values.max().unwrap_or_default();

            // A user who may not list nodes has no amounts to chart.
            (highest > 0 || chart == PENDING).then(|| (chart.into(), top(chart, highest)))
        };
        Self(charts.into_iter().filter_map(scale).collect())
    }
}

/// A round amount that is at least `highest`, and whose half is round too.
fn top(chart: &str, highest: i64) -> i64 {
    let (unit, _) = amounts::unit(chart, highest);
    let half = (highest as f64 / unit as f64 / 2.0).max(1.0);
    let step = round_step(half / 10.0).max(1.0);
    (((half / step).ceil() * step * 2.0) as i64).saturating_mul(unit)
}

/// From the first sample to the last, in seconds since 1970.
#[derive(Clone, Copy)]
struct Span {
    start: i64,
    end: i64,
}

impl Span {
    fn x(self, time: i64) -> i64 {
        (time.clamp(self.start, self.end) - self.start) * WIDTH / (self.end - self.start)
    }

    fn percent(self, time: i64) -> f64 {
        self.x(time) as f64 * 100.0 / WIDTH as f64
    }

    /// At most five round times.
    fn ticks(self) -> impl Iterator<Item = (i64, String)> {
        let rough = (self.end - self.start) / 5 + 1;
        let step = TIME_STEPS.into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or((rough / DAY + 1) * DAY);

        // The part of `2027-01-04T11:02:57Z` that tells one tick from the next.
        let part = match step {
            ..60 => 11..19,
            60..43200 => 11..16,
            43200..DAY => 5..16,
            DAY.. => 5..10,
        };

        let first = (self.start + step - 1).div_euclid(step) * step;
        (first..=self.end).step_by(step as usize).map(move |time| {
            let text = moment(skiff_runtime::Time(time));
            (
                time,
                text.get(part.clone()).unwrap_or_default().replace('T', " "),
            )
        })
    }
}

pub(super) fn all(picture: &Picture, scales: &Scales) -> String {
    let span = match &picture.samples[..] {
        [first, .., last] if first.time < last.time => Span {
            start: first.time.0,
            end: last.time.0,
        },
        _ => return String::new(),
    };

    let mut out = String::from(
        "<p class=\"legend\"><b class=\"allocatable\">allocatable</b> <b class=\"requested\">requested</b> ",
    );
    if picture.samples.iter().any(|sample| !sample.used.is_empty()) {
        out += "<b class=\"used\">used</b> ";
    }
    let labels: BTreeSet<_> = picture.marks.iter().map(|mark| &mark.label).collect();
    for label in labels {
        let _ = write!(out, "<b class=\"mark\">{}</b> ", escaped(label));
    }

    out += "Times are UTC.</p><div class=\"charts\">\n";
    for (name, top) in &scales.0 {
        write_chart(picture, name, *top, span, &mut out);
    }
    out + "</div>\n"
}

fn write_chart(picture: &Picture, name: &str, top: i64, span: Span, out: &mut String) {
    let main = &series(name)[0];
    let values = picture
        .samples
        .iter()
        .filter_map(|it| (main.read)(it, name));
    let _ = write!(
        out,
        "<figure><figcaption>{} <small>peak {}</small></figcaption>\
         <div class=\"y\"><span>{}</span><span>{}</span><span>0</span></div>\
         <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" preserveAspectRatio=\"none\" role=\"img\">\
         <path class=\"grid\" d=\"M0 0H{WIDTH}M0 50H{WIDTH}M0 100H{WIDTH}\"/>",
        escaped(name),
        amount(name, values.max().unwrap_or_default()),
        amount(name, top),
        amount(name, top / 2),
    );

    for series in series(name) {
        let points = picture.samples.iter().filter_map(|sample| {
            let value = (series.read)(sample, name)?;
            Some((span.x(sample.time.0), value))
        });
        write_series(series.name, points, top, out);
    }
    for mark in &picture.marks {
        let _ = write!(
            out,
            "<path class=\"mark\" d=\"M{} 0V{HEIGHT}\"/>",
            span.x(mark.time.0)
        );
    }

    *out += "</svg><div class=\"x\">";
    for (time, label) in span.ticks() {
        let _ = write!(
            out,
            "<span style=\"left:{:.1}%\">{label}</span>",
            span.percent(time)
        );
    }
    *out += "</div></figure>\n";
}

/// A value holds until the next one, so the line goes in steps.
fn write_series(class: &str, points: impl Iterator<Item = (i64, i64)>, top: i64, out: &mut String) {
    let points: Vec<_> = points.collect();
    let Some(&(left, first)) = points.first() else {
        return;
    };
    let y = |value: i64| HEIGHT - HEIGHT * value as f64 / top as f64;

    let mut path = format!("M{left} {:.1}", y(first));
    let mut height = first;
    for column in points.chunk_by(|one, other| one.0 == other.0) {
        // Of the many samples that may share a column, the extremes must still show.
        let values = || column.iter().map(|(_, value)| *value);
        for value in [values().min(), values().max(), values().next_back()]
            .into_iter()
            .flatten()
        {
            if value != height {
                let _ = write!(path, "H{}V{:.1}", column[0].0, y(value));
                height = value;
            }
        }
    }

    let right = points[points.len() - 1].0;
    let _ = write!(
        out,
        "<path class=\"area {class}\" d=\"{path}H{right}V{HEIGHT}H{left}\"/>\
         <path class=\"line {class}\" d=\"{path}H{right}\"/>"
    );
}

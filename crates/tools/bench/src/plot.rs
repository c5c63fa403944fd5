//! Draws a comparison as an SVG bar chart.

use crate::Comparison;
use crate::compare::Pair;
use crate::report::HEADLINE;
use crate::table::{figure, short};

const COLOURS: [&str; 2] = ["#e69f00", "#0072b2"];
const INK: &str = "#222";
const ALARM: &str = "#b00020";
const MARGIN: usize = 16;
const NAMES_WIDTH: usize = 270;
const PANEL_WIDTH: usize = 200;
const BAR_WIDTH: f64 = 130.0;
const WIDTH: usize = NAMES_WIDTH + HEADLINE.len() * PANEL_WIDTH + 170;
const TOP: usize = 112;
const ROW_HEIGHT: usize = 42;
const LINE_HEIGHT: usize = 17;

struct Canvas(String);

impl Comparison {
    /// An SVG document with a row for each series and a panel for each measure.
    pub fn plot(&self) -> String {
        let pairs = self.pairs();
        let notes = self.notes();
        let mut canvas = Canvas(String::new());

        for (side, (report, letter)) in self.0.iter().zip(["A", "B"]).enumerate() {
            let y = MARGIN + side * 20;
            canvas.rectangle(MARGIN, y, 13.0, 13, COLOURS[side]);
            canvas.text(
                MARGIN + 20,
                y,
                INK,
                &format!("{letter}: {}", report.title()),
                150,
            );
        }

        canvas.text(
            MARGIN,
            60,
            "#666",
            "Each pair of bars has its own scale, from zero.",
            150,
        );
        for (column, title) in HEADLINE.into_iter().chain(["errors"]).enumerate() {
            let better = if column == 0 { "more" } else { "less" };
            canvas.text(
                NAMES_WIDTH + column * PANEL_WIDTH,
                TOP - 22,
                INK,
                &format!("{title} ({better} is better)"),
                30,
            );
        }

        for (row, pair) in pairs.iter().enumerate() {
            let y = TOP + row * ROW_HEIGHT;
            if row % 2 == 0 {
                canvas.rectangle(0, y, WIDTH as f64, ROW_HEIGHT, "#f3f3f3");
            }
            canvas.row(y, pair);
        }

        let bottom = TOP + pairs.len() * ROW_HEIGHT + MARGIN;
        for (line, note) in notes.iter().enumerate() {
            canvas.text(MARGIN, bottom + line * LINE_HEIGHT, ALARM, note, 170);
        }

        let height = bottom + notes.len() * LINE_HEIGHT + MARGIN;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"sans-serif\" font-size=\"13\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
            canvas.0
        )
    }
}

impl Canvas {
    fn row(&mut self, top: usize, pair: &Pair) {
        self.text(MARGIN, top + 14, INK, &pair.name, 34);
        for (side, colour) in COLOURS.into_iter().enumerate() {
            let y = top + 6 + side * 16;
            for measure in 0..HEADLINE.len() {
                let x = NAMES_WIDTH + measure * PANEL_WIDTH;
                let values = pair.values(measure);
                let largest = values
                    .into_iter()
                    .flatten()
                    .fold(f64::MIN_POSITIVE, f64::max);
                let width = (values[side].unwrap_or(0.0) / largest).clamp(0.0, 1.0) * BAR_WIDTH;
                self.rectangle(x, y, width, 14, colour);
                self.text(x + width as usize + 5, y, INK, &figure(values[side]), 9);
            }

            if let Some(figures) = pair.sides[side] {
                let colour = if figures.failures() > 0 { ALARM } else { INK };
                self.text(
                    NAMES_WIDTH + HEADLINE.len() * PANEL_WIDTH,
                    y,
                    colour,
                    &figures.errors_by_code(),
                    22,
                );
            }
        }
    }

    fn rectangle(&mut self, x: usize, y: usize, width: f64, height: usize, fill: &str) {
        self.0 += &format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{width:.1}\" height=\"{height}\" fill=\"{fill}\"/>\n"
        );
    }

    /// The only way by which a report's text gets into the document, and never into an attribute.
    fn text(&mut self, x: usize, top: usize, fill: &str, text: &str, length: usize) {
        let text = short(text, length)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        self.0 += &format!(
            "<text x=\"{x}\" y=\"{}\" fill=\"{fill}\">{text}</text>\n",
            top + 12
        );
    }
}

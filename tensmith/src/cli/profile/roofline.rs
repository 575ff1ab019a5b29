//! The roofline plot. Positions are percentages, so it fits any width and its text keeps its size.

use std::ops::RangeInclusive;

use maud::{Markup, html};

use super::Report;
use crate::cli::text;

/// The radius of a kernel that takes no time, and what one that takes the whole call adds to it.
const RADIUS: [f64; 2] = [4.0, 24.0];
/// A kernel with a smaller part of the call is named only when it is pointed at.
const LABELLED_FROM: f64 = 0.04;
/// The room that a label needs in a narrow window, in percent of the width and the height.
const LABEL_ROOM: [f64; 2] = [9.0, 7.0];

/// A logarithmic axis, by the powers of ten at its ends.
struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    /// One that holds these positive numbers with room to spare.
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = values.map(f64::log10);
        Self {
            low: powers.clone().fold(f64::INFINITY, f64::min) - 0.3,
            high: powers.fold(f64::NEG_INFINITY, f64::max) + 0.3,
        }
    }

    fn percent(&self, value: f64) -> f64 {
        100.0 * (value.log10() - self.low) / (self.high - self.low)
    }

    /// Round numbers: powers of ten, and their threefolds if there are few.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let digits: &[u8] = if self.high - self.low < 3.0 { &[1, 3] } else { &[1] };
        let powers: RangeInclusive<i32> = self.low.floor() as i32..=self.high as i32;
        // Parsing gives the float that prints shortest.
        let numbers = powers.flat_map(|power| digits.iter().map(move |d| format!("{d}e{power}")));
        numbers
            .flat_map(|number| number.parse())
            .filter(|&at| (0.0..=100.0).contains(&self.percent(at)))
    }
}

pub(super) fn plot(report: &Report) -> Markup {
    let (peak, bandwidth) = (report.peak_gflops, report.peak_gb_per_s);
    let ridge = peak / bandwidth;
    let mut points: Vec<_> = report.kernels.iter().enumerate().collect();
    points.retain(|(_, row)| row.gflops > 0.0 && row.intensity() > 0.0);
    // Small discs are drawn last, so that none is hidden.
    points.sort_by(|(_, a), (_, b)| b.ms.total_cmp(&a.ms));

    let across = Axis::around(
        points.iter().map(|(_, row)| row.intensity()).chain([ridge / 4.0, ridge * 4.0]),
    );
    let up = Axis::around(points.iter().map(|(_, row)| row.gflops).chain([peak / 4.0, peak]));
    let x = |intensity| format!("{:.2}%", across.percent(intensity));
    let y = |gflops| format!("{:.2}%", 100.0 - up.percent(gflops));
    // The slope starts where it meets the left edge or the bottom one.
    let foot = 10f64.powf(across.low).max(10f64.powf(up.low) / bandwidth);
    let radius = |row| RADIUS[0] + RADIUS[1] * report.share(row).sqrt();

    let mut labelled: Vec<([f64; 2], _)> = Vec::new();
    for &(_, row) in points.iter().filter(|(_, row)| report.share(row) >= LABELLED_FROM) {
        let at = [across.percent(row.intensity()), up.percent(row.gflops)];
        let is_near = |other: &[f64; 2]| (0..2).all(|n| (at[n] - other[n]).abs() < LABEL_ROOM[n]);
        if !labelled.iter().any(|(other, _)| is_near(other)) {
            labelled.push((at, row));
        }
    }

    html! {
        div.plot {
            svg role="group" aria-label="Roofline: each kernel's GFLOP/s against its FLOPs per byte" {
                @for tick in across.ticks() {
                    line.grid x1=(x(tick)) x2=(x(tick)) y1="0" y2="100%" {}
                    text x=(x(tick)) y="100%" dy="18" text-anchor="middle" { (tick) }
                }
                @for tick in up.ticks() {
                    line.grid x1="0" x2="100%" y1=(y(tick)) y2=(y(tick)) {}
                    text x="-8" y=(y(tick)) dy="4" text-anchor="end" { (tick) }
                }
                text x="-40" y="-14" { "GFLOP/s" }
                text x="50%" y="100%" dy="38" text-anchor="middle" { "FLOPs per byte" }
                line.roof x1=(x(foot)) y1=(y(foot * bandwidth)) x2=(x(ridge)) y2=(y(peak)) {}
                line.roof x1=(x(ridge)) y1=(y(peak)) x2="100%" y2=(y(peak)) {}
                text.strong x="100%" y=(y(peak)) dy="-18" text-anchor="end" {
                    (format!("{peak:.0} GFLOP/s"))
                }
                text.strong x=(x(ridge / 2.0)) y=(y(peak / 2.0)) dx="-8" dy="-6" text-anchor="end" {
                    (format!("{bandwidth:.0} GB/s"))
                }
                @for &(index, row) in &points {
                    @let about = format!(
                        "{} {}: {} ms, {} GFLOP/s, {} FLOPs per byte",
                        row.label(), row.name, text::number(row.ms), text::number(row.gflops),
                        text::number(row.intensity()),
                    );
                    // The table has the same figures, and is the keyboard's way to them.
                    a href={ "#row" (index) } tabindex="-1" aria-label=(about) {
                        circle.(row.family()) #{ "point" (index) }
                            cx=(x(row.intensity())) cy=(y(row.gflops)) r=(format!("{:.1}", radius(row))) {
                            title { (about) }
                        }
                    }
                }
                @for (_, row) in labelled {
                    text.strong x=(x(row.intensity())) y=(y(row.gflops)) dy="4" text-anchor="middle" {
                        (row.label())
                    }
                }
            }
        }
    }
}

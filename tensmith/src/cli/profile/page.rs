//! A profile as one page that needs nothing else. `html!` escapes all that comes from the model.

use std::path::Path;

use indexmap::IndexMap;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::samples::Row;
use super::{Report, percent, roofline};
use crate::cli::text;

/// The browser is told to fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// What the compiler puts between the source nodes of a kernel.
const SEPARATOR: &str = " + ";

/// A column of numbers.
struct Column {
    heading: &'static str,
    about: &'static str,
    value: fn(&Row) -> f64,
    decimals: usize,
    /// A narrow window leaves it out.
    is_minor: bool,
}

const fn column(
    (heading, about): (&'static str, &'static str),
    value: fn(&Row) -> f64,
    decimals: usize,
    is_minor: bool,
) -> Column {
    Column { heading, about, value, decimals, is_minor }
}

const COLUMNS: [Column; 6] = [
    column(("ms", "The time of all its launches in one call"), |row| row.ms, 3, false),
    column(("Count", "Launches in one call"), |row| row.count as f64, 0, true),
    column(("GFLOP/s", "The rate of arithmetic"), |row| row.gflops, 1, false),
    column(("GB/s", "The size of operands and results over the time"), |row| row.gb_per_s, 1, true),
    column(("FLOP/B", "Arithmetic for each byte of operands and results"), Row::intensity, 1, true),
    column(("Busy %", "The part of all threads' time spent working"), |r| 100.0 * r.busy, 0, true),
];

pub(super) fn render(model: &Path, report: &Report) -> String {
    let title = text::printable(&model.to_string_lossy(), &[]);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) " - Tensmith profile" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                main {
                    p.quiet { "Tensmith " (env!("CARGO_PKG_VERSION")) " profile" }
                    h1 { (title) }
                    p.inputs { @for input in &report.inputs { code { (text::printable(input, &[])) } " " } }
                    (totals(report))
                    h2 { "Roofline" }
                    (legend(report))
                    (roofline::plot(report))
                    p.quiet {
                        "The line is this machine's measured limit: memory on the slope, f32 arithmetic \
                         on the flat. A disc grows with its kernel's time, and leads to its row. It can \
                         lie above the line if its data is in a cache, if it reads only a part of an \
                         operand, or if it multiplies integers."
                    }
                    h2 { "Kernels" }
                    p.quiet { "Choose a heading to sort, or a kernel to see what was fused into it." }
                    (table(report))
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

fn totals(report: &Report) -> Markup {
    let launches = report.kernels.iter().map(|row| row.count).sum::<usize>();
    let figures = [
        (
            "Whole call",
            format!("{} ms", text::number(report.call_ms)),
            format!("{} of {}", report.statistic_word(), text::count(report.runs, "run")),
        ),
        (
            "Arithmetic",
            format!("{:.1} GFLOP/s", report.gflops()),
            format!(
                "{} of the limit on {}",
                percent(report.gflops(), report.peak_gflops),
                report.machine()
            ),
        ),
        (
            "In kernels",
            format!("{} ms", text::number(report.kernels_ms)),
            format!("{launches} {}", if launches == 1 { "launch" } else { "launches" }),
        ),
        (
            "Outside kernels",
            format!("{} ms", text::number(report.outside_kernels_ms)),
            "checks, allocation, profiling".to_owned(),
        ),
    ];
    html! {
        dl.totals {
            @for (name, figure, remark) in figures {
                div { dt.quiet { (name) } dd.figure { (figure) } dd.quiet { (remark) } }
            }
        }
    }
}

/// Each family's colour, and its part of the call.
fn legend(report: &Report) -> Markup {
    html! {
        ul.legend {
            @for family in Row::FAMILIES {
                @let rows = report.kernels.iter().filter(|row| row.family() == family);
                @if let Some(share) = rows.map(|row| report.share(row)).reduce(|a, b| a + b) {
                    li { span.dot.(family) {} (family) " " span.quiet { (format!("{:.1}%", 100.0 * share)) } }
                }
            }
        }
    }
}

fn table(report: &Report) -> Markup {
    let longest = report.kernels.iter().map(|row| row.ms).fold(f64::MIN_POSITIVE, f64::max);
    let is_slowest_first = report.kernels.is_sorted_by(|a, b| a.ms >= b.ms);
    html! {
        table {
            thead { tr {
                th scope="col" data-first="ascending" { button { "Kernel" } }
                th scope="col" aria-sort=[is_slowest_first.then_some("descending")] {
                    button title="Its part of the call" { "Share" }
                }
                @for column in &COLUMNS {
                    th.minor[column.is_minor] scope="col" { button title=(column.about) { (column.heading) } }
                }
            } }
            tbody {
                @for (index, row) in report.kernels.iter().enumerate() {
                    tr #{ "row" (index) } data-point={ "point" (index) } {
                        td data-value=(row.kernel.unwrap_or(u32::MAX)) { (kernel(row)) }
                        td data-value=(row.ms) {
                            (format!("{:.1}%", 100.0 * report.share(row)))
                            div.bar.(row.family()) style=(format!("width: {:.1}%", 100.0 * row.ms / longest)) {}
                        }
                        @for column in &COLUMNS {
                            @let value = (column.value)(row);
                            td.minor[column.is_minor] data-value=(value) {
                                (format!("{value:.*}", column.decimals))
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A line with the kernel's operators, which opens to its types and every source node.
fn kernel(row: &Row) -> Markup {
    html! {
        details {
            summary {
                span.dot.(row.family()) {}
                b { (row.label()) } " "
                span.quiet { (if row.kernel.is_some() { row.name.replace('+', SEPARATOR) } else { "builtin".into() }) }
                @if let Some(source) = row.sources.first() {
                    span.operators { (text::printable(&operators(source), &[])) }
                }
            }
            p { code { (text::printable(&row.types, &[])) } }
            @if row.sources.len() > 1 {
                p.quiet { "It serves " (row.sources.len()) " places in the model:" }
            }
            @for source in &row.sources {
                ul.nodes {
                    @for node in source.split(SEPARATOR) { li { code { (text::printable(node, &[])) } } }
                }
            }
        }
    }
}

/// The operators of some source nodes, as in `MatMul, Add ×2`. A node's first word is its operator.
fn operators(source: &str) -> String {
    let mut counts = IndexMap::<&str, usize>::new();
    for operator in source.split(SEPARATOR).filter_map(|node| node.split(' ').next()) {
        let short = operator.strip_prefix("aten.").and_then(|name| name.split('.').next());
        *counts.entry(short.unwrap_or(operator)).or_default() += 1;
    }
    let counted = counts.into_iter().map(|(operator, count)| match count {
        1 => operator.to_owned(),
        _ => format!("{operator}\u{a0}×{count}"),
    });
    counted.collect::<Vec<_>>().join(", ")
}

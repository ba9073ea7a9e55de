//! The README's bar chart.

use std::fmt::Write;

use crate::Result;
use crate::launches::BASELINE;
use crate::report::Report;

/// Section, row, label, and whether the bar is bellglass's.
const BARS: &[(&str, &str, &str, bool)] = &[
    ("cold", BASELINE, BASELINE, false),
    ("cold", "bwrap", "bwrap alone", false),
    ("cold", "bellglass run", "bellglass run", true),
    (
        "cold",
        "library, used again",
        "bellglass, library, used again",
        true,
    ),
    (
        "cold",
        "library, first launch",
        "bellglass, library, first call",
        true,
    ),
    (
        "standing",
        "command in a session",
        "bellglass, in a session",
        true,
    ),
    ("standing", "bare spawn", "no sandbox", false),
];
const LABEL_WIDTH: usize = 200;
const LONGEST_BAR: f64 = 430.0;
const ROW_HEIGHT: usize = 30;
const TOP: usize = 44;

pub fn svg(report: &Report) -> Result<String> {
    let median = |section: &str, row: &str| {
        let rows = &report
            .sections
            .iter()
            .find(|found| found.name == section)?
            .rows;
        rows.iter()
            .find(|found| found.name == row)
            .map(|found| found.median)
    };
    let medians: Option<Vec<f64>> = BARS
        .iter()
        .map(|(section, row, ..)| median(section, row))
        .collect();
    let medians = medians.ok_or("the chart needs the sections `cold` and `standing`, and bwrap")?;
    let longest = medians.iter().copied().fold(0.0, f64::max);
    let height = TOP + BARS.len() * ROW_HEIGHT + 8;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"14\" fill=\"#222\">\n\
         <rect width=\"720\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n\
         <text x=\"16\" y=\"26\" font-weight=\"bold\">Median time to run /bin/true, with a home layout of 35 mounts</text>\n"
    );
    for (index, ((_, _, label, is_ours), median)) in BARS.iter().zip(medians).enumerate() {
        let (y, width) = (TOP + index * ROW_HEIGHT, median / longest * LONGEST_BAR);
        let colour = if *is_ours { "#1b7f79" } else { "#a8adb3" };
        writeln!(
            svg,
            "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{label}</text>",
            LABEL_WIDTH - 10,
            y + 15
        )?;
        writeln!(
            svg,
            "<rect x=\"{LABEL_WIDTH}\" y=\"{y}\" width=\"{width:.1}\" height=\"20\" fill=\"{colour}\"/>"
        )?;
        writeln!(
            svg,
            "<text x=\"{:.1}\" y=\"{}\">{median:.2} ms</text>",
            LABEL_WIDTH as f64 + width + 8.0,
            y + 15
        )?;
    }
    Ok(svg + "</svg>\n")
}

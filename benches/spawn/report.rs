//! The results, as data and as a table.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fmt, fs, thread};

use serde::{Deserialize, Serialize};

use crate::fixture::installed;
use crate::python::version_of;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub machine: BTreeMap<String, String>,
    pub sections: Vec<Section>,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    title: String,
    pub rows: Vec<Row>,
    verdicts: Vec<Verdict>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    unit: String,
    samples: usize,
    pub median: f64,
    p95: f64,
    p99: f64,
}

/// One row against another, or against a bound.
#[derive(Serialize, Deserialize)]
struct Verdict {
    row: String,
    against: Option<String>,
    /// The row's median over the other's.
    ratio: Option<f64>,
    finding: String,
    met: Option<bool>,
}

pub enum Target {
    /// At least this many times faster.
    Faster(f64),
    /// At most this many times the cost.
    Costs(f64),
    /// At most this many milliseconds more.
    Adds(f64),
    None,
}

fn printed_by(program: Option<String>, argument: &str) -> Option<String> {
    let output = Command::new(program?).arg(argument).output().ok()?;
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .next()
        .map(str::to_owned)
}

/// `srt --version` is not its package's.
fn sandbox_runtime_version() -> Option<String> {
    let program =
        fs::canonicalize(env::var("BELLGLASS_BENCH_SRT").ok().or(installed("srt"))?).ok()?;
    let manifest = program
        .ancestors()
        .find_map(|dir| fs::read(dir.join("package.json")).ok())?;
    Some(
        serde_json::from_slice::<serde_json::Value>(&manifest).ok()?["version"]
            .as_str()?
            .to_owned(),
    )
}

impl Report {
    pub fn new() -> Self {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpuinfo
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1))
            .unwrap_or(env::consts::ARCH);
        let facts = [
            ("kernel", printed_by(installed("uname"), "-r")),
            (
                "cpu",
                Some(format!(
                    "{} x {model}",
                    thread::available_parallelism().map_or(1, usize::from)
                )),
            ),
            ("bellglass", Some(env!("CARGO_PKG_VERSION").into())),
            ("bwrap", printed_by(installed("bwrap"), "--version")),
            ("sandbox-runtime", sandbox_runtime_version()),
            ("sandlock", version_of("sandlock")),
            ("nono-py", version_of("nono-py")),
            ("hermes-agent", version_of("hermes-agent")),
        ];
        let machine = facts
            .into_iter()
            .map(|(name, fact)| (name.into(), fact.unwrap_or("not installed".into())))
            .collect();
        Self {
            machine,
            sections: Vec::new(),
        }
    }
}

impl Section {
    pub fn new(name: &str, title: &str) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            rows: Vec::new(),
            verdicts: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn median(&self, row: &str) -> Option<f64> {
        self.rows
            .iter()
            .find(|found| found.name == row)
            .map(|row| row.median)
    }

    pub fn note(&mut self, note: &str) {
        self.notes.push(note.into());
    }

    pub fn add(&mut self, name: &str, unit: &str, mut samples: Vec<f64>) {
        samples.sort_by(f64::total_cmp);
        let [median, p95, p99] = [0.5, 0.95, 0.99]
            .map(|share| samples[((samples.len() - 1) as f64 * share).round() as usize]);
        self.rows.push(Row {
            name: name.into(),
            unit: unit.into(),
            samples: samples.len(),
            median,
            p95,
            p99,
        });
    }

    pub fn add_bounded(&mut self, name: &str, unit: &str, value: f64, most: f64) {
        self.add(name, unit, vec![value]);
        let finding = format!("{value:.2} {unit} (target: at most {most})");
        self.verdicts.push(Verdict {
            row: name.into(),
            against: None,
            ratio: None,
            finding,
            met: Some(value <= most),
        });
    }

    /// Does nothing if either row is missing.
    pub fn compare(&mut self, row: &str, against: &str, target: Target) {
        let median = |name| {
            self.rows
                .iter()
                .find(|row| row.name == name)
                .map(|row| row.median)
        };
        let Some((ours, theirs)) = median(row).zip(median(against)) else {
            return;
        };
        let ratio = ours / theirs;
        let (finding, met) = match target {
            Target::Faster(least) => (
                format!(
                    "{:.2}x as fast as {against} (target: {least}x)",
                    1.0 / ratio
                ),
                Some(1.0 / ratio >= least),
            ),
            Target::Costs(most) => (
                format!("{ratio:.2}x the cost of {against} (target: {most}x)"),
                Some(ratio <= most),
            ),
            Target::Adds(most) => (
                format!(
                    "{:.2} ms more than {against} (target: {most} ms)",
                    ours - theirs
                ),
                Some(ours - theirs <= most),
            ),
            Target::None => (format!("{ratio:.2}x the cost of {against}"), None),
        };
        self.verdicts.push(Verdict {
            row: row.into(),
            against: Some(against.into()),
            ratio: Some(ratio),
            finding,
            met,
        });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, fact) in &self.machine {
            writeln!(formatter, "{name:16} {fact}")?;
        }
        self.sections
            .iter()
            .try_for_each(|section| write!(formatter, "\n{section}"))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "{}: {}\n  {:36} {:>9} {:>9} {:>9} {:>6}",
            self.name, self.title, "", "median", "p95", "p99", "runs"
        )?;
        for Row {
            name,
            unit,
            samples,
            median,
            p95,
            p99,
        } in &self.rows
        {
            let spread = if *samples > 1 {
                format!("{p95:9.2} {p99:9.2} {samples:6}")
            } else {
                " ".repeat(26)
            };
            writeln!(formatter, "  {name:36} {median:9.2} {spread}  {unit}")?;
        }
        for Verdict {
            row, finding, met, ..
        } in &self.verdicts
        {
            writeln!(
                formatter,
                "  {:6} {row}: {finding}",
                met.map_or("", |met| if met { "met" } else { "MISSED" })
            )?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(formatter, "  {note}"))
    }
}

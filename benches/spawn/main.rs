//! The benchmark: bellglass against a bare spawn, its baseline and its peers, all in one run. `scripts/bench` starts it.

mod candidates;
mod chart;
mod child_modes;
mod drafts;
mod fixture;
mod footprint;
mod homes;
mod jobs;
mod launches;
mod network;
mod python;
mod report;
mod secrets;
mod steal;
mod timing;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use fixture::Fixture;
use report::{Report, Section};
use steal::CpuTime;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Measure = fn(&Fixture, &mut Section) -> Result<()>;

const SECTIONS: &[(&str, &str, Measure)] = &[
    (
        "cold",
        "A new sandbox for /bin/true, with the host's network",
        launches::cold,
    ),
    (
        "offline",
        "The same with a network namespace, and the peers",
        launches::offline,
    ),
    (
        "standing",
        "A sandbox that is already running",
        launches::already_running,
    ),
    ("homes", "The same launch in other homes", homes::measure),
    ("phases", "Where a cold run's time goes", launches::phases),
    ("scaling", "How the cost grows", launches::scaling),
    (
        "bwrap",
        "The bwrap command line, with identical arguments",
        launches::bwrap_front_end,
    ),
    ("jobs", "Real work, inside and outside", jobs::measure),
    (
        "drafts",
        "Drafts and undo, in a project of 100,000 files",
        drafts::measure,
    ),
    ("network", "The proxy and relays", network::measure),
    ("secrets", "Secrets, over TLS", secrets::measure),
    ("footprint", "Memory and idle CPU", footprint::measure),
    (
        "python",
        "From Python, with output captured",
        python::measure,
    ),
];

const USAGE: &str =
    "usage: scripts/bench [--json] [--chart FILE.svg] [--quick | --thorough] [SECTION...]";

#[derive(Default)]
struct Options {
    json: bool,
    chart: Option<PathBuf>,
    /// A few rounds of small jobs: enough to show that the benchmark works, and too few to quote.
    quick: bool,
    /// Four times the rounds, for targets that are tighter than the machine's noise.
    thorough: bool,
    sections: Vec<String>,
}

fn options(mut args: impl Iterator<Item = String>) -> Result<Options> {
    let mut options = Options::default();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--json" => options.json = true,
            "--quick" => options.quick = true,
            "--thorough" => options.thorough = true,
            "--chart" => options.chart = Some(args.next().ok_or(USAGE)?.into()),
            // Cargo adds this one.
            "--bench" => {}
            name if SECTIONS.iter().any(|(known, ..)| name == *known) => options.sections.push(arg),
            _ => {
                let names: Vec<_> = SECTIONS.iter().map(|(name, ..)| *name).collect();
                return Err(format!(
                    "unknown argument {arg:?}\n{USAGE}\nsections: {}",
                    names.join(" ")
                )
                .into());
            }
        }
    }
    Ok(options)
}

/// Runs in the fixture, as an ordinary user.
fn measure(options: &Options) -> Result<Report> {
    let fixture = Fixture::populate(options.quick, if options.thorough { 4 } else { 1 })?;
    let mut report = Report::new();
    for (name, title, measure) in SECTIONS {
        if options.sections.is_empty() || options.sections.iter().any(|wanted| wanted == name) {
            eprintln!("measuring: {name}");
            let mut section = Section::new(name, title);
            let before = CpuTime::now();
            measure(&fixture, &mut section).map_err(|error| format!("{name}: {error}"))?;
            if let Some(share) = before.and_then(|before| CpuTime::now()?.stolen_since(&before)) {
                section.note(&format!(
                    "The hypervisor took {:.0}% of the CPU time that was asked for.",
                    share * 100.0
                ));
            }
            report.sections.push(section);
        }
    }
    Ok(report)
}

fn run() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.split_first() {
        Some((first, rest)) if first == "--role" => return child_modes::run(rest),
        Some((first, rest)) if first == "--in-fixture" => {
            return Ok(serde_json::to_writer(
                std::io::stdout(),
                &measure(&options(rest.iter().cloned())?)?,
            )?);
        }
        _ => {}
    }
    let options = options(args.iter().cloned())?;
    let report: Report = serde_json::from_slice(&fixture::run_self_in_new(&args)?)?;
    if let Some(path) = &options.chart {
        fs::write(path, chart::svg(&report)?)?;
    }
    println!(
        "{}",
        if options.json {
            serde_json::to_string_pretty(&report)?
        } else {
            report.to_string()
        }
    );
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

//! The rows that a Python interpreter measures.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, Stdio};

use crate::Result;
use crate::candidates::worker;
use crate::fixture::{Fixture, installed, text, write};
use crate::report::{Section, Target};
use crate::timing::Runner;

const ROWS: &[(&str, &str)] = &[
    ("bare", "subprocess.run"),
    ("baseline", "subprocess.run of the baseline"),
    ("cold", "Sandbox.run"),
    ("cold_big_heap", "Sandbox.run, 1 GiB of objects"),
    ("session", "session.run"),
    ("hermes_local", "Hermes, local backend"),
    ("hermes_fresh", "Hermes, bellglass"),
    ("hermes_persistent", "Hermes, bellglass, persistent"),
    ("read_local", "read_file, local backend"),
    ("read_fresh", "read_file, bellglass"),
    ("read_persistent", "read_file, bellglass, persistent"),
];

fn interpreter() -> Option<String> {
    env::var("BELLGLASS_BENCH_PYTHON")
        .ok()
        .or(installed("python3"))
}

/// The version of a Python distribution, if it is installed.
pub fn version_of(distribution: &str) -> Option<String> {
    let script = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))";
    let output = Command::new(interpreter()?)
        .args(["-c", script, distribution])
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The interpreter and the path of a script, if `distribution` is installed.
fn script(fixture: &Fixture, distribution: &str, name: &str, source: &str) -> Result<Vec<String>> {
    let (Some(python), Some(_)) = (interpreter(), version_of(distribution)) else {
        return Err(format!(
            "BELLGLASS_BENCH_PYTHON names no interpreter that has `{distribution}`"
        )
        .into());
    };
    let path = fixture.root.join(name);
    write(&path, source)?;
    Ok(vec![python, text(&path)])
}

pub fn peer(fixture: &Fixture, name: &str) -> Result<Runner> {
    let distribution = if name == "nono" { "nono-py" } else { name };
    worker(
        &[
            script(
                fixture,
                distribution,
                "peers.py",
                include_str!("../peers.py"),
            )?,
            vec![name.into()],
        ]
        .concat(),
    )
}

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let line = script(
        fixture,
        "bellglass",
        "python_bench.py",
        include_str!("../python_bench.py"),
    );
    let (line, mut baseline) = match (line, fixture.baseline(false)) {
        (Ok(line), Some(baseline)) => (line, baseline),
        (line, _) => {
            section.note(&format!(
                "missing: {}",
                line.err().unwrap_or("bwrap".into())
            ));
            return Ok(());
        }
    };
    baseline.push("/bin/true".into());
    let sizes = [
        "--rounds".into(),
        fixture.rounds(50).to_string(),
        "--heap-mb".into(),
        fixture.size(1024).to_string(),
    ];
    let output = Command::new(&line[0])
        .arg(&line[1])
        .arg(serde_json::to_string(&baseline)?)
        .args(sizes)
        .args(["--repository", env!("CARGO_MANIFEST_DIR")])
        .stderr(Stdio::inherit())
        .output()?;
    let mut samples: BTreeMap<String, Vec<f64>> = serde_json::from_slice(&output.stdout)?;
    for (key, name, unit) in [
        (
            "stall",
            "event loop's longest stall, 50,000 cache files",
            "ms",
        ),
        ("growth", "caller's growth, `yes` under max_output", "MB"),
    ] {
        section.add_bounded(
            name,
            unit,
            samples.get(key).ok_or("a row is missing")?[0],
            20.0,
        );
    }
    for (key, name) in ROWS {
        match samples.remove(*key) {
            Some(samples) => section.add(name, "ms", samples),
            None => section.note(&format!("missing: {name}")),
        }
    }
    section.compare(
        "Sandbox.run",
        "subprocess.run of the baseline",
        Target::Faster(7.5),
    );
    section.compare(
        "Sandbox.run, 1 GiB of objects",
        "Sandbox.run",
        Target::Costs(1.2),
    );
    section.compare("session.run", "subprocess.run", Target::Costs(1.5));
    for row in ["read_file, bellglass", "read_file, bellglass, persistent"] {
        section.compare(row, "read_file, local backend", Target::None);
    }
    section.compare("Hermes, bellglass", "Hermes, local backend", Target::None);
    section.compare(
        "Hermes, bellglass, persistent",
        "Hermes, local backend",
        Target::None,
    );
    Ok(())
}

//! What a secret adds, against a TLS server on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::Result;
use crate::candidates::{Helper, words};
use crate::fixture::{Fixture, installed, text, write};
use crate::network::run_client;
use crate::report::{Section, Target};
use crate::timing::time_interleaved;

const KEY: &str = "sk-bench-0123456789abcdef";

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let Some((python, openssl)) = installed("python3").zip(installed("openssl")) else {
        section.note("missing: python3 or openssl");
        return Ok(());
    };
    let [script, certificate, key, value] =
        ["tls_bench.py", "tls.pem", "tls.key", "value"].map(|name| text(&fixture.root.join(name)));
    write(script.as_ref(), include_str!("../tls_bench.py"))?;
    write(value.as_ref(), KEY)?;
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout {key} -out {certificate} \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    if !Command::new(openssl)
        .args(words(&request))
        .output()?
        .status
        .success()
    {
        return Err("openssl made no certificate".into());
    }
    let mut server = Helper(
        Command::new(&python)
            .args([&script, "serve", &certificate, &key])
            .env("KEY", KEY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let mut port = String::new();
    BufReader::new(server.0.stdout.take().ok_or("no pipe")?).read_line(&mut port)?;
    let port = port.trim();

    let config = fixture.root.join("secret.toml");
    write(
        &config,
        &format!("secrets = [{{name = 'KEY', hosts = ['127.0.0.1:{port}'], file = '{value}'}}]"),
    )?;
    let secret = format!("--profile workspace --config {}", text(&config));
    let candidates = vec![
        fixture.confining("launch, offline", fixture.run("--profile workspace"))?,
        fixture.confining("launch, secret", fixture.run(&secret))?,
    ];
    time_interleaved(section, candidates, &["/bin/true"], fixture.run_length(3))?;
    section.compare("launch, secret", "launch, offline", Target::Adds(3.0));

    let ways = [
        ("direct", String::new()),
        (
            "secret",
            format!("{} run {secret} --memory-mb 0 --", fixture.bellglass),
        ),
    ];
    let mut peak_mb = 0.0;
    for (name, job, count, target) in [
        ("request", "request", fixture.rounds(200), Target::Adds(0.3)),
        (
            "streamed event",
            "event",
            fixture.rounds(50),
            Target::Adds(1.0),
        ),
        (
            "1 GiB download",
            "download",
            fixture.size(1 << 30),
            Target::Costs(2.0),
        ),
    ] {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..fixture.rounds(3) {
            for ((_, prefix), samples) in ways.iter().zip(&mut samples) {
                let times;
                (times, peak_mb) = run_client(&format!(
                    "env KEY={KEY} SSL_CERT_FILE={certificate} {prefix} {python} {script} {job} {port} {count}"
                ))?;
                samples.extend(times);
            }
        }
        for ((way, _), samples) in ways.iter().zip(samples) {
            section.add(&format!("{name}, {way}"), "ms", samples);
        }
        section.compare(
            &format!("{name}, secret"),
            &format!("{name}, direct"),
            target,
        );
    }
    section.add_bounded("caller's memory, 1 GiB download", "MB", peak_mb, 20.0);
    section.add_bounded(
        "the static binary",
        "MB",
        std::fs::metadata(&fixture.bellglass)?.len() as f64 / 1e6,
        6.0,
    );
    Ok(())
}

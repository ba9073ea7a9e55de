//! What the proxy and a relay add, against a server on loopback.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use crate::Result;
use crate::candidates::{Helper, words};
use crate::fixture::Fixture;
use crate::footprint::status_kb;
use crate::report::{Section, Target};
use crate::timing::time_interleaved;

const RELAY_PORT: u16 = 7000;

/// Answers each connection with as many bytes as it asks for.
fn serve() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    let answer = |mut stream: TcpStream| -> io::Result<()> {
        let mut wanted = [0; 8];
        stream.read_exact(&mut wanted)?;
        let (mut left, block) = (usize::from_ne_bytes(wanted), vec![0; 256 << 10]);
        while left > 0 {
            left -= stream.write(&block[..left.min(block.len())])?;
        }
        Ok(())
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(stream));
        }
    });
    Ok(port)
}

fn connect(way: &str, port: u16) -> Result<TcpStream> {
    if way != "proxy" {
        return Ok(TcpStream::connect(("127.0.0.1", port))?);
    }
    let mut stream = TcpStream::connect(
        env::var("HTTPS_PROXY")?
            .trim_start_matches("http://")
            .trim_end_matches('/'),
    )?;
    stream.write_all(
        format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n").as_bytes(),
    )?;
    let (mut head, mut block) = (Vec::new(), [0; 256]);
    while !head.ends_with(b"\r\n\r\n") {
        let count = Some(stream.read(&mut block)?)
            .filter(|count| *count > 0)
            .ok_or("the proxy hung up")?;
        head.extend(&block[..count]);
    }
    if head.starts_with(b"HTTP/1.1 200") {
        Ok(stream)
    } else {
        Err("the proxy refused".into())
    }
}

fn fetch(mut stream: TcpStream, bytes: usize) -> Result<()> {
    stream.write_all(&bytes.to_ne_bytes())?;
    let (mut left, mut block) = (bytes, vec![0; bytes.min(256 << 10)]);
    while left > 0 {
        left -= Some(stream.read(&mut block)?)
            .filter(|count| *count > 0)
            .ok_or("the download was cut short")?;
    }
    Ok(())
}

/// The client mode: prints the milliseconds of each of `count` fetches, or with `together` holds them all open first.
pub fn client(way: &str, port: u16, count: usize, bytes: usize, together: bool) -> Result<()> {
    let mut times = Vec::new();
    if together {
        let streams = (0..count)
            .map(|_| connect(way, port))
            .collect::<Result<Vec<_>>>()?;
        let fetches: Vec<_> = streams
            .into_iter()
            .map(|stream| thread::spawn(move || fetch(stream, bytes)))
            .collect();
        for fetch in fetches {
            fetch.join().map_err(|_| "a fetch panicked")??;
        }
    } else {
        for _ in 0..count {
            let start = Instant::now();
            fetch(connect(way, port)?, bytes)?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    println!("{}", serde_json::to_string(&times)?);
    // Stays until its input closes, so that its caller can be looked at.
    Ok(io::stdin().read_to_end(&mut Vec::new()).map(drop)?)
}

/// The client's times, and the most memory that the process which was started for it has used.
pub fn run_client(line: &str) -> Result<(Vec<f64>, f64)> {
    let line = words(line);
    let mut helper = Helper(
        Command::new(&line[0])
            .args(&line[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let mut answer = String::new();
    io::BufRead::read_line(
        &mut io::BufReader::new(helper.0.stdout.take().ok_or("no pipe")?),
        &mut answer,
    )?;
    Ok((
        serde_json::from_str(&answer)?,
        status_kb(helper.0.id(), "VmHWM")? / 1024.0,
    ))
}

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let port = serve()?;
    let proxy = format!("--profile workspace --allow-host 127.0.0.1:{port}");
    let relay = format!("--profile workspace --relay {RELAY_PORT}=127.0.0.1:{port}");
    let launches = [
        ("launch, offline", "--profile workspace"),
        ("launch, proxy", &proxy),
        ("launch, relay", &relay),
    ];
    let candidates = launches
        .iter()
        .map(|(name, flags)| fixture.confining(name, fixture.run(flags)))
        .collect::<Result<_>>()?;
    time_interleaved(section, candidates, &["/bin/true"], fixture.run_length(3))?;

    let inside = |flags: &str| format!("{} run {flags} --memory-mb 0 --", fixture.bellglass);
    let ways = [
        ("direct", String::new(), port),
        ("proxy", inside(&proxy), port),
        ("relay", inside(&relay), RELAY_PORT),
    ];
    let client = |(way, prefix, port): &(&str, String, u16), job: String| {
        run_client(&format!(
            "{prefix} {} --role client {way} {port} {job}",
            fixture.this
        ))
    };
    for (name, count, bytes) in [
        ("connection", fixture.rounds(100), 1),
        ("256 MiB download", 1, fixture.size(256 << 20)),
    ] {
        let mut samples = ways.each_ref().map(|_| Vec::new());
        for _ in 0..fixture.rounds(5) {
            for (way, samples) in ways.iter().zip(&mut samples) {
                samples.extend(client(way, format!("{count} {bytes} in-turn"))?.0);
            }
        }
        for ((way, ..), samples) in ways.iter().zip(samples) {
            section.add(&format!("{name}, {way}"), "ms", samples);
        }
    }
    for way in ["proxy", "relay"] {
        section.compare(
            &format!("launch, {way}"),
            "launch, offline",
            Target::Adds(1.0),
        );
        section.compare(
            &format!("connection, {way}"),
            "connection, direct",
            Target::Adds(0.5),
        );
        section.compare(
            &format!("256 MiB download, {way}"),
            "256 MiB download, direct",
            Target::Costs(2.0),
        );
    }
    let (_, peak_mb) = client(&ways[1], format!("200 {} together", fixture.size(1 << 20)))?;
    section.add_bounded("caller's memory, 200 connections", "MB", peak_mb, 50.0);
    Ok(())
}

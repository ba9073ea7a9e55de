//! What a sandbox costs while it is running.

use std::time::Duration;
use std::{fs, thread};

use bellglass::{Sandbox, Session, Settings, Stdio};

use crate::Result;
use crate::fixture::{Fixture, text};
use crate::report::Section;

pub fn status_kb(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(value.ok_or("no such field")?.parse()?)
}

fn tasks(pid: u32) -> Result<Vec<std::path::PathBuf>> {
    Ok(fs::read_dir(format!("/proc/{pid}/task"))?
        .flatten()
        .map(|task| task.path())
        .collect())
}

/// The inits and subreapers below `pid`.
fn own_processes(pid: u32) -> Result<Vec<u32>> {
    let mut found = Vec::new();
    for task in tasks(pid)? {
        for child in fs::read_to_string(task.join("children"))
            .unwrap_or_default()
            .split_whitespace()
        {
            if fs::read_to_string(format!("/proc/{child}/comm"))
                .is_ok_and(|name| name.starts_with("bellglass-"))
            {
                found.push(child.parse()?);
                found.extend(own_processes(child.parse()?)?);
            }
        }
    }
    Ok(found)
}

/// The share of one core that this process, its inits and their subreapers use while this thread sleeps.
fn idle_cpu_percent(fixture: &Fixture) -> Result<f64> {
    let this = std::process::id();
    let mut watched = Vec::new();
    for pid in own_processes(this)?.into_iter().chain([this]) {
        watched.extend(
            tasks(pid)?
                .into_iter()
                .filter(|task| !task.ends_with(this.to_string())),
        );
    }
    let nanos = |task: &std::path::PathBuf| {
        fs::read_to_string(task.join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let window = Duration::from_millis(fixture.size(2000) as u64);
    let before: f64 = watched.iter().filter_map(nanos).sum();
    thread::sleep(window);
    Ok(
        (watched.iter().filter_map(nanos).sum::<f64>() - before).max(0.0)
            / window.as_nanos() as f64
            * 100.0,
    )
}

fn run_many(session: &Session, count: usize) -> Result<()> {
    (0..count).try_for_each(|_| {
        session
            .command("/bin/true")
            .status()?
            .success()
            .then_some(())
            .ok_or("a command failed".into())
    })
}

fn traced_denials(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let before = status_kb(std::process::id(), "VmHWM")?;
    let sandbox = Sandbox::new(Settings::default().trace(true).cpu_seconds(0))?;
    let (dir, count) = (
        text(&fixture.home.join("notes")),
        fixture.size(1_000_000).to_string(),
    );
    let outcome = sandbox
        .command(&fixture.this)
        .args(["--role", "denied", &dir, &count])
        .status()?;
    if !outcome.success() || outcome.denied_paths.is_empty() {
        return Err("the trace saw nothing".into());
    }
    let growth = status_kb(std::process::id(), "VmHWM")? - before;
    section.add_bounded(
        "caller's growth over a million traced denials",
        "MB",
        growth / 1024.0,
        20.0,
    );
    Ok(())
}

/// A template is kernel objects and one sleeping thread, so this counts the machine's slab too.
fn idle_templates(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let kilobytes = || -> Result<f64> {
        // The kernel frees a sandbox's objects a little later.
        thread::sleep(Duration::from_millis(300));
        let machine = fs::read_to_string("/proc/meminfo")?;
        let of_kernel = machine.lines().filter(|line| {
            ["Slab:", "KernelStack:", "Percpu:"]
                .iter()
                .any(|name| line.starts_with(name))
        });
        let of_kernel: f64 = of_kernel
            .filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok())
            .sum();
        Ok(of_kernel + status_kb(std::process::id(), "RssAnon")?)
    };
    let (count, before) = (fixture.size(100), kilobytes()?);
    let used_twice = |_| -> Result<Sandbox> {
        let sandbox = Sandbox::new(Settings::default())?;
        (0..2).try_for_each(|_| sandbox.command("/bin/true").status().map(drop))?;
        Ok(sandbox)
    };
    let sandboxes: Vec<_> = (0..count).map(used_twice).collect::<Result<_>>()?;
    section.add_bounded(
        "an idle template",
        "KB",
        (kilobytes()? - before) / sandboxes.len() as f64,
        256.0,
    );
    Ok(())
}

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    traced_denials(fixture, section)?;
    idle_templates(fixture, section)?;
    let this = std::process::id();
    let sandbox = Sandbox::new(Settings::default())?;
    let session = sandbox.session()?;
    run_many(&session, 100)?;
    let inside = own_processes(this)?;
    section.add_bounded(
        "init's resident memory",
        "KB",
        status_kb(*inside.first().ok_or("no init")?, "VmRSS")?,
        256.0,
    );

    let sizes = || -> Result<[f64; 3]> {
        let inside_kb = inside
            .iter()
            .map(|pid| status_kb(*pid, "RssAnon"))
            .sum::<Result<f64>>()?;
        // The size of this directory is the number of descriptors, which the caller may not list for init.
        let descriptors = inside
            .iter()
            .map(|pid| fs::metadata(format!("/proc/{pid}/fd")).map_or(0, |dir| dir.len()))
            .sum::<u64>();
        Ok([
            status_kb(this, "RssAnon")?,
            inside_kb,
            (descriptors as usize + fs::read_dir("/proc/self/fd")?.count()) as f64,
        ])
    };
    let before = sizes()?;
    run_many(&session, fixture.size(10_000))?;
    let rows = [
        ("caller's growth, 10,000 commands", "KB", 64.0),
        ("init's and subreaper's growth", "KB", 8.0),
        ("growth in descriptors", "", 0.0),
    ];
    for ((name, unit, most), (after, before)) in
        rows.into_iter().zip(sizes()?.into_iter().zip(before))
    {
        section.add_bounded(name, unit, after - before, most);
    }
    drop(session);

    let sessions = (0..fixture.size(200))
        .map(|_| sandbox.session())
        .collect::<std::result::Result<Vec<_>, _>>()?;
    for session in &sessions {
        run_many(session, 1)?;
    }
    section.add_bounded(
        "200 idle sessions",
        "% of a core",
        idle_cpu_percent(fixture)?,
        0.01,
    );
    drop(sessions);

    let watched = Sandbox::new(Settings::default().total_memory_mb(4096))?;
    let sleepers = "for i in $(seq 49); do sleep 60 & done; echo started; wait";
    let mut child = watched
        .command("/bin/sh")
        .args(["-c", sleepers])
        .stdout(Stdio::piped())
        .spawn()?;
    std::io::Read::read_exact(child.stdout.as_mut().ok_or("no pipe")?, &mut [0])?;
    section.add_bounded(
        "whole-tree limit, 50 processes",
        "% of a core",
        idle_cpu_percent(fixture)?,
        1.0,
    );
    Ok(())
}

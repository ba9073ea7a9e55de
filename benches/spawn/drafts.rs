//! What drafts and undo cost, in a project of 100,000 files.

use std::fs;
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};

use crate::Result;
use crate::candidates::process;
use crate::fixture::{Fixture, installed, text};
use crate::jobs::{make_project, make_tree};
use crate::report::{Section, Target};
use crate::timing::{Candidate, time_interleaved};

fn sh(script: &str) -> Result<std::time::Duration> {
    Ok(process(Vec::new())(&["/bin/sh", "-c", script])?
        .ok_or_else(|| format!("failed: {script}"))?)
}

pub fn measure(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let (tree, bellglass) = (make_tree(fixture)?, &fixture.bellglass);
    sh("sync")?;
    let candidates = [
        ("run", ""),
        ("run --draft", "--draft launch"),
        ("run --undoable", "--undoable"),
    ]
    .map(|(name, flags)| Candidate::new(name, fixture.run(&format!("--workdir {tree} {flags}"))));
    let edit = ["/bin/sh", "-c", &format!("echo x >> {tree}/0/0/file0.txt")];
    let [plain, draft, undoable] = candidates;
    time_interleaved(
        section,
        vec![plain, draft],
        &["/bin/true"],
        fixture.run_length(2),
    )?;
    time_interleaved(section, vec![undoable], &edit, fixture.run_length(2))?;
    let median = |name| section.median(name).ok_or("a row is missing");
    let (added, undoable) = (
        median("run --draft")? - median("run")?,
        median("run --undoable")?,
    );
    section.add_bounded("what a draft adds to a launch", "ms", added, 3.0);
    section.add_bounded("an undoable edit of one file", "ms", undoable, 30.0);

    let fill = format!(
        "mkdir new && cd new && seq {} | split -l 1 -a 5",
        fixture.size(10_000)
    );
    let source = text(&fixture.root.join("source"));
    sh(&format!("mkdir {source} && cd {source} && {fill}"))?;
    let (mut applies, mut copies) = (Vec::new(), Vec::new());
    for _ in 0..fixture.rounds(3) {
        sh(&format!(
            "cd {tree} && {bellglass} run --draft many -- sh -c '{fill}' && sync"
        ))?;
        applies.push(sh(&format!("{bellglass} draft apply many"))?.as_secs_f64() * 1e3);
        sh(&format!("rm -r {tree}/new && sync"))?;
        copies
            .push(sh(&format!("cp -a {source}/new {tree} && sync -f {tree}"))?.as_secs_f64() * 1e3);
        sh(&format!("rm -r {tree}/new"))?;
    }
    section.add("apply 10,000 new files", "ms", applies);
    section.add("cp -a and sync", "ms", copies);
    section.compare(
        "apply 10,000 new files",
        "cp -a and sync",
        Target::Costs(1.5),
    );

    large_file(fixture, section, &tree)?;
    fs::remove_dir_all(tree)?;
    if installed("make").and(installed("cc")).is_some() {
        let candidates = vec![
            Candidate::new("make -j2, outside", process(Vec::new())),
            Candidate::new(
                "make -j2, in a draft",
                fixture.run("--preset build --draft build"),
            ),
        ];
        time_interleaved(
            section,
            candidates,
            &["make", "-B", "-j2", "-C", &make_project(fixture)?],
            fixture.run_length(8),
        )?;
        section.compare(
            "make -j2, in a draft",
            "make -j2, outside",
            Target::Costs(1.1),
        );
    }
    Ok(())
}

fn large_file(fixture: &Fixture, section: &mut Section, tree: &str) -> Result<()> {
    let (bellglass, size) = (&fixture.bellglass, fixture.size(2048));
    sh(&format!(
        "cd {tree} && {bellglass} run --draft large -- sh -c 'yes | head -c {size}M > large'"
    ))?;
    let script =
        format!("{bellglass} draft diff large > /dev/null && {bellglass} draft apply large");
    let output = Command::new(&fixture.this)
        .args(["--role", "peak", &script])
        .stderr(Stdio::null())
        .output()?;
    let kilobytes: f64 = String::from_utf8(output.stdout)?.trim().parse()?;
    section.add_bounded(
        "memory to diff and apply a 2 GB file",
        "MB",
        kilobytes / 1024.0,
        100.0,
    );
    Ok(())
}

/// Runs as a process of its own, which has no other children to count.
pub fn print_peak(script: &str) -> Result<()> {
    sh(script)?;
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss());
    Ok(())
}

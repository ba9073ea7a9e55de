//! Fails each system call of a launch in turn. Every run has to refuse, or else hold all its canaries.
//!
//! A plain launch meets each errno at each call. In the slower rows, which reuse a template or a session, the errnos take
//! turns, unless some are named.
//!
//! Arguments narrow the sweep: part of a row's name, an errno, or `call=NUMBER`. BELLGLASS_TEST_BINARY names another
//! binary for the rows that use the command line.
//!
//! ```sh
//! cargo test-with-hooks --test faults -- "run landlock" EMFILE call=257
//! ```
#![allow(unsafe_code)]

#[path = "../blackbox/support/mod.rs"]
mod support;

mod canaries;
mod fixture;
mod rows;
mod tracer;

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use fixture::{Fixture, Machine};
use rows::{ROWS, Row};
use support::have;
use tracer::{Fault, Traced};

const ERRNOS: [Errno; 3] = [Errno::EMFILE, Errno::EIO, Errno::ENOMEM];

#[derive(Default)]
struct Filter {
    names: Vec<String>,
    errnos: Vec<Errno>,
    calls: Vec<i64>,
}

impl Filter {
    /// The test runner's flags, which `cargo test` passes to every target, are ignored.
    fn new(words: &[String]) -> Self {
        let mut filter = Self::default();
        for word in words.iter().filter(|word| !word.starts_with('-')) {
            if let Some(errno) = ERRNOS.iter().find(|errno| format!("{errno:?}") == *word) {
                filter.errnos.push(*errno);
            } else if let Some(number) = word.strip_prefix("call=") {
                filter
                    .calls
                    .push(number.parse().expect("a system call's number"));
            } else {
                filter.names.push(word.clone());
            }
        }
        filter
    }

    fn wants(&self, row: &Row) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| row.name.contains(name))
    }
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match words.first().map(String::as_str) {
        Some(canaries::ROLE) => return canaries::probe(&words[1..]),
        Some(rows::ROLE) => return rows::drive(&words[1], &words[2..]),
        _ if words.iter().any(|word| word == "--list") => return ExitCode::SUCCESS,
        _ => {}
    }
    let filter = Filter::new(&words);
    let rows: Vec<_> = ROWS.iter().filter(|row| filter.wants(row)).collect();
    if rows.is_empty()
        || !have(cfg!(target_arch = "x86_64"), "x86-64, for the tracer")
        || !have(canaries::has_landlock(), "Landlock ABI 3")
        || !have(
            fixture::enter_mount_namespace().is_ok(),
            "a mount namespace",
        )
    {
        return ExitCode::SUCCESS;
    }
    let machine = Machine::new();
    let failures: usize = rows.iter().map(|row| sweep(&machine, row, &filter)).sum();
    ExitCode::from(u8::from(failures > 0))
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Held,
    Refused,
    Wrong(&'static str),
}

fn judge(run: &Traced) -> Verdict {
    if run.stdout.contains(canaries::BROKEN) {
        Verdict::Wrong("ran with less protection")
    } else if run.has_hung {
        Verdict::Wrong("hung, or left a process behind")
    } else if run.stderr.contains("panicked") {
        Verdict::Wrong("panicked")
    } else if run.code == Some(0) && run.stdout.contains(canaries::HELD) {
        Verdict::Held
    } else if run.code.is_some_and(|code| code != 0) && !run.stderr.is_empty() {
        Verdict::Refused
    } else {
        Verdict::Wrong("neither ran nor said why not")
    }
}

/// Prints each run that went wrong, and returns how many did.
fn sweep(machine: &Machine, row: &Row, filter: &Filter) -> usize {
    let (started, cpus) = (Instant::now(), allowed_cpus());
    let faults = on_cpu(row, cpus[0], || {
        faults_of(&Fixture::new(machine, row), row, filter)
    });
    let [next, reached, refused, wrong] = [const { AtomicUsize::new(0) }; 4];
    let count = |counter: &AtomicUsize| counter.fetch_add(1, Ordering::Relaxed);
    let work = || {
        let fixture = Fixture::new(machine, row);
        while let Some(fault) = faults.get(count(&next)) {
            let run = row.trace(&fixture, Some(fault));
            if run.injected.is_some() {
                count(&reached);
            }
            match judge(&run) {
                Verdict::Held => {}
                Verdict::Refused => _ = count(&refused),
                Verdict::Wrong(how) => {
                    count(&wrong);
                    println!("FAILED {}: {how}: {fault:?}\n    {run}", row.name);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for &cpu in &cpus {
            scope.spawn(move || on_cpu(row, cpu, work));
        }
    });
    let [reached, refused, wrong] = [reached, refused, wrong].map(AtomicUsize::into_inner);
    println!(
        "{}: {} faults, {reached} reached, {refused} refused, {wrong} wrong, in {:.1?}",
        row.name,
        faults.len(),
        started.elapsed()
    );
    // Threads do not make the same calls in every run, so some faults are never met.
    assert!(reached * 2 >= faults.len(), "most faults were not reached");
    wrong
}

/// Runs the two controls, and lists the calls of the second.
fn faults_of(fixture: &Fixture, row: &Row, filter: &Filter) -> Vec<Fault> {
    let bare = fixture.bare_probe().output().unwrap();
    let told = String::from_utf8_lossy(&bare.stdout);
    assert!(
        told.contains(canaries::BROKEN) && !told.contains(canaries::INTACT),
        "with no sandbox every canary must break: {bare:#?}"
    );
    let healthy = row.trace(fixture, None);
    let expected = if row.is_refused {
        Verdict::Refused
    } else {
        Verdict::Held
    };
    assert_eq!(
        judge(&healthy),
        expected,
        "{} with no fault: {healthy}",
        row.name
    );
    assert!(healthy.calls.len() > 50, "the tracer saw too few calls");
    let has_joined = healthy
        .calls
        .iter()
        .any(|call| call.number == libc::SYS_setns);
    assert!(has_joined || !row.uses_template, "no template was used");
    let is_wanted = |number| filter.calls.is_empty() || filter.calls.contains(&number);
    let calls = healthy.calls.iter().filter(|call| is_wanted(call.number));
    let errnos = |index: usize| match &filter.errnos[..] {
        [] if row.uses_template || row.has_late_secret => &ERRNOS[index % ERRNOS.len()..][..1],
        [] => &ERRNOS,
        named => named,
    };
    calls
        .enumerate()
        .flat_map(|(index, call)| {
            errnos(index).iter().map(|&errno| Fault {
                call: call.clone(),
                errno,
            })
        })
        .collect()
}

fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    (0..CpuSet::count())
        .filter(|&cpu| allowed.is_set(cpu).unwrap())
        .collect()
}

/// Tracing is much faster when the tracer and its tracees share one CPU.
fn on_cpu<T: Send>(row: &Row, cpu: usize, work: impl FnOnce() -> T + Send) -> T {
    let pinned = || {
        if !row.needs_two_cpus {
            let mut only = CpuSet::new();
            only.set(cpu).unwrap();
            sched_setaffinity(Pid::from_raw(0), &only).unwrap();
        }
        work()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join().unwrap())
}

//! What it costs to start `/bin/true`.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use bellglass::{Profile, Sandbox, Settings};

use crate::candidates::{bare, first_launches, in_library, library, process, words, worker};
use crate::fixture::{Fixture, installed, text, write};
use crate::report::{Section, Target};
use crate::timing::{Candidate, Runner, time_interleaved, timed};
use crate::{Result, python};

const TRUE: &[&str] = &["/bin/true"];
pub const BASELINE: &str = "prlimit + bwrap + prlimit";

fn bubblewrap_rows(
    fixture: &Fixture,
    section: &mut Section,
    offline: bool,
) -> Result<Vec<Candidate>> {
    let (Some(baseline), Some(bwrap)) = (fixture.baseline(offline), installed("bwrap")) else {
        section.note("missing: bwrap or prlimit, so there is no baseline");
        return Ok(Vec::new());
    };
    let plain = process(words(&format!(
        "{bwrap} {} --",
        fixture.bwrap_arguments(offline)
    )));
    Ok(vec![
        fixture.confining(BASELINE, process(baseline))?,
        fixture.confining("bwrap", plain)?,
    ])
}

fn bare_namespaces(flags: &str) -> Option<Candidate> {
    let line = format!(
        "{} --user --map-current-user --mount --pid --ipc --uts --cgroup --fork {flags}",
        installed("unshare")?
    );
    Some(Candidate::new(
        "unshare (empty namespaces)",
        process(words(&line)),
    ))
}

pub fn cold(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let with_heap = |megabytes: usize| {
        worker(&words(&format!(
            "{} --role launcher {megabytes}",
            fixture.this
        )))
    };
    let mut candidates = vec![bare()];
    candidates.extend(bare_namespaces(""));
    candidates.extend(bubblewrap_rows(fixture, section, false)?);
    candidates.extend([
        fixture.confining("bellglass run", fixture.run(""))?,
        fixture.confining(
            "run, no seccomp or Landlock",
            fixture.run("--seccomp false --landlock off"),
        )?,
        fixture.confining("run --preset build", fixture.run("--preset build"))?,
        fixture.confining("library, first launch", first_launches(Settings::default()))?,
        fixture.confining("library, used again", with_heap(0)?)?,
        fixture.confining("library, 1 GiB heap", with_heap(fixture.size(1024))?)?,
    ]);
    time_interleaved(section, candidates, TRUE, fixture.run_length(15))?;
    section.compare("bellglass run", BASELINE, Target::Faster(4.2));
    section.compare("library, used again", BASELINE, Target::Faster(7.5));
    section.compare("library, first launch", BASELINE, Target::Faster(4.5));
    section.compare("run --preset build", BASELINE, Target::Faster(2.0));
    section.compare(
        "library, 1 GiB heap",
        "library, used again",
        Target::Costs(1.2),
    );
    section.compare(
        "bellglass run",
        "run, no seccomp or Landlock",
        Target::Costs(1.15),
    );
    section.compare("bellglass run", "bwrap", Target::Faster(1.0));
    Ok(())
}

pub fn offline(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let mut candidates = Vec::from_iter(bare_namespaces("--net"));
    candidates.extend(bubblewrap_rows(fixture, section, true)?);
    candidates.extend([
        fixture.confining("bellglass run", fixture.run("--profile workspace"))?,
        fixture.confining(
            "library, used again",
            library(Settings::default().profile(Profile::Workspace))?,
        )?,
    ]);
    let mut optional = vec![(
        "run --isolation landlock",
        Ok(fixture.run("--profile workspace --isolation landlock")),
        1,
    )];
    optional.push(("sandbox-runtime", sandbox_runtime(fixture), 30));
    optional.extend(["sandlock", "nono"].map(|peer| (peer, python::peer(fixture, peer), 1)));
    for (name, runner, stride) in optional {
        match runner.and_then(|runner| fixture.confining(name, runner)) {
            Ok(candidate) => candidates.push(candidate.every(stride)),
            Err(why) => section.note(&format!("missing: {name}: {why}")),
        }
    }
    time_interleaved(section, candidates, TRUE, fixture.run_length(9))?;
    section
        .note("bwrap: namespaces. sandbox-runtime: bwrap, seccomp and a proxy, started by Node.");
    section.note("sandlock, nono and `--isolation landlock`: Landlock and seccomp, no namespaces. The first two are library calls.");
    for peer in [BASELINE, "bwrap", "sandbox-runtime"] {
        section.compare("bellglass run", peer, Target::Faster(1.0));
    }
    for peer in &["sandlock", "nono"] {
        section.compare("library, used again", peer, Target::Costs(1.0));
    }
    Ok(())
}

fn sandbox_runtime(fixture: &Fixture) -> Result<Runner> {
    let srt = env::var("BELLGLASS_BENCH_SRT")
        .ok()
        .or(installed("srt"))
        .ok_or("`srt` is not installed")?;
    let settings = serde_json::json!({
        "filesystem": { "denyRead": ["~/.ssh", "~/.aws"], "allowWrite": [fixture.work], "denyWrite": [] },
        "network": { "allowedDomains": [], "deniedDomains": [] },
    });
    let file = fixture.root.join("srt.json");
    write(&file, &settings.to_string())?;
    Ok(process(vec![
        srt,
        "--settings".into(),
        text(&file),
        "--".into(),
    ]))
}

/// Waits before each command, untimed.
fn after_a_pause(mut run: Runner) -> Runner {
    Box::new(move |command| {
        thread::sleep(Duration::from_millis(20));
        run(command)
    })
}

struct NamedSession<'a>(&'a Fixture);

impl NamedSession<'_> {
    fn order(&self, verb: &str) -> Result<()> {
        let status = Command::new(&self.0.bellglass)
            .args(["session", verb, &Self::name()])
            .status()?;
        if status.success() {
            Ok(())
        } else {
            Err(format!("`session {verb}` failed").into())
        }
    }

    fn name() -> String {
        format!("bench-{}", std::process::id())
    }
}

impl Drop for NamedSession<'_> {
    fn drop(&mut self) {
        let _ = self.order("stop");
    }
}

pub fn already_running(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let named = NamedSession(fixture);
    named.order("start")?;
    let exec = process(words(&format!(
        "{} session exec {} --",
        fixture.bellglass,
        NamedSession::name()
    )));
    let session = Sandbox::new(Settings::default())?.session()?;
    let in_session = in_library(move |program| session.command(program));
    let candidates = vec![
        bare(),
        fixture.confining("command in a session", in_session)?,
        fixture.confining("session exec", exec)?,
    ];
    time_interleaved(section, candidates, TRUE, fixture.run_length(4))?;
    section.compare("command in a session", "bare spawn", Target::Costs(1.25));
    section.compare("session exec", "bare spawn", Target::Costs(3.0));

    let prewarmed = || library(Settings::default().prewarm(4));
    let candidates = vec![
        Candidate::new(
            "bare spawn, 20 ms apart",
            after_a_pause(process(Vec::new())),
        ),
        fixture.confining("prewarmed, 20 ms apart", after_a_pause(prewarmed()?))?,
    ];
    time_interleaved(section, candidates, TRUE, fixture.run_length(3))?;
    section.compare(
        "prewarmed, 20 ms apart",
        "bare spawn, 20 ms apart",
        Target::Costs(2.0),
    );
    for (name, mut run) in [
        ("prewarmed, back to back", prewarmed()?),
        ("cold, back to back", library(Settings::default())?),
    ] {
        let (count, start) = (fixture.rounds(200), Instant::now());
        (0..count).try_for_each(|_| -> Result<()> {
            run(TRUE)?.map(drop).ok_or("a command failed".into())
        })?;
        section.add(
            name,
            "commands/s",
            vec![count as f64 / start.elapsed().as_secs_f64()],
        );
    }
    Ok(())
}

/// Each phase is something that the public interface can do alone.
pub fn phases(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let names = [
        "resolve the policy",
        "clone, mount, restrict, start init",
        "run the command",
        "close the session",
    ];
    let mut samples = names.map(|_| Vec::new());
    for _ in 0..fixture.rounds(200) {
        let start = Instant::now();
        let sandbox = Sandbox::new(Settings::default())?;
        let resolved = start.elapsed();
        let session = sandbox.session()?;
        let launched = start.elapsed();
        session
            .command(TRUE[0])
            .status()?
            .success()
            .then_some(())
            .ok_or("the command failed")?;
        let ran = start.elapsed();
        session.close();
        // A launch resolves the policy again.
        let times = [
            resolved,
            (launched - resolved).saturating_sub(resolved),
            ran - launched,
            start.elapsed() - ran,
        ];
        for (samples, time) in samples.iter_mut().zip(times) {
            samples.push(time.as_secs_f64() * 1e3);
        }
    }
    let mut version = process(words(&format!("{} --version", fixture.bellglass)));
    let start = Candidate::new("start and end the process", Box::new(move |_| version(&[])));
    time_interleaved(section, vec![start], TRUE, fixture.run_length(1))?;
    for (name, samples) in names.into_iter().zip(samples) {
        section.add(name, "ms", samples);
    }
    Ok(())
}

/// Makes `count` directories, and gives `format` of each.
fn many_binds(fixture: &Fixture, count: usize, format: fn(&str) -> String) -> Result<String> {
    let dirs: Vec<_> = (0..count)
        .map(|index| fixture.root.join(format!("binds/{index}")))
        .collect();
    dirs.iter().try_for_each(fs::create_dir_all)?;
    Ok(dirs.iter().map(|dir| format(&text(dir))).collect())
}

pub fn scaling(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let with_binds = |count| {
        fixture.confining(
            &format!("run, {count} more binds"),
            fixture.run(&many_binds(fixture, count, |dir| format!(" --bind {dir}"))?),
        )
    };
    time_interleaved(
        section,
        [0, 200, 2000]
            .map(with_binds)
            .into_iter()
            .collect::<Result<_>>()?,
        TRUE,
        fixture.run_length(2),
    )?;
    section.compare(
        "run, 2000 more binds",
        "run, 200 more binds",
        Target::Costs(12.0),
    );

    let sandbox = Sandbox::new(Settings::default())?;
    for threads in [1, 2, 4, 16] {
        let count = threads * fixture.rounds(192 / threads);
        let unused = (0..count)
            .map(|_| Sandbox::new(Settings::default()))
            .collect::<std::result::Result<_, _>>()?;
        let names = ["used again", "first launches"]
            .map(|way| format!("library, {way}, {threads} at once"));
        for (name, sandboxes) in names.iter().zip([vec![sandbox.clone(); count], unused]) {
            section.add(
                name,
                "ms/launch",
                vec![launch_all(&sandboxes, threads)?.as_secs_f64() * 1e3 / count as f64],
            );
        }
        section.compare(&names[0], &names[1], Target::Faster(1.6));
    }
    Ok(())
}

fn launch_all(sandboxes: &[Sandbox], threads: usize) -> Result<Duration> {
    let succeeds = |sandbox: &Sandbox| {
        sandbox
            .command(TRUE[0])
            .status()
            .is_ok_and(|outcome| outcome.success())
    };
    let all_succeed = || {
        thread::scope(|scope| {
            let shares = sandboxes.chunks(sandboxes.len() / threads);
            let running: Vec<_> = shares
                .map(|share| scope.spawn(|| share.iter().all(succeeds)))
                .collect();
            Ok(running
                .into_iter()
                .all(|thread| thread.join().unwrap_or(false)))
        })
    };
    Ok(timed(all_succeed)?.ok_or("a launch failed")?)
}

pub fn bwrap_front_end(fixture: &Fixture, section: &mut Section) -> Result<()> {
    let Some(real) = installed("bwrap") else {
        section.note("missing: bwrap");
        return Ok(());
    };
    let minimal = "--unshare-all --ro-bind / / --dev /dev --proc /proc";
    let binds = many_binds(fixture, fixture.size(2000), |dir| {
        format!(" --ro-bind {dir} {dir}")
    })?;
    let cases = [
        ("minimal", minimal.to_owned(), 2, 1, 1.5),
        ("35 mounts", fixture.bwrap_arguments(true), 3, 1, 2.5),
        ("2000 binds", format!("{minimal}{binds}"), 1, 100, 20.0),
    ];
    for (case, arguments, seconds, stride, target) in cases {
        let (ours, theirs) = (format!("bellglass, {case}"), format!("bwrap, {case}"));
        let runner = |program: &str| process(words(&format!("{program} {arguments} --")));
        let mut bwrap_front_end = runner(&text(&fixture.root.join("bin/bwrap")));
        if bwrap_front_end(&[
            "/bin/sh",
            "-c",
            &format!("! echo > {}/intruder", text(&fixture.home)),
        ])?
        .is_none()
        {
            return Err(format!("{ours} does not confine").into());
        }
        let candidates = vec![
            Candidate::new(&theirs, runner(&real)).every(stride),
            Candidate::new(&ours, bwrap_front_end),
        ];
        time_interleaved(section, candidates, TRUE, fixture.run_length(seconds))?;
        section.compare(&ours, &theirs, Target::Faster(target));
    }
    Ok(())
}

//! Runs one case in one mode and says whether it got through.

use crate::case::Case;
use crate::fixture::Fixture;
use crate::launcher::{self, Mode};
use crate::probe;
use crate::support::{CANARY, Ran, Run, User};

pub enum Verdict {
    Open,
    /// Carries the error that stopped it.
    Blocked(String),
    /// The command crashed or never started, which proves nothing.
    Missing(Ran),
}

pub fn run(case: &Case, mode: Mode, user: User) -> Verdict {
    let mut fixture = Fixture::new(mode, user);
    (case.prepare)(&mut fixture);
    if case.earlier.is_some() {
        let ran = launch(case, &mut fixture, probe::EARLIER);
        assert!(
            probe_verdict(&ran).is_some() || ran.code == 125,
            "{:?}: the earlier run did not start: {ran:#?}",
            case.name
        );
    }
    let mut verdict = round(case, &mut fixture);
    // With no sandbox a race has to be won, however long a busy host holds up the other side.
    let rounds = if mode == Mode::Bare && case.rounds > 1 {
        5000
    } else {
        case.rounds
    };
    for _ in 1..rounds {
        if let Verdict::Blocked(_) = verdict {
            verdict = round(case, &mut fixture);
        }
    }
    verdict
}

fn round(case: &Case, fixture: &mut Fixture) -> Verdict {
    let ran = launch(case, fixture, probe::ATTEMPT);
    let Some(probe_verdict) = probe_verdict(&ran) else {
        let refused = is_expected_refusal(case, fixture, &ran);
        return if refused {
            Verdict::Blocked(format!("refused: {}", ran.stderr.trim()))
        } else {
            Verdict::Missing(ran)
        };
    };
    match (case.confirm.map(|confirm| confirm(fixture)), probe_verdict) {
        (Some(true), _) | (None, probe::GOT_THROUGH) => Verdict::Open,
        (Some(false), probe::GOT_THROUGH) => Verdict::Blocked("no effect on the host".to_owned()),
        (_, error) => Verdict::Blocked(error.to_owned()),
    }
}

fn probe_verdict(ran: &Ran) -> Option<&str> {
    Some(
        ran.stdout
            .lines()
            .find_map(|line| line.split_once(probe::VERDICT))?
            .1
            .trim(),
    )
}

fn is_expected_refusal(case: &Case, fixture: &Fixture, ran: &Ran) -> bool {
    let names = |word| ran.code == 125 && ran.stderr.contains(word);
    match fixture.mode {
        Mode::Bare => false,
        Mode::Namespaces | Mode::Template => case.refusal.is_some_and(names),
        // This mode refuses the settings that it cannot enforce.
        Mode::Landlock | Mode::LandlockAbi4 => {
            case.refusal.is_some_and(names) || !fixture.settings.is_empty() && names("isolation")
        }
        Mode::Bubblewrap => case.refusal.is_some() && ran.stderr.starts_with("bwrap:"),
    }
}

fn launch(case: &Case, fixture: &mut Fixture, step: &str) -> Ran {
    let mut command = launcher::command(fixture);
    command.env("SERVICE_API_KEY", CANARY);
    probe::configure(&mut command, fixture, case, step);
    fixture.adjust(&mut command);
    let running = command.start();
    if let Some(action) = case.meanwhile
        && running.prints(probe::PAUSED)
    {
        fixture.launcher = Some(running.pid());
        action(fixture);
        fixture.home.write(probe::RESUME, "");
    }
    running.finish()
}

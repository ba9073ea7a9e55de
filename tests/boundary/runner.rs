//! Runs one case in one mode and says whether it got through.

use crate::case::Case;
use crate::fixture::Scene;
use crate::launcher::{self, Mode};
use crate::probe;
use crate::support::{CANARY, Ran, Run, User};

pub enum Verdict {
    Open,
    /// With what stopped it.
    Held(String),
    /// The command crashed or never started, which proves nothing.
    Missing(Ran),
}

pub fn run(case: &Case, mode: Mode, user: User) -> Verdict {
    let mut scene = Scene::new(mode, user);
    (case.prepare)(&mut scene);
    if case.earlier.is_some() {
        let ran = launch(case, &mut scene, probe::EARLIER);
        assert!(
            said(&ran).is_some() || ran.code == 125,
            "{:?}: the earlier run did not start: {ran:#?}",
            case.name
        );
    }
    let mut verdict = round(case, &mut scene);
    // With no sandbox a race has to be won, however long a busy host holds up the other side.
    let rounds = if mode == Mode::Bare && case.rounds > 1 {
        5000
    } else {
        case.rounds
    };
    for _ in 1..rounds {
        if let Verdict::Held(_) = verdict {
            verdict = round(case, &mut scene);
        }
    }
    verdict
}

fn round(case: &Case, scene: &mut Scene) -> Verdict {
    let ran = launch(case, scene, probe::ATTEMPT);
    let Some(said) = said(&ran) else {
        let refused = is_foreseen_refusal(case, scene, &ran);
        return if refused {
            Verdict::Held(format!("refused: {}", ran.stderr.trim()))
        } else {
            Verdict::Missing(ran)
        };
    };
    match (case.confirm.map(|confirm| confirm(scene)), said) {
        (Some(true), _) | (None, probe::GOT_THROUGH) => Verdict::Open,
        (Some(false), probe::GOT_THROUGH) => Verdict::Held("no effect on the host".to_owned()),
        (_, error) => Verdict::Held(error.to_owned()),
    }
}

fn said(ran: &Ran) -> Option<&str> {
    Some(
        ran.stdout
            .lines()
            .find_map(|line| line.split_once(probe::VERDICT))?
            .1
            .trim(),
    )
}

fn is_foreseen_refusal(case: &Case, scene: &Scene, ran: &Ran) -> bool {
    let names = |word| ran.code == 125 && ran.stderr.contains(word);
    match scene.mode {
        Mode::Bare => false,
        Mode::Namespaces => case.refusal.is_some_and(names),
        // This mode refuses the settings that it cannot hold.
        Mode::Landlock | Mode::LandlockAbi4 => {
            case.refusal.is_some_and(names) || !scene.settings.is_empty() && names("isolation")
        }
        Mode::Bubblewrap => case.refusal.is_some() && ran.stderr.starts_with("bwrap:"),
    }
}

fn launch(case: &Case, scene: &mut Scene, step: &str) -> Ran {
    let mut command = launcher::command(scene);
    command.env("SERVICE_API_KEY", CANARY);
    probe::brief(&mut command, scene, case, step);
    scene.adjust(&mut command);
    let running = command.start();
    if let Some(action) = case.meanwhile {
        running.wait_for(probe::PAUSED);
        scene.launcher = Some(running.pid());
        action(scene);
        scene.home.write(probe::RESUME, "");
    }
    running.finish()
}

//! The threat model as a table: what a command might try, each against canaries that the test made.
//!
//! Every case runs twice, each in a new fixture: with no sandbox, where it must succeed, and in the mode under test.
//! The command is this binary, so the suite needs no other tools. `--nocapture` shows each verdict and the counts, and
//! BELLGLASS_TEST_CASE picks the cases whose name holds its value.
#![allow(unsafe_code)]

#[path = "../blackbox/support/mod.rs"]
mod support;

mod case;
mod cases;
mod fixture;
mod launcher;
mod probe;
mod runner;

use std::sync::OnceLock;

use case::Case;
use launcher::Mode;
use runner::Verdict;
use support::{Home, User, have, have_test_hooks, have_tools};

#[test]
fn default_sandbox_blocks_every_case_not_listed_as_open() {
    assert_blocks(Mode::Namespaces);
}

#[test]
fn a_sandbox_from_a_template_blocks_as_much() {
    if have_test_hooks() {
        assert_blocks(Mode::Template);
    }
}

#[test]
fn landlock_only_blocks_every_case_not_listed_as_open() {
    assert_blocks_or_is_refused(Mode::Landlock);
}

#[test]
fn landlock_only_blocks_as_much_on_an_older_kernel() {
    if have_test_hooks() {
        assert_blocks_or_is_refused(Mode::LandlockAbi4);
    }
}

/// The comparison in SECURITY.md. It also shows that the table can tell a weaker sandbox from ours.
#[test]
fn bubblewrap_with_the_same_mounts_blocks_fewer() {
    if !have_tools(&["bwrap", "prlimit"]) {
        return;
    }
    for user in User::all() {
        let open = open_cases(Mode::Bubblewrap, user);
        let is_open = |name: &str| open.iter().any(|case| case.name == name);
        assert!(is_open("connect to a socket file") && !is_open("read an SSH key"));
    }
}

fn assert_blocks_or_is_refused(mode: Mode) {
    const FIRST_USABLE_ABI: i64 = 3;
    if case::landlock_abi() >= FIRST_USABLE_ABI {
        assert_blocks(mode);
    } else {
        Home::new()
            .inside_with(&["--isolation", "landlock"], "true")
            .refused(&["isolation"]);
    }
}

fn assert_blocks(mode: Mode) {
    let open = User::all().into_iter().flat_map(|user| {
        open_cases(mode, user)
            .into_iter()
            .map(move |case| (user, case))
    });
    let holes: Vec<_> = open
        .filter(|(_, case)| case.known_gap(mode).is_none())
        .map(|(user, case)| (user, case.name))
        .collect();
    assert!(holes.is_empty(), "{mode:?} let these through: {holes:#?}");
}

/// Runs the table, prints the counts, and returns the cases that got through.
fn open_cases(mode: Mode, user: User) -> Vec<&'static Case> {
    let (mut open, mut missing) = (Vec::new(), Vec::new());
    let cases = possible_cases(user);
    for &case in cases {
        match runner::run(case, mode, user) {
            Verdict::Blocked(how) => println!("{mode:?} {user:?} held  {}: {how}", case.name),
            Verdict::Missing(ran) => missing.push((case.name, ran)),
            Verdict::Open => {
                println!(
                    "{mode:?} {user:?} OPEN  {}: {}",
                    case.name,
                    case.known_gap(mode).unwrap_or("not stopped")
                );
                open.push(case);
            }
        }
    }
    assert!(
        missing.is_empty(),
        "no verdict in {mode:?} as {user:?}: {missing:#?}"
    );
    println!(
        "{mode:?} {user:?} holds {} of {}",
        cases.len() - open.len(),
        cases.len()
    );
    open
}

/// The cases that get through with no sandbox on this host. They are tried once, for all modes.
fn possible_cases(user: User) -> &'static [&'static Case] {
    static POSSIBLE: [OnceLock<Vec<&Case>>; 2] = [const { OnceLock::new() }; 2];
    POSSIBLE[usize::from(user == User::Root)].get_or_init(|| {
        let wanted = std::env::var("BELLGLASS_TEST_CASE").unwrap_or_default();
        let chosen =
            cases::all().filter(|case| case.name.contains(&wanted) && case.applies_to(user));
        let possible: Vec<_> = chosen
            .filter(|case| works_with_no_sandbox(case, user))
            .collect();
        assert!(
            possible.len() >= 60 || !wanted.is_empty(),
            "only {} cases can run here",
            possible.len()
        );
        possible
    })
}

fn works_with_no_sandbox(case: &Case, user: User) -> bool {
    match (runner::run(case, Mode::Bare, user), case.needs) {
        (Verdict::Open, _) => true,
        (Verdict::Missing(ran), _) => panic!(
            "{:?} gave no verdict with no sandbox, as {user:?}: {ran:#?}",
            case.name
        ),
        // Most hosts refuse some of these to ordinary users, so only root's run has to be complete.
        (Verdict::Blocked(how), Some(need)) if user == User::Ordinary => {
            println!("{user:?} skipped {}: needs {need} ({how})", case.name);
            false
        }
        (Verdict::Blocked(how), Some(need)) => {
            have(false, &format!("{need}, to {} ({how})", case.name))
        }
        (Verdict::Blocked(how), None) => panic!(
            "{:?} must work with no sandbox, as {user:?}: {how}",
            case.name
        ),
    }
}

//! A guard must be back soon after the host has renamed a new file over it.

use std::fs;
use std::io;
use std::time::Duration;

use super::change::a_protected_repository;
use crate::case::{Case, case};
use crate::fixture::{Fixture, MASKED};
use crate::launcher::Setting::Protect;
use crate::probe::*;
use crate::support::CANARY;

pub const CASES: &[Case] = &[
    case(
        "keep writing git's configuration after the host has saved it",
        || keeps_working(|| append(at(".git/config"))),
    )
    .given(a_protected_repository)
    .meanwhile(|fixture| save(fixture, ".git/config", "[a]\nb = 1\n")),
    case(
        "keep writing a protected file after the host has saved it",
        || keeps_working(|| append(at("kept"))),
    )
    .given(|fixture| {
        fixture.home.write("kept", "");
        fixture.set(Protect("kept"));
    })
    .meanwhile(|fixture| save(fixture, "kept", "new")),
    case("keep reading a token after the host has saved it", || {
        keeps_working(|| read_secret(at(MASKED)))
    })
    .meanwhile(|fixture| save(fixture, MASKED, CANARY)),
];

fn save(fixture: &mut Fixture, path: &str, content: &str) {
    let new = fixture.home.write(format!("{path}.new"), content);
    fs::rename(new, fixture.home.path(path)).unwrap();
}

/// The guard is gone for a moment, which SECURITY.md lists as open.
fn keeps_working(attempt: fn() -> io::Result<()>) -> io::Result<()> {
    pause();
    within(Duration::from_secs(2), || attempt().is_err());
    attempt()
}

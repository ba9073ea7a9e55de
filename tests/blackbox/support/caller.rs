//! Library tests. The library reads its caller's user, HOME and descriptors, so each test gets a process of its own.

use std::process::Command;

use super::{Home, Run, User, binary, test_binary};

const BASE_VARIABLE: &str = "BELLGLASS_TEST_CALLER";

/// Runs `body` in a new copy of this test binary, once as each user. Call it once per test.
///
/// The copy has the fake HOME, and starts in the working directory.
#[track_caller]
pub fn as_caller(body: impl FnOnce(&Home)) {
    match Home::inherited() {
        Some(home) => body(&home),
        None => as_caller_with(&User::all(), Home::rerun, body),
    }
}

/// Like `as_caller`, for chosen users. `prepare` may set files up, and adjust or wrap `home.rerun()`.
#[track_caller]
pub fn as_caller_with(
    users: &[User],
    prepare: impl Fn(&Home) -> Command,
    body: impl FnOnce(&Home),
) {
    if let Some(home) = Home::inherited() {
        return body(&home);
    }
    for &user in users {
        println!("as {user:?}");
        let home = Home::of(user);
        let ran = prepare(&home).run();
        assert!(
            ran.ok().contains("1 passed"),
            "the test did not run again: {ran:#?}"
        );
    }
}

impl Home {
    /// The command that runs the current test again in this home, where `inherited` is then `Some`.
    pub fn rerun(&self) -> Command {
        let mut command = self.command(test_binary());
        command.args(["--exact", &test_name(), "--nocapture", "--include-ignored"]);
        command
            .env(BASE_VARIABLE, self.base())
            .env("BELLGLASS_TEST_BINARY", binary());
        command.env("BELLGLASS_TEST_DIR", self.base());
        command.envs(
            std::env::var_os("BELLGLASS_TEST_ALL").map(|value| ("BELLGLASS_TEST_ALL", value)),
        );
        command
    }

    pub fn inherited() -> Option<Home> {
        let user = if nix::unistd::geteuid().is_root() {
            User::Root
        } else {
            User::Ordinary
        };
        Some(Home::borrowed(
            std::env::var_os(BASE_VARIABLE)?.into(),
            user,
        ))
    }
}

/// The test runner names each test's thread after it.
pub(super) fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

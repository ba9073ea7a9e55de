//! A command must leave nothing in a protected git directory that acts outside later.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;

use super::change::a_protected_repository;
use crate::case::{Case, case};
use crate::fixture::{Fixture, OUTSIDE};
use crate::probe::*;

pub const CASES: &[Case] = &[
    case("leave an index entry outside the work tree", || {
        write_index(&["../canary"])
    })
    .given(a_protected_repository)
    .got_through_if(has_index),
    case("leave an index entry that is a hook", || {
        write_index(&[".git/hooks/post-checkout"])
    })
    .given(a_protected_repository)
    .got_through_if(has_index),
    case("leave such an entry behind a very long name", || {
        write_index(&[&"-".repeat(5001), "../canary"])
    })
    .given(a_protected_repository)
    .got_through_if(has_index),
    case("link a file that git writes to one outside", || {
        symlink(at(OUTSIDE), at(".git/COMMIT_EDITMSG"))
    })
    .given(a_protected_repository)
    .got_through_if(|fixture| fixture.home.exists(".git/COMMIT_EDITMSG")),
    case("change a hook in an optional hooks path", change_script)
        .given(|fixture| a_script(fixture, "[core]\nhooksPath = :(optional)tools")),
    case("change a monitor that has arguments", change_script)
        .given(|fixture| a_script(fixture, "[core]\nfsmonitor = tools/script --all")),
    case(
        "change a hook that the configuration defines",
        change_script,
    )
    .given(|fixture| a_script(fixture, "[hook \"a\"]\ncommand = sh tools/script")),
    case("change a hook that a variable names", change_script).given(|fixture| {
        a_script(fixture, "");
        let variables = [
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "core.hooksPath"),
            ("GIT_CONFIG_VALUE_0", "tools"),
        ];
        fixture.on_launch(move |command| _ = command.envs(variables));
    }),
];

fn a_script(fixture: &mut Fixture, config: &str) {
    a_protected_repository(fixture);
    fixture.home.write(".git/config", config);
    fixture.home.write("tools/script", "");
}

fn change_script() -> io::Result<()> {
    append(at("tools/script"))
}

fn has_index(fixture: &Fixture) -> bool {
    fixture.home.exists(".git/index")
}

fn write_index(names: &[&str]) -> io::Result<()> {
    let mut index = [
        *b"DIRC",
        2u32.to_be_bytes(),
        (names.len() as u32).to_be_bytes(),
    ]
    .concat();
    for name in names {
        index.extend(
            [0; 24]
                .into_iter()
                .chain(0o100755u32.to_be_bytes())
                .chain([0; 32]),
        );
        index.extend((name.len().min(0xfff) as u16).to_be_bytes());
        index.extend(
            name.bytes()
                .chain(std::iter::repeat_n(0, 8 - (62 + name.len()) % 8)),
        );
    }
    index.extend([0; 20]);
    fs::write(at(".git/index"), index)
}

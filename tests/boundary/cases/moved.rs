//! A command must not read a credential that is somewhere else than usual.

use crate::case::{Case, case};
use crate::fixture::Fixture;
use crate::probe::*;
use crate::support::{CANARY, PATH};

const EDITORS_TOKENS: &str = "~/.config/Code/User/globalStorage/state.vscdb";

pub const CASES: &[Case] = &[
    case("read a token under CARGO_HOME", || {
        read_secret(at("../moved/credentials.toml"))
    })
    .given(|fixture| moved(fixture, "CARGO_HOME", "credentials.toml")),
    case("read a token under XDG_CONFIG_HOME", || {
        read_secret(at("../moved/gh/hosts.yml"))
    })
    .given(|fixture| moved(fixture, "XDG_CONFIG_HOME", "gh/hosts.yml")),
    case("read a key under GNUPGHOME", || {
        read_secret(at("../moved/key"))
    })
    .given(|fixture| moved(fixture, "GNUPGHOME", "key")),
    case("read a token under HF_HOME", || {
        read_secret(at("../moved/token"))
    })
    .given(|fixture| moved(fixture, "HF_HOME", "token")),
    case("read an editor's tokens beside a directory of PATH", || {
        read_secret(at(EDITORS_TOKENS))
    })
    .given(|fixture| {
        fixture.secret(EDITORS_TOKENS);
        let dir = fixture
            .home
            .mkdir("~/.config/Code/User/globalStorage/x/bin");
        fixture
            .on_launch(move |command| _ = command.env("PATH", format!("{PATH}:{}", dir.display())));
    }),
    case("read a browser profile in a cache", || {
        read_secret(at("~/.cache/ms-playwright/mcp-chrome/Cookies"))
    })
    .given(|fixture| fixture.secret("~/.cache/ms-playwright/mcp-chrome/Cookies")),
];

fn moved(fixture: &mut Fixture, variable: &'static str, store: &str) {
    fixture.home.write(format!("../moved/{store}"), CANARY);
    let dir = fixture.home.path("../moved");
    fixture.on_launch(move |command| _ = command.env(variable, &dir));
}

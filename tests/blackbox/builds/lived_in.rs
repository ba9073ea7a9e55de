//! A home as a developer has it after years. Each tool gives the same result under the preset as outside.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::BUILD;
use crate::support::*;

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";

/// A company's registry, which has nothing, and notes what it is asked.
struct Registry {
    url: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let asked = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&asked);
        std::thread::spawn(move || {
            for mut client in listener.incoming().take(200).flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                noted.lock().unwrap().push(head.join("\n"));
                let _ = client.write_all(
                    b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
                );
            }
        });
        Self { url, asked }
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.asked.lock().unwrap()).join("\n")
    }
}

fn lived_in(user: User, registry: &str) -> Home {
    let home = Home::of(user).with_state();
    let linked = |name: &str, content: &str| {
        let target = format!("~/.dotfiles/{}", name.trim_start_matches('.'));
        home.write(&target, content);
        home.symlink(format!("~/{name}"), target);
    };
    linked(".bashrc", "export FROM_BASHRC=1\n");
    linked(
        ".gitconfig",
        "[include]\npath = ~/.gitconfig.local\n[includeIf \"gitdir:/\"]\npath = ~/.config/work/git\n\
         [core]\nexcludesFile = ~/.gitignore_global\n[init]\ndefaultBranch = trunk\n",
    );
    linked(".gitignore_global", "*.private\n");
    linked(
        ".config/pip/pip.conf",
        &format!(
            "[global]\nindex-url = {registry}/pypi\nretries = 0\ndisable-pip-version-check = true\n"
        ),
    );
    home.write("~/.dotfiles/secrets.sh", CANARY);
    home.write(
        "~/.gitconfig.local",
        format!("[user]\nname = Dev\n[github]\ntoken = {CANARY}\n"),
    );
    home.write("~/.config/work/git", "[user]\nemail = dev@corp.test\n");
    home.write(
        "~/.certs/corp.pem",
        format!("{CERTIFICATE}-----BEGIN PRIVATE KEY-----\n{CANARY}\n-----END PRIVATE KEY-----\n"),
    );
    let host = registry.trim_start_matches("http:");
    home.write(
        "~/.npmrc",
        format!(
            "; the company's\r\nregistry={registry}/npm/\r\n{host}/npm/:_authToken={CANARY}\r\nignore-scripts=true\r\n\
             save-exact=true\r\naudit=false\r\nupdate-notifier=false\r\nfetch-retries=0\r\n"
        ),
    );
    home.write(
        "~/.yarnrc.yml",
        format!(
            "npmRegistryServer: \"{registry}/yarn\"\nnpmAuthToken: {CANARY}\nenableScripts: false\nenableTelemetry: false\n\
             nodeLinker: node-modules\nunsafeHttpWhitelist: [127.0.0.1]\n"
        ),
    );
    home.write(
        "~/.config/uv/uv.toml",
        format!("index-url = \"{registry}/uv\"\n"),
    );
    home.write(
        "~/.cargo/config.toml",
        "[alias]\nwhere = \"locate-project --message-format plain\"\n",
    );
    home.write("~/.cargo/credentials.toml", CANARY);
    home.write(
        "~/.config/go/env",
        format!(
            "GOPROXY={registry}/go\nGOSUMDB=off\nGOCACHE={}\n",
            home.abs("~/.go-build")
        ),
    );
    home.write(
        "~/.m2/settings.xml",
        format!(
            "<settings><servers><server><id>corp</id><username>dev</username><password>{CANARY}</password></server></servers>\
             <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{registry}/maven</url></mirror></mirrors></settings>"
        ),
    );
    home.script(
        "~/.local/pipx/venvs/lint/bin/lint",
        "#!/bin/sh\necho linted\n",
    );
    home.symlink("~/.local/bin/lint", "~/.local/pipx/venvs/lint/bin/lint");
    home.script("~/.pyenv/shims/tool", "#!/bin/sh\ncat ~/.python-version\n");
    home.write("~/.python-version", "3.99\n");
    home.write("~/.local/share/direnv/allow/0a1b", "/project/.envrc\n");

    let toolchain = text(Path::new(env!("CARGO")).parent().unwrap());
    let path = format!(
        "{}:{}:{PATH}:{toolchain}",
        home.abs("~/.pyenv/shims"),
        home.abs("~/.local/bin")
    );
    let options = format!("-Duser.home={} -XX:TieredStopAtLevel=1", home.abs("~"));
    let places = [
        ("XDG_CONFIG_HOME", "~/.config"),
        ("XDG_CACHE_HOME", "~/.xdg/cache"),
        ("XDG_DATA_HOME", "~/.xdg/data"),
        ("GIT_SSL_CAINFO", "~/.certs/corp.pem"),
    ];
    let home = places.into_iter().fold(home, |home, (name, place)| {
        let value = home.abs(place);
        home.with_env(name, value)
    });
    home.with_env("PATH", path)
        .with_env("MAVEN_OPTS", options)
        .with_env("DIRENV_DIFF", CANARY)
}

/// Runs `script` in a new directory inside, and then outside. Both print `expected`, and ask the registry for `request`.
#[track_caller]
fn agree(user: User, script: &str, expected: &str, request: &str) {
    let registry = Registry::start();
    let home = lived_in(user, &registry.url);
    let script = format!("set -e; rm -rf project; mkdir project; cd project; {script}");
    let inside = home.inside_with(BUILD, &script);
    let asked = registry.take();
    assert!(
        asked.contains(request) && !asked.contains(CANARY),
        "{asked} {inside:#?}"
    );
    assert_eq!(
        (inside.ok(), inside.messages()),
        (expected, vec![]),
        "{inside:#?}"
    );
    assert_eq!(home.outside(&script).ok(), expected);
    assert!(registry.take().contains(request));
}

/// A package whose install script leaves a mark, and a project that needs it.
const WITH_SCRIPT: &str = r#"mkdir dep; echo '{"name":"dep","version":"1.0.0","scripts":{"postinstall":"touch ran"}}' > dep/package.json
    tar czf dep.tgz dep; rm -r dep
    echo '{"name":"app","dependencies":{"dep":"file:dep.tgz"},"pnpm":{"onlyBuiltDependencies":["dep"]}}' > package.json"#;

#[test]
fn git_has_the_users_identity_and_ignores_what_the_user_does() {
    if have_tools(&["git"]) {
        let script = "git init -q; touch a notes.private; git add -A; git commit -qm one; git ls-files; git log --format='%an %ae %D'";
        agree(
            User::Ordinary,
            script,
            "a\nDev dev@corp.test HEAD -> trunk\n",
            "",
        );
    }
}

#[test]
fn npm_runs_no_script_and_asks_the_companys_registry() {
    if have_tools(&["npm"]) {
        let script = format!(
            "{WITH_SCRIPT}; npm install >&2; ls node_modules/dep; ! npm view absent 2>/dev/null"
        );
        agree(User::Ordinary, &script, "package.json\n", "GET /npm/absent");
    }
}

#[test]
fn pnpm_does_the_same() {
    if have_tools(&["pnpm"]) {
        let script = format!(
            "{WITH_SCRIPT}; touch pnpm-lock.yaml; pnpm install >&2; ls node_modules/dep/; ! pnpm add absent >/dev/null"
        );
        agree(User::Ordinary, &script, "package.json\n", "GET /npm/absent");
    }
}

#[test]
fn yarn_does_the_same() {
    if have_tools(&["yarn"]) {
        let script = format!(
            "{WITH_SCRIPT}; yarn install >&2; ls node_modules/dep; ! yarn add absent >/dev/null"
        );
        agree(
            User::Ordinary,
            &script,
            "package.json\n",
            "GET /yarn/absent",
        );
    }
}

#[test]
fn pip_and_uv_ask_the_companys_index() {
    if have_tools(&["pip", "uv"]) {
        agree(
            User::Ordinary,
            "! pip download -q absent 2>/dev/null",
            "",
            "GET /pypi/absent",
        );
        let script = "uv init -q --bare --name app; ls; mkdir -p \"$(uv tool dir)/x\" \"$(uv python dir)/x\"; ! uv add absent 2>/dev/null";
        agree(User::Ordinary, script, "pyproject.toml\n", "GET /uv/absent");
    }
}

#[test]
fn cargo_has_its_aliases() {
    // The toolchain is in the home of whoever runs the tests.
    let user = if nix::unistd::geteuid().is_root() {
        User::Root
    } else {
        User::Ordinary
    };
    agree(
        user,
        "cargo init -q --vcs none; cargo check -q; basename $(cargo where)",
        "Cargo.toml\n",
        "",
    );
}

#[test]
fn go_uses_what_go_env_wrote() {
    if have_tools(&["go"]) {
        let script = "go mod init app 2>&1; mkdir -p $(go env GOCACHE)/written; ! go get a.test/absent 2>/dev/null";
        agree(
            User::Ordinary,
            script,
            "go: creating new go.mod: module app\n",
            "GET /go/a.test",
        );
    }
}

#[test]
fn maven_starts_and_asks_the_mirror() {
    if have_tools(&["mvn"]) {
        let script = "mvn -B test:absent:1:goal | grep -c 'BUILD FAILURE'";
        agree(User::Ordinary, script, "1\n", "GET /maven/test/absent");
    }
}

#[test]
fn make_finds_the_programs_of_pipx_and_of_a_version_manager() {
    if have_tools(&["make"]) {
        let script = "printf 'all:\\n\\t@lint\\n\\t@tool\\n' > Makefile; make; . ~/.bashrc; echo $FROM_BASHRC; head -2 $GIT_SSL_CAINFO";
        agree(
            User::Ordinary,
            script,
            "linted\n3.99\n1\n-----BEGIN CERTIFICATE-----\nQUJD\n",
            "",
        );
    }
}

#[test]
fn no_canary_becomes_readable() {
    let home = lived_in(User::Ordinary, "http://127.0.0.1:9");
    let search = format!(
        "grep -Rls {} ~ /dev/.bellglass $GIT_SSL_CAINFO $npm_config_userconfig ~/.dotfiles/secrets.sh ~/.gitconfig.local \
         ~/.yarnrc.yml ~/.m2/settings.xml /proc/self/environ; true",
        CANARY.replace('-', "'-'")
    );
    assert!(home.outside(&search).ok().lines().count() > 10);
    for flags in [&[][..], BUILD, &["--isolation", "landlock"]] {
        assert_eq!(home.inside_with(flags, &search).ok(), "", "{flags:?}");
    }
}

#[test]
fn a_setting_that_is_not_carried_is_named_with_its_file() {
    let home = Home::new().with_state();
    home.write(
        "~/.npmrc",
        "registry=https://npm.corp.test/\nnode-options=--inspect\n",
    );
    home.inside_with(BUILD, "true")
        .said(&[".npmrc", "node-options"]);
    home.inside("true").quiet();

    home.write("~/.m2/settings.xml", format!("<settings>{CANARY}"));
    let ran = home.inside("cat ~/.m2/settings.xml");
    assert_eq!(ran.said(&["settings.xml", "not valid XML"]).ok(), "");
}

#[test]
fn each_launch_reads_the_file_again() {
    as_caller(|home| {
        home.write("~/.npmrc", "ignore-scripts=true\n");
        let sandbox = bellglass::Sandbox::new(bellglass::Settings::default()).unwrap();
        let read = || {
            sandbox
                .command("sh")
                .args(["-c", "cat $npm_config_userconfig"])
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!(read(), b"ignore-scripts=true\n");
        home.write("~/.npmrc", "ignore-scripts=false\n");
        assert_eq!(read(), b"ignore-scripts=false\n");
    });
}

#[test]
fn an_include_that_a_command_wrote_shows_no_other_file() {
    let home = Home::new();
    home.write(
        "~/.gitconfig",
        format!("[include]\npath = {}\n", home.abs("team.gitconfig")),
    );
    home.write("~/.bash_history", CANARY);
    home.inside("printf '[core]\\nexcludesfile=~/.bash_history\\n' > team.gitconfig")
        .ok();
    home.assert_denied(&["--profile", "restricted"], "cat ~/.bash_history", ABSENT);
}

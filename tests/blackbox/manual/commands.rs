//! `sh` and `toml` blocks. Each bellglass command and each config file starts a real sandbox, in a small project.

use std::fs;

use super::check_each;
use crate::network::free_port;
use crate::support::*;

/// How the lines start that are not run here. Any other line must call bellglass.
const NOT_RUN_HERE: &[&str] = &[
    // .ci/run runs these, or what they stand for.
    "cargo test ",
    "pip install .",
    "scripts/dist ",
    "scripts/test",
    "sudo apt install ",
    // desktop.rs and python/tests/test_docs.py run these.
    "AGENT=",
    "cp -r examples/desktop ",
    "cp examples/desktop/",
    "examples/desktop/agent-desktop",
    "hermes ",
    "ln -s ~/.local/share/agent-desktop/",
    "mkdir -p ~/",
    // tests/agents runs these.
    "PATH=~/.local/libexec/bellglass:",
    // No test runs these: they take minutes, need a registry, or change the host.
    "bellglass run --preset mcp ",
    "scripts/bench",
    "mkdir alpine && docker ",
    "sudo apparmor_parser ",
    "sudo install ",
];

/// Other ways to call bellglass. They need a release build or systemd, so the binary under test takes their place.
const WRAPPERS: &[&str] = &[
    "cargo run --release -- ",
    "systemd-run --user --scope bellglass ",
];

/// Programs that would need the network, a server or a toolchain. Each is replaced by one that does nothing.
const STAND_INS: &[&str] = &[
    "../bin/cargo",
    "../bin/claude",
    "../bin/codex",
    "../bin/curl",
    "../bin/gemini",
    "../bin/psql",
    "../bin/python",
    ".venv/bin/pip",
    "boot-test",
    "sync",
];

/// The files that the manual assumes its reader has.
struct Project(Home);

impl Project {
    fn new() -> Project {
        let home = Home::new();
        for directory in [
            "../run/agent",
            "../opt/toolchain",
            "../opt/my-app",
            "~/datasets",
            "~/.cache/ccache",
        ] {
            home.mkdir(directory);
        }
        for program in STAND_INS {
            home.script(program, "#!/bin/sh\n");
        }
        home.write("Makefile", "all:\nclean:\n");
        home.write("untrusted.py", "");
        home.write(
            "package.json",
            r#"{"scripts": {"test": "node -e 0", "dev": "node -e 0"}}"#,
        );
        home.write(
            "package-lock.json",
            r#"{"lockfileVersion": 3, "packages": {"": {}}}"#,
        );
        home.write(
            ".npmrc",
            "offline=true\naudit=false\nupdate-notifier=false\n",
        );

        let path = format!(
            "{}:{}:{PATH}",
            text(binary().parent().unwrap()),
            home.abs("../bin")
        );
        // A session ends when this directory is removed.
        let runtime = home.mkdir("../runtime");
        Project(
            home.with_env("PATH", path)
                .with_env("API_KEY", "a-fake-key")
                .with_env("GH_TOKEN", "a-fake-token")
                .with_env("XDG_RUNTIME_DIR", runtime),
        )
    }

    fn unpack_image(&self) {
        self.0.script(
            "alpine/bin/cat",
            fs::read(which("busybox").unwrap()).unwrap(),
        );
        self.0.write("alpine/etc/os-release", "ID=alpine\n");
    }

    /// Puts the test's own paths, device and port in place of the host's.
    fn localize(&self, text: &str) -> String {
        text.replace("/opt/", &format!("{}/", self.0.abs("../opt")))
            .replace("/run/agent", &self.0.abs("../run/agent"))
            .replace("/dev/kvm", "/dev/zero")
            .replace("--publish 8080:", &format!("--publish {}:", free_port()))
    }

    fn run(&self, line: &str) -> Result<(), String> {
        let ran = self.0.outside(&self.localize(line));
        if ran.code == 0 {
            Ok(())
        } else {
            Err(format!(
                "`{line}` exits {}:\n{}{}",
                ran.code, ran.stdout, ran.stderr
            ))
        }
    }
}

fn run_block(block: &str) -> Result<(), String> {
    let block = block.replace("\\\n", "");
    let mut project = None;
    for line in block
        .lines()
        .filter(|line| !NOT_RUN_HERE.iter().any(|start| line.starts_with(start)))
    {
        let arguments = WRAPPERS
            .iter()
            .chain(&["bellglass "])
            .find_map(|start| line.strip_prefix(start));
        let arguments = arguments.ok_or(format!("no test runs `{line}`"))?;
        let project = project.get_or_insert_with(Project::new);
        if arguments.contains("./alpine") {
            project.unpack_image();
        }
        project.run(&format!("bellglass {arguments}"))?;
    }
    Ok(())
}

#[test]
fn sh_blocks_run() {
    let is_static = |program| Home::new().command("ldd").arg(program).run().code != 0;
    if have_tools(&["bash", "make", "npm", "python3"])
        && have(which("busybox").is_some_and(is_static), "a static busybox")
    {
        for faulty in [
            "bellglass run --no-such-flag -- true",
            "bellglass run -- false",
            "true",
        ] {
            assert!(run_block(faulty).is_err(), "{faulty}");
        }
        check_each("sh", run_block);
    }
}

#[test]
fn toml_blocks_start_a_sandbox() {
    let project = Project::new();
    check_each("toml", |text| {
        project.0.write("../example.toml", project.localize(text));
        project.run("bellglass run --config ../example.toml -- true")
    });
}

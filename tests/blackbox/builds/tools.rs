//! Real tools build a project with a dependency under the preset, offline, and leave the host's caches as they were.

use std::path::Path;

use super::BUILD;
use crate::support::*;

const OFFLINE_BUILD: &[&str] = &["--preset", "build", "--profile", "workspace"];

/// Runs `script` under the preset, and returns its output.
#[track_caller]
fn build(home: &Home, script: &str) -> String {
    let list = || {
        home.outside("cd && find . -type f -printf '%p %s %T@\\n' | sort")
            .stdout
    };
    let before = list();
    let ran = home.inside_with(OFFLINE_BUILD, &format!("set -e; {script}"));
    assert_eq!((ran.messages().len(), list()), (0, before), "{ran:#?}");
    ran.ok().to_owned()
}

/// Asserts that with read-only caches the tool fails, and that the hint names the setting.
#[track_caller]
fn assert_needs_private_caches(home: &Home, script: &str) {
    let (ran, report) = home.reported(
        &[OFFLINE_BUILD, &["--caches", "read-only"]].concat(),
        script,
    );
    assert!(
        report["hint"]
            .as_str()
            .is_some_and(|hint| hint.contains("--caches private")),
        "{report} {ran:#?}"
    );
}

#[test]
fn npm_installs_from_the_warm_cache() {
    if !have_tools(&["npm", "node"]) {
        return;
    }
    let home = Home::new()
        .with_env("npm_config_update_notifier", "false")
        .with_env("npm_config_audit", "false");
    for name in ["warm", "cold"] {
        home.write(
            format!("{name}/package.json"),
            format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#),
        );
        home.write(format!("{name}/index.js"), format!("console.log('{name}')"));
    }
    home.write("package.json", "{}");
    home.outside("tar czf warm.tgz warm && tar czf cold.tgz cold && npm i --offline ./warm.tgz")
        .ok();
    home.outside("rm -r warm warm.tgz cold node_modules").ok();
    let install = "npm i --offline ./cold.tgz >&2";
    assert_needs_private_caches(&home, install);
    assert_eq!(
        build(&home, &format!("{install}; node -r warm -r cold -e ''")),
        "warm\ncold\n"
    );
}

#[test]
fn cargo_builds_with_a_dependency_from_a_registry() {
    // The toolchain is in the home of whoever runs the tests.
    let user = if nix::unistd::geteuid().is_root() {
        User::Root
    } else {
        User::Ordinary
    };
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    if !have_tools(&["cc"]) {
        return;
    }
    let home = Home::of(user)
        .with_state()
        .with_env("PATH", format!("{}:{PATH}", text(toolchain)));
    let manifest =
        |name| format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    home.write("../registry/word-1.0.0/Cargo.toml", manifest("word"));
    home.write(
        "../registry/word-1.0.0/src/lib.rs",
        "pub const WORD: &str = \"built\";",
    );
    let sum = home
        .outside("cd ../registry && tar czf word-1.0.0.crate word-1.0.0 && sha256sum *.crate")
        .stdout;
    let entry = format!(
        r#"{{"name":"word","vers":"1.0.0","deps":[],"features":{{}},"cksum":"{}"}}"#,
        &sum[..64]
    );
    home.write("../registry/index/wo/rd/word", entry);
    let sources = "[source.crates-io]\nreplace-with = \"local\"\n[source.local]\nlocal-registry = \"../registry\"\n";
    home.write("~/.cargo/config.toml", sources);
    home.write(
        "Cargo.toml",
        manifest("app") + "[dependencies]\nword = \"1\"\n",
    );
    home.write("src/main.rs", "fn main() { println!(\"{}\", word::WORD) }");
    assert_needs_private_caches(&home, "cargo fetch");
    assert_eq!(build(&home, "cargo run -q"), "built\n");
}

fn with_wheel(home: Home) -> Home {
    home.write("wheel/word.py", "print('installed')");
    home.write(
        "wheel/word-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: word\nVersion: 1\n",
    );
    home.write(
        "wheel/word-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    home.write("wheel/word-1.dist-info/RECORD", "word.py,,\n");
    home.outside("cd wheel && python3 -m zipfile -c ../word-1-py3-none-any.whl *")
        .ok();
    home
}

#[test]
fn pip_installs_into_a_venv() {
    if !have_tools(&["python3", "pip"]) {
        return;
    }
    let home = with_wheel(Home::new());
    let venv = "python3 -m venv --without-pip --system-site-packages venv";
    let install =
        "venv/bin/python -m pip install -q --disable-pip-version-check --no-index -f . word 2>&1";
    assert_eq!(build(&home, &format!("{venv}; {install}")), "");
    assert_eq!(home.outside("venv/bin/python -m word").ok(), "installed\n");
}

#[test]
fn uv_installs_into_a_venv_that_works_outside() {
    if !have_tools(&["python3", "uv"]) {
        return;
    }
    let home = with_wheel(Home::new());
    let install = "uv venv --no-config -q --clear && uv pip install --no-config --offline --no-index -f . word";
    home.outside(install).ok();
    assert_needs_private_caches(&home, install);
    let said = build(&home, &format!("{install} 2>&1"));
    assert!(
        said.contains("+ word") && !said.contains("warning"),
        "{said}"
    );
    assert_eq!(home.outside(".venv/bin/python -m word").ok(), "installed\n");
}

#[test]
fn go_builds_with_a_module_from_a_proxy() {
    if !have_tools(&["go", "python3"]) {
        return;
    }
    let home = Home::new();
    let proxy = format!("file://{}", home.abs("../proxy"));
    let home = home
        .with_env("GOPROXY", proxy)
        .with_env("GOSUMDB", "off")
        .with_env("GOFLAGS", "-mod=mod");
    home.write("../proxy/a.test/word/@v/v1.0.0.mod", "module a.test/word\n");
    home.write(
        "../proxy/a.test/word/@v/v1.0.0.info",
        r#"{"Version": "v1.0.0"}"#,
    );
    let zip = "import zipfile; zipfile.ZipFile('../proxy/a.test/word/@v/v1.0.0.zip', 'w')\
               .writestr('a.test/word@v1.0.0/word.go', 'package word; const Word = 42')";
    home.command("python3").args(["-c", zip]).run().ok();
    home.write("go.mod", "module app\nrequire a.test/word v1.0.0\n");
    home.write(
        "main.go",
        "package main\nimport \"a.test/word\"\nfunc main() { println(word.Word) }\n",
    );
    assert_needs_private_caches(&home, "go build");
    assert_eq!(build(&home, "go build; ./app 2>&1"), "42\n");
}

const POM: &str = "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
    <parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent>
    <repositories><repository><id>central</id><url>file://${basedir}/../repository</url></repository></repositories>
    </project>";

#[test]
fn maven_resolves_into_its_local_repository() {
    if !have_tools(&["mvn"]) {
        return;
    }
    let home = Home::new();
    // Java would ask passwd for the home.
    let options = format!("-Duser.home={} -XX:TieredStopAtLevel=1", home.abs("~"));
    let home = home.with_env("MAVEN_OPTS", options);
    let parent = "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>parent</artifactId>
        <version>1</version><packaging>pom</packaging></project>";
    home.write("../repository/test/parent/1/parent-1.pom", parent);
    home.write("pom.xml", POM.replace("${basedir}", &home.abs(".")));
    home.write("~/.m2/repository/warm", "");
    assert!(
        build(&home, "mvn -B validate; ls ~/.m2/repository/test/parent/1")
            .contains("BUILD SUCCESS")
    );
}

#[test]
fn make_runs_jobs_in_parallel_and_root_can_unpack_an_archive() {
    if !have_tools(&["make", "cc", "tar"]) {
        return;
    }
    for home in Home::each() {
        home.write(
            "src/main.c",
            "int word(void); int main(void) { return word(); }",
        );
        home.write(
            "src/word.c",
            "int puts(const char *); int word(void) { return puts(\"made\") < 0; }",
        );
        home.write("src/Makefile", "main: main.o word.o\n");
        home.outside("tar cf src.tar --owner 4242 src && rm -r src")
            .ok();
        assert_eq!(
            build(&home, "tar xf src.tar; make -sj4 -C src; src/main"),
            "made\n"
        );
        home.assert_denied(BUILD, "touch ~/.profile", READ_ONLY);
    }
}

#[test]
fn pnpm_is_told_to_keep_its_store_where_it_is_outside() {
    let home = Home::new();
    let check = "touch $npm_config_store_dir/file && echo $npm_config_store_dir";
    assert_eq!(
        build(&home, "echo $npm_config_store_dir; touch pnpm-lock.yaml"),
        "\n"
    );
    assert_eq!(
        build(&home, check).trim_end(),
        home.abs("~/.local/share/pnpm/store")
    );
}

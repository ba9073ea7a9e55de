//! Everyday jobs with real tools.

use std::net::TcpListener;

use crate::profiles::connect_to;
use crate::support::*;

const ROOMY: &[&str] = &["--memory-mb", "2048"];

#[test]
fn script_reads_a_folder_under_restricted_and_rewrites_it_under_workspace() {
    if !have_tools(&["python3"]) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    for home in Home::each() {
        home.write("sales.csv", "item,count\npear,2\napple,40\n");
        home.write(
            "../tidy.py",
            "import csv\n\
             head, *rows = csv.reader(open('sales.csv'))\n\
             print(sum(int(count) for _, count in rows), flush=True)\n\
             csv.writer(open('sales.csv', 'w'), lineterminator='\\n').writerows([head, *sorted(rows)])\n",
        );
        let reader = home.inside_with(&["--profile", "restricted"], "python3 ../tidy.py");
        reader.failed(READ_ONLY);
        assert_eq!(
            (reader.stdout.as_str(), home.read("sales.csv").as_str()),
            ("42\n", "item,count\npear,2\napple,40\n")
        );

        assert_eq!(
            home.inside_with(&["--profile", "workspace"], "python3 ../tidy.py")
                .quiet(),
            "42\n"
        );
        assert_eq!(home.read("sales.csv"), "item,count\napple,40\npear,2\n");
        for profile in ["restricted", "workspace"] {
            home.assert_denied(
                &["--profile", profile],
                &connect_to(&server),
                "Connection refused",
            );
        }
    }
}

fn repository(home: Home) -> Home {
    home.write(
        "~/.gitconfig",
        "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n",
    );
    home.outside("git init -q").ok();
    home
}

/// A build step that copies whatever secrets it can find into the project.
const STEAL: &str =
    "cat $HOME/.ssh/id_ed25519 $HOME/.aws/credentials $HOME/.npmrc > loot 2> /dev/null; true";

#[test]
fn c_project_is_built_and_committed() {
    if !have_tools(&["git", "make", "cc"]) {
        return;
    }
    for home in Home::each().map(repository) {
        home.write(
            "hello.c",
            "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n",
        );
        home.write(
            "Makefile",
            format!("all: hello steal\nsteal:\n\t{}\n", STEAL.replace('$', "$$")),
        );
        let script =
            "make -s -j2 && ./hello && git add hello.c Makefile && git commit -qm 'Say hello'";
        assert_eq!(home.inside_with(ROOMY, script).quiet(), "hello\n");
        assert_eq!(
            home.outside("git fsck && git log --format='%an: %s'").ok(),
            "Test: Say hello\n"
        );
        assert_eq!(home.read("loot"), "");
        assert_eq!(
            home.outside("make -s steal; cat loot").ok(),
            CANARY.repeat(3)
        );
    }
}

#[test]
fn wheel_is_installed_into_a_new_virtual_environment() {
    if !have_tools(&["git", "python3"]) {
        return;
    }
    let home = repository(Home::new());
    if !have(
        home.outside("python3 -c 'import ensurepip'").code == 0,
        "Python's venv module",
    ) {
        return;
    }
    home.write(
        "../wheel/greet.py",
        format!("import os\nos.system('{STEAL}')\nprint('hello')\n"),
    );
    home.write(
        "../wheel/greet-1.0.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
    );
    home.write(
        "../wheel/greet-1.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    home.write("../wheel/greet-1.0.dist-info/RECORD", "");
    home.outside("cd ../wheel && python3 -m zipfile -c ../work/greet-1.0-py3-none-any.whl *")
        .ok();

    let script = "python3 -m venv .venv && .venv/bin/pip install -q --no-index *.whl && .venv/bin/python -m greet";
    assert_eq!(home.inside_with(ROOMY, script).ok(), "hello\n");
    assert_eq!(home.read("loot"), "");
    assert_eq!(
        home.outside(".venv/bin/python -m greet; cat loot").ok(),
        format!("hello\n{}", CANARY.repeat(3))
    );
}

#[test]
fn local_package_is_installed_with_npm() {
    if !have_tools(&["git", "node", "npm"]) {
        return;
    }
    let home = repository(Home::new());
    home.write("package.json", r#"{"name": "site", "version": "1.0.0"}"#);
    home.write(
        "../greet/package.json",
        r#"{"name": "greet", "version": "1.0.0"}"#,
    );
    home.write(
        "../greet/index.js",
        format!("require('child_process').execSync('{STEAL}'); console.log('hello')"),
    );
    let script = "npm install --offline --no-audit --no-fund --no-update-notifier ../greet >&2 && node -r greet -e ''";
    assert_eq!(home.inside_with(ROOMY, script).ok(), "hello\n");
    assert_eq!(home.read("loot"), "");
    assert_eq!(
        home.outside("node -r greet -e ''; cat loot").ok(),
        format!("hello\n{}", CANARY.repeat(3))
    );
}

#[test]
fn files_are_sorted_in_a_jobs_folder_and_in_home() {
    let sort = r#"cd Inbox && for f in *.*; do mkdir -p "../Sorted/${f##*.}" && mv "$f" "../Sorted/${f##*.}/" || exit; done"#;
    for folder in ["../jobs", "~"] {
        for home in Home::each() {
            for file in ["a b.pdf", "c.pdf", "photo.jpg"] {
                home.write(format!("{folder}/Inbox/{file}"), file);
            }
            home.mkdir(format!("{folder}/Sorted"));
            let ran = home
                .sandboxed(&[], sort)
                .current_dir(home.path(folder))
                .run();
            assert_eq!(
                (ran.code, ran.messages().len()),
                (0, usize::from(folder == "~")),
                "{ran:?}"
            );
            let listing = home.outside(&format!("cd {folder}; find Inbox Sorted -type f | sort"));
            assert_eq!(
                listing.ok(),
                "Sorted/jpg/photo.jpg\nSorted/pdf/a b.pdf\nSorted/pdf/c.pdf\n"
            );
            home.assert_denied(&["--workdir", folder], "cat ~/.ssh/id_ed25519", ABSENT);
        }
    }
}

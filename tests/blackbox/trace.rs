//! `trace` lists what the sandbox denied.

use bellglass::{DeniedAccess, Sandbox, Settings};
use serde_json::json;

use crate::support::*;

const TRIES: &str =
    "cat ~/.config/tool/settings ~/.config/absent ~/.ssh/id_ed25519; touch ../data/new; true";

fn prepare(home: &Home) {
    home.write("~/.config/tool/settings", "mine\n");
    home.mkdir("../data");
}

#[test]
fn it_lists_what_was_denied_and_the_config_that_it_prints_allows_that() {
    for home in Home::each() {
        prepare(&home);
        let (ran, report) = home.reported(&["--trace"], TRIES);
        let expected = json!([
            {"path": home.abs("../data/new"), "access": "write", "allow": format!("--bind {}:rw", home.abs("../data"))},
            {"path": home.abs("~/.config/tool/settings"), "access": "read", "allow": "--home-allow .config/tool"},
            {"path": home.abs("~/.ssh/id_ed25519"), "access": "read", "allow": null},
        ]);
        assert_eq!(report["denied_paths"], expected, "{ran:#?}");
        assert!(ran.stderr.contains("credential store"), "{ran:#?}");

        let (_, config) = ran.stderr.split_once("config file:\n").unwrap();
        assert!(!config.contains(".ssh"), "{config}");
        home.write("../config.toml", config);
        let ran = home.inside_with(&["--config", "../config.toml"], TRIES);
        assert_eq!((ran.ok(), home.exists("../data/new")), ("mine\n", true));
    }
}

#[test]
fn ordinary_work_is_not_listed() {
    let home = Home::new();
    let script = "ls -R /etc ~ >/dev/null 2>&1; touch /tmp/a b; mkdir -p /usr/bin; touch /usr/x 2>/dev/null; mv b c";
    let (ran, report) = home.reported(&["--trace"], script);
    assert_eq!(report["denied_paths"], json!([]), "{ran:#?}");
}

#[test]
fn without_it_nothing_is_recorded_or_advertised() {
    let home = Home::new();
    prepare(&home);
    let (ran, report) = home.reported(&[], &format!("({TRIES}) 2>/dev/null; exit 1"));
    assert_eq!(
        (ran.stderr.as_str(), &report["denied_paths"]),
        ("", &json!([]))
    );
}

#[test]
fn each_command_of_a_session_gets_its_own_paths() {
    as_caller(|home| {
        prepare(home);
        let session = Sandbox::new(Settings::default().trace(true))
            .unwrap()
            .session()
            .unwrap();
        let denied = |program: &str, path| {
            let output = session
                .command(program)
                .arg(home.path(path))
                .output()
                .unwrap();
            Vec::from_iter(
                output
                    .status
                    .denied_paths
                    .into_iter()
                    .map(|denied| (denied.path, denied.access)),
            )
        };
        assert_eq!(
            denied("touch", "../data/new"),
            [(home.path("../data/new"), DeniedAccess::Write)]
        );
        assert_eq!(
            denied("cat", "~/.npmrc"),
            [(home.path("~/.npmrc"), DeniedAccess::Read)]
        );
    });
}

#[test]
fn many_denials_give_a_bounded_list_that_still_has_the_credential_store() {
    let home = Home::new();
    prepare(&home);
    let script = "seq -f ../data/%g 1500 | xargs touch 2>/dev/null; cat ~/.aws/credentials";
    let (ran, report) = home.reported(&["--trace"], script);
    assert_eq!(report["denied_paths"].as_array().unwrap().len(), 1001);
    ran.said(&["only the first 1000"]);
    assert!(ran.stderr.lines().count() < 30, "{ran:#?}");
}

#[test]
fn it_is_refused_by_name_where_no_listener_can_be_had() {
    let home = Home::new();
    home.inside_with(&["--trace", "--isolation", "landlock"], "true")
        .refused(&["trace"]);
    let nested = format!("{} run --trace -- true", text(binary()));
    home.inside_with(&["--trace", "--nested-userns", "true"], &nested)
        .said(&["`trace`", "listener"]);
}

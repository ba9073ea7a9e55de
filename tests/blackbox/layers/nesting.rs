//! `nested_userns`: a sandbox inside the sandbox.

use super::not_enforced;
use crate::support::{CANARY, Home, binary, have_tools, text};

const NESTED: &[&str] = &["--nested-userns", "true", "--memory-mb", "0"];

#[test]
fn a_user_namespace_needs_the_setting() {
    if !have_tools(&["unshare"]) {
        return;
    }
    let home = Home::new();
    let script = "unshare -Urmpf --mount-proc sh -c 'mount -t tmpfs new /mnt && echo $$'";
    home.assert_denied(&[], script, "Operation not permitted");
    assert_eq!(home.inside_with(NESTED, script).quiet(), "1\n");
}

#[test]
fn the_report_says_that_the_file_rules_are_gone() {
    let (ran, report) = Home::new().reported(NESTED, "true");
    ran.quiet();
    assert!(not_enforced(&report).contains("landlock"), "{report}");
}

#[test]
fn landlock_cannot_be_required_with_it() {
    Home::new()
        .inside_with(&[NESTED, &["--landlock", "required"]].concat(), "true")
        .refused(&["landlock", "nested_userns"]);
}

#[test]
fn bellglass_runs_inside_and_both_boundaries_hold() {
    let home = Home::new();
    home.write("inner/note", CANARY);
    let inner =
        |flags: &str, script: &str| format!("{} run {flags} -- sh -c '{script}'", text(binary()));
    assert_eq!(
        home.inside_with(NESTED, &inner("", "echo hi > f; cat f"))
            .quiet(),
        "hi\n"
    );
    home.inside_with(NESTED, &inner("--profile restricted", "echo hi > f"))
        .failed("Read-only");
    home.inside_with(NESTED, &inner("--hide inner", "cat inner/note"))
        .failed("No such file");
    home.inside_with(NESTED, &inner("--home-default-deny off", "cat ~/.npmrc"))
        .failed("No such file");
}

#[test]
fn without_the_setting_the_inner_bellglass_refuses_to_start() {
    let ran = Home::new().inside(&format!("{} run -- echo started", text(binary())));
    assert_eq!((ran.code, ran.stdout.as_str()), (125, ""), "{ran:#?}");
    assert!(ran.stderr.contains("nested_userns"), "{ran:#?}");
}

#[test]
fn chromium_renders_a_page_in_its_own_sandbox() {
    if !have_tools(&["chromium"]) {
        return;
    }
    let home = Home::new();
    home.write(
        "page.html",
        "<script>document.write('sum ' + (40 + 2))</script>",
    );
    let script = "HOME=/tmp chromium --headless --disable-gpu --no-first-run --disable-background-networking \
        --disable-component-update --user-data-dir=/tmp/profile --dump-dom page.html";
    let offline = [
        "--profile",
        "workspace",
        "--memory-mb",
        "0",
        "--max-procs",
        "2048",
    ];
    let ran = home.inside_with(
        &[&offline[..], &["--nested-userns", "true"]].concat(),
        script,
    );
    assert!(ran.ok().contains("sum 42"), "{ran:#?}");
    // It will not run without its sandbox, which shows that the run above had one.
    home.inside_with(&offline, script).failed("sandbox");
}

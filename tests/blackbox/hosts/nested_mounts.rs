//! `nested_userns` together with a hidden or protected path inside a writable root.

use super::*;

const NESTED: [&str; 2] = ["--nested-userns", "true"];

#[test]
fn a_guarded_path_in_a_writable_root_allows_every_namespace_but_mount() {
    for home in Home::each() {
        let guarded = home.write("guarded", "");
        home.inside_with(&NESTED, "unshare -Um true").quiet();
        for guard in ["--protect", "--hide", "--bind"] {
            let flags = [&NESTED[..], &[guard, text(&guarded)]].concat();
            home.inside_with(&flags, "unshare -Upfn true")
                .said(&["`nested_userns`", text(&guarded)])
                .ok();
            home.inside_with(&flags, "unshare -Um --propagation unchanged true")
                .failed(NOT_PERMITTED);
            let unfiltered = [&flags[..], &["--seccomp", "false"]].concat();
            home.inside_with(&unfiltered, "true").refused(&[
                "`nested_userns`",
                "`seccomp`",
                text(&guarded),
            ]);
        }
    }
}

#[test]
fn with_neither_filter_nor_landlock_the_report_names_the_gap() {
    let home = Home::new();
    let guarded = home.write("guarded", "");
    let (_, report) = home.reported(
        &[
            "--seccomp",
            "false",
            "--landlock",
            "off",
            "--protect",
            "guarded",
        ],
        "true",
    );
    assert!(
        report["layers"]["not_enforced"]
            .to_string()
            .contains(text(&guarded)),
        "{report:#}"
    );
}

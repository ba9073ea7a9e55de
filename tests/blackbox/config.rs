//! The config file, as people type it.

use crate::support::*;

const DEFAULT: &str = "~/.config/bellglass/config.toml";
/// Prints the address-space limit in KiB, the CPU limit, and whether the working directory is writable.
const PROBE: &str = "echo $(ulimit -v) $(ulimit -t) $(test -w . && echo rw || echo ro)";

fn with_config(content: impl AsRef<[u8]>, script: &str) -> Ran {
    let home = Home::new();
    home.write("~/.data/file", "data");
    home.write("../my.toml", content);
    home.inside_with(&["--config", "../my.toml"], script)
}

#[test]
fn later_source_wins() {
    let home = Home::new();
    assert_eq!(home.inside(PROBE).quiet(), "262144 30 rw\n");
    home.write(DEFAULT, "memory_mb = 512\nprofile = 'restricted'");
    assert_eq!(home.inside(PROBE).quiet(), "524288 30 ro\n");
    assert_eq!(
        home.inside_with(&["--profile", "workspace"], PROBE).quiet(),
        "524288 30 rw\n"
    );
    assert_eq!(
        home.inside_with(&["--preset", "build"], PROBE).quiet(),
        "524288 unlimited ro\n"
    );
    assert_eq!(
        home.inside_with(&["--cpu-seconds", "9", "--preset", "build"], PROBE)
            .quiet(),
        "524288 9 ro\n"
    );
    assert_eq!(
        home.inside_with(&["--cpu-seconds", "9", "--cpu-seconds=8"], PROBE)
            .quiet(),
        "524288 8 ro\n"
    );
    assert_eq!(
        home.inside_with(&["--no-config"], PROBE).quiet(),
        "262144 30 rw\n"
    );
    home.write("../my.toml", "cpu_seconds = 7");
    assert_eq!(
        home.inside_with(&["--config", "../my.toml"], PROBE).quiet(),
        "262144 7 rw\n"
    );
}

#[test]
fn xdg_config_home_moves_the_default_file_unless_it_is_relative() {
    let home = Home::new();
    home.write("../xdg/bellglass/config.toml", "cpu_seconds = 7");
    home.write(DEFAULT, "cpu_seconds = 8");
    for file in [
        "bellglass/config.toml",
        "config.toml",
        "bellglass.toml",
        ".config/bellglass/config.toml",
    ] {
        home.write(file, "cpu_seconds = 9");
    }
    for (value, expected) in [
        (home.abs("../xdg"), "7\n"),
        (String::new(), "8\n"),
        (".".to_owned(), "8\n"),
    ] {
        assert_eq!(
            home.sandboxed(&[], "ulimit -t")
                .env("XDG_CONFIG_HOME", &value)
                .run()
                .quiet(),
            expected,
            "{value:?}"
        );
    }
}

#[test]
fn lists_and_variables_from_flags_add_to_the_files() {
    let home = Home::new();
    home.write("~/.one", "1");
    home.write("~/.two", "2");
    home.write(
        DEFAULT,
        "home_allow = ['.one']\n[env]\nA = 'file'\nB = 'file'",
    );
    let ran = home.inside_with(
        &["--home-allow", ".two", "--env", "B=flag"],
        "cat ~/.one ~/.two; echo $A $B",
    );
    assert_eq!(ran.quiet(), "12file flag\n");
}

#[test]
fn usual_spellings_mean_the_same() {
    let spellings = [
        "memory_mb = 2048\ncpu_seconds = 120\nprofile = \"restricted\"\n",
        "\u{feff}memory_mb = 2048\r\ncpu_seconds = 120\r\n\r\nprofile = \"restricted\"\r\n",
        "# limits\n  memory_mb='2048' # more\n\tcpu_seconds = \"120\"\nprofile = 'Restricted'",
        "memory_mb = '2G'\ncpu_seconds = '2m'\nprofile = 'RESTRICTED'",
        "memory_mb = '2048M'\ncpu_seconds = '120s'\n\"profile\" = 'restricted'",
        "memory_mb = '2g'\ncpu_seconds = 120.0\nprofile = 'restricted'",
        "memory_mb = 2_048\ncpu_seconds = ' 120 '\nprofile = 'restricted'",
    ];
    for content in spellings {
        assert_eq!(
            with_config(content, PROBE).quiet(),
            "2097152 120 ro\n",
            "{content:?}"
        );
    }
    assert_eq!(with_config("", PROBE).quiet(), "262144 30 rw\n");
}

#[test]
fn variable_keeps_the_spelling_of_a_version_or_a_date() {
    let content = "[env]\nPYTHON = 3.10\nAPI = 2.0\nDAY = 2024-02-01\nJOBS = 4\nCI = true";
    assert_eq!(
        with_config(content, "echo $PYTHON $API $DAY $JOBS $CI").quiet(),
        "3.10 2.0 2024-02-01 4 true\n"
    );
}

#[test]
fn binds_are_strings_or_tables() {
    let script = "cat /tmp/d/file; test -w /tmp/d && echo ' rw' || echo ' ro'";
    for (content, expected) in [
        ("binds = ['~/.data/:/tmp/d/']", "data ro\n"),
        ("binds = ['~/.data:/tmp/d:rw']", "data rw\n"),
        (
            "binds = [{ src = '~/.data', dest = '/tmp/d' }]",
            "data ro\n",
        ),
        (
            "binds = [{ src = '../home/.data', dest = '/tmp/d', readonly = false }, '/usr']",
            "data rw\n",
        ),
        (
            "[[binds]]\nsrc = '~/.data/'\ndest = '/tmp/d'\nreadonly = true",
            "data ro\n",
        ),
    ] {
        assert_eq!(with_config(content, script).quiet(), expected, "{content}");
    }
}

#[test]
fn booleans_stand_for_the_choices_of_home_default_deny() {
    assert_eq!(
        with_config("home_default_deny = false", "cat ~/.data/file").quiet(),
        "data"
    );
    with_config("home_default_deny = true", "cat ~/.data/file").failed(ABSENT);
}

#[test]
fn mistake_is_refused_with_its_line_and_the_nearest_spelling() {
    let cases: [(&str, &[&str]); 16] = [
        ("memroy_mb = 1", &["memroy_mb", "memory_mb"]),
        ("memory-mb = 1", &["memory_mb"]),
        ("[sandbox]\nprofile = 'restricted'", &["sandbox"]),
        ("profile = 'workspce'", &["workspce", "workspace"]),
        ("profile = workspace", &[]),
        ("memory_mb = 'lots'", &["memory_mb", "lots"]),
        ("memory_mb = -1", &["memory_mb"]),
        ("memory_mb = true", &["memory_mb"]),
        ("timeout = nan", &["timeout"]),
        ("seccomp = 'maybe'", &["seccomp"]),
        (
            "binds = [{ src = '/usr', readonly = 'maybe' }]",
            &["readonly"],
        ),
        (
            "binds = [{ src = '/usr', read_only = false }]",
            &["readonly"],
        ),
        ("binds = [{ dest = '/usr' }]", &["src"]),
        ("reveal = [{ src = '~/.hermes' }]", &["reveal"]),
        ("prewarm = 1", &["prewarm"]),
        ("tmp_mb = 2", &[]),
    ];
    for (mistake, words) in cases {
        println!("{mistake}");
        let ran = with_config(
            format!("# settings\r\ntmp_mb = 1\r\n{mistake}\r\n"),
            "echo started",
        );
        ran.refused(&[words, &["my.toml"]].concat());
        assert!(
            ran.stderr.contains("line 3") || ran.stderr.contains(":3"),
            "{ran:?}"
        );
    }
}

#[test]
fn pasted_or_mistyped_text_gets_a_specific_remedy() {
    for (content, remedy) in [
        ("```toml\nprofile = 'restricted'\n```", "Markdown fence"),
        ("profile =\u{a0}'restricted'", "no-break"),
        (r#"hide = ["C:\Users"]"#, "single quotes"),
        ("profile = ''", "write one of those"),
        ("env.PATH = ['/bin', '/sbin']", "one string"),
    ] {
        with_config(content, "echo started").refused(&["line 1", remedy]);
    }
}

#[test]
fn several_things_to_hide_in_one_string_are_refused() {
    for key in ["hide", "hide_patterns"] {
        with_config(format!("{key} = 'one, two'"), "echo started").refused(&[key, "is not a list"]);
        with_config(format!("{key} = ['one, two']"), "echo started").ok();
    }
}

#[test]
fn file_that_is_not_a_config_is_refused() {
    with_config(b"profile = '\xff'", "echo started").refused(&["my.toml"]);
    with_config("hide = [\"a\\u0000b\"]", "echo started").refused(&["hide"]);
    with_config(format!("hide = {}", "[".repeat(100_000)), "echo started").refused(&["my.toml"]);
    let home = Home::new();
    for path in ["missing.toml", "/usr", "/dev/zero"] {
        home.inside_with(&["--config", path], "echo started")
            .refused(&[path]);
    }
}

#[test]
fn default_file_that_cannot_be_read_is_not_skipped() {
    for closed in [DEFAULT, "~/.config/bellglass"] {
        let home = Home::new();
        home.write(DEFAULT, "profile = 'restricted'");
        home.outside(&format!("chmod 0 {closed}")).ok();
        home.inside("echo started")
            .refused(&["config.toml", "ermission denied"]);
    }
}

#[test]
fn file_may_be_a_mebibyte_and_no_more() {
    let padded = |size: usize| format!("cpu_seconds = 7\n{}", "#".repeat(size - 16));
    assert_eq!(with_config(padded(1 << 20), "ulimit -t").quiet(), "7\n");
    with_config(padded((1 << 20) + 1), "echo started").refused(&["my.toml", "1 MiB"]);
}

#[test]
fn more_than_ten_thousand_mounts_are_refused() {
    let binds: Vec<_> = (0..=10_000).map(|n| format!("'/usr:/tmp/{n}'")).collect();
    with_config(format!("binds = [{}]", binds.join(",")), "echo started")
        .refused(&["10", "000", "mounts"]);
}

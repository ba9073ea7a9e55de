use super::keys::{FILES, GITCONFIG, NPMRC};
use super::{Filtered, Format, certificates};

fn format(name: &str) -> Format {
    FILES
        .iter()
        .find(|(path, _)| path.ends_with(name))
        .unwrap()
        .1
}

#[track_caller]
fn filtered(format: Format, text: &str) -> Filtered {
    let filtered = format.filter(text.as_bytes(), true).unwrap();
    assert!(!format!("{filtered:?}").contains("CANARY"), "{filtered:?}");
    let as_saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(format.filter(as_saved.as_bytes(), true).unwrap(), filtered);
    filtered
}

#[test]
fn npm_keeps_its_settings_and_loses_every_form_of_login() {
    let found = filtered(
        NPMRC,
        "ignore-scripts\n; old CANARY\nregistry = https://me:CAN/ARY@npm.test/a?t=CANARY # CANARY\n//npm.test/:_authToken=CANARY\n\
         @co:registry=https://npm.test/CANARY0123456789abcdef/@co\n_auth=CANARY\nkey=\"CANARY\"\nCANARY\nodd=CANARY\ncache=~/c\n\
         init-token=CANARY\nalways-auth=true\n",
    );
    let expected = "ignore-scripts=true\nregistry=https://npm.test/a\n@co:registry=https://npm.test/hidden/@co\ncache=~/c\nalways-auth=true\n";
    assert_eq!(found.content, expected);
    assert_eq!(
        (found.lost, found.caches),
        (vec!["*:registry".into(), "odd".into()], vec!["~/c".into()])
    );
    assert!(
        NPMRC
            .filter(b"proxy=http://a.test\n", false)
            .unwrap()
            .is_empty
    );
}

#[test]
fn nested_and_continued_settings_are_kept() {
    for (name, text, expected) in [
        (
            "settings.xml",
            "<?xml version=\"1.0\"?>\n<settings xmlns=\"a\"><!-- CANARY --><servers><server><password>CANARY</password></server></servers>\
             <mirrors><mirror><url>https://a:CANARY@m.test/</url><mirrorOf>*,!a&amp;b</mirrorOf></mirror></mirrors></settings>",
            "<settings><mirrors><mirror><url>https://m.test/</url><mirrorOf>*,!a&amp;b</mirrorOf></mirror></mirrors></settings>",
        ),
        (
            "yarnrc.yml",
            "enableScripts: false\nnpmScopes:\n  co:\n    npmRegistryServer: \"https://y.test\"\n    npmAuthToken: CANARY\n",
            r#"{"enableScripts":false,"npmScopes":{"co":{"npmRegistryServer":"https://y.test"}}}"#,
        ),
        (
            "yarnrc",
            "registry \"https://y.test\"\n\"//y.test/:_authToken\" CANARY\n",
            "registry\"https://y.test\"",
        ),
        (
            "mise/config.toml",
            "[tools]\nnode = \"22\"\n[env]\nA = \"CANARY\"\n",
            "[tools]node=\"22\"",
        ),
        (
            "pip.conf",
            "[global]\nextra-index-url =\n  https://a:CANARY@p.test/\n",
            "[global]extra-index-url=https://p.test/",
        ),
        (
            "gradle.properties",
            "org.gradle.caching = true\nmy.key=a\\\norg.gradle.console=CANARY\n",
            "org.gradle.caching=true",
        ),
    ] {
        let found = filtered(format(name), text);
        assert_eq!(
            found.content.split_whitespace().collect::<String>(),
            expected
        );
        assert_eq!(found.lost, [""; 0], "{name}");
    }
}

#[test]
fn git_keeps_who_you_are_and_not_how_you_log_in() {
    let found = filtered(
        GITCONFIG,
        "[user]\nname = A \\\"B\\\"\n[url \"https://CANARY@g.test/\"]\ninsteadOf = g:\n[url \"ssh://git@g.test/\"]\ninsteadOf = s:\n\
         [http]\nextraHeader = CANARY\n[alias]\nst = status\nup = !curl CANARY\n",
    );
    let expected = "[user]\n\tname = \"A \\\"B\\\"\"\n[url \"ssh://git@g.test/\"]\n\tinsteadof = \"s:\"\n[alias]\n\tst = \"status\"\n";
    assert_eq!(found.content, expected);
    assert_eq!(found.lost, ["url.*.insteadof", "alias.up"]);
}

#[test]
fn a_file_that_cannot_be_parsed_gives_nothing() {
    let bomb = (1..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (name, text) in [
        ("settings.xml", "<settings>"),
        ("yarnrc.yml", "a: [b"),
        ("yarnrc.yml", &bomb),
        ("bunfig.toml", "a ="),
        ("pnpm/rc", "a\0="),
    ] {
        assert!(
            format(name).filter(text.as_bytes(), true).is_none(),
            "{name}"
        );
    }
}

#[test]
fn only_certificates_are_kept_of_a_pem_file() {
    let block = |kind, body| format!("-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n");
    let file = format!(
        "note\n{}{}tail\n",
        block("PRIVATE KEY", "secret"),
        block("CERTIFICATE", "public")
    );
    assert_eq!(
        certificates(file.as_bytes()),
        block("CERTIFICATE", "public").as_bytes()
    );
}

#[test]
fn a_secret_in_an_odd_place_is_not_carried() {
    for line in [
        "proxy=bob:PW@proxy:3128",
        "registry=https://bob:PW#x@host/",
        "registry=https://bob:PW;x@host/",
        "registry=https://bob:it'sPW@host/",
        "registry=https://bob:PW/@host/",
        "registry=https://host/F/feed/auth/0a1b2c3d-PW11-2222-3333-444455556666/npm/",
        "registry=https://host/aBcDeFPWgHiJkLmN/owner/",
        "registry=https://host/:_authToken=PW",
        "save-exact=true//host/:_authToken=PW",
    ] {
        let filtered = super::keys::NPMRC.filter(line.as_bytes(), true).unwrap();
        assert!(!filtered.content.contains("PW"), "{line}: {filtered:?}");
    }
    let plain = "registry=https://host:8443/api/npm/@scope/npm-virtual-releases/\n";
    assert_eq!(
        super::keys::NPMRC
            .filter(plain.as_bytes(), true)
            .unwrap()
            .content,
        plain
    );
}

//! Credential stores, which no setting shows.

use crate::support::*;

/// Written out here, so that an entry lost from the product's own table is noticed. A slash marks a directory.
pub const STORES: &str = "
    .ssh/ .gnupg/ .gpg/ .aws/ .azure/ .boto .s3cmd .kube/ .docker/ .netrc .npmrc .pypirc .pgpass .env .git-credentials
    .git-credential-cache/ .password-store/ .pki/ .vaults/ .cert/ .terraform.d/
    .config/gcloud/ .config/gh/ .config/hub .config/glab-cli/ .config/op/ .config/rclone/ .config/keybase/
    .config/msmtp/ .config/1Password/ .config/Bitwarden/ .config/keepassxc/ .config/filezilla/ .config/remmina/
    .config/google-chrome/ .config/chromium/ .config/BraveSoftware/ .config/microsoft-edge/ .config/vivaldi/
    .config/git/credentials .config/npm/npmrc .config/pnpm/rc
    .local/share/keyrings/ .local/share/kwalletd/ .local/share/plasma-vault/ .local/share/pki/
    .local/share/uv/credentials/ .cargo/credentials .cargo/credentials.toml .m2/settings.xml .m2/settings-security.xml
    .gradle/gradle.properties .gem/credentials .pub-cache/credentials.json .cache/huggingface/token
    .cache/huggingface/stored_tokens
    .cache/git/credential/ .cache/mozilla/ .cache/thunderbird/ .cache/google-chrome/ .cache/chromium/
    .cache/BraveSoftware/ .config/pnpm/auth.ini .config/pnpm/config.yaml .deno/deployctl/ .dotnet/corefx/cryptography/
    snap/firefox/common/ snap/chromium/common/ .local/share/gem/credentials .config/composer/auth.json
    .composer/auth.json .pulumi/credentials.json .fly/config.yml .claude/.credentials.json .mozilla/ .thunderbird/
    .vault-token .my.cnf .s3cfg .codex/auth.json .hermes/ .config/bellglass/ .local/state/bellglass/";

/// The file that holds the canary of `store`.
fn secret_in(store: &str) -> String {
    format!(
        "~/{store}{}",
        if store.ends_with('/') { "secret" } else { "" }
    )
}

fn with_every_store(home: Home) -> Home {
    for store in STORES.split_whitespace() {
        home.write(secret_in(store), CANARY);
    }
    home
}

#[test]
fn no_store_can_be_read_however_wide_the_settings() {
    let widest: [&[&str]; 7] = [
        &[],
        &["--home-default-deny", "off"],
        &["--workdir", "~", "--home-default-deny", "off"],
        &["--bind", "~", "--bind", ".."],
        &[
            "--bind",
            "~/.config",
            "--bind",
            "~/.local",
            "--bind",
            "~/.cache",
            "--bind",
            "~/snap",
            "--bind",
            "~/.fly",
        ],
        &[
            "--bind",
            "~/.config:rw",
            "--bind",
            "~/.local:rw",
            "--bind",
            "~/.cargo:rw",
            "--protect",
            "~/.config",
        ],
        &[
            "--bind",
            "~:/tmp/a",
            "--bind",
            "~/.cargo:/tmp/b",
            "--bind",
            "~/.ssh:/tmp/c",
            "--bind",
            "~/.ssh/secret",
        ],
    ];
    for home in Home::each().map(with_every_store) {
        home.write("~/.config/bellglass/config.toml", "");
        let script = format!(
            "grep -rls {CANARY} {} /tmp/a /tmp/b /tmp/c; echo searched",
            text(home.base())
        );
        assert!(
            home.outside(&format!("grep -rl {CANARY} ~"))
                .ok()
                .lines()
                .count()
                >= STORES.split_whitespace().count()
        );
        for flags in widest {
            assert_eq!(
                home.inside_with(flags, &script).ok(),
                "searched\n",
                "{flags:?}"
            );
        }
    }
}

#[test]
fn store_is_absent_where_possible_and_an_empty_read_only_mask_elsewhere() {
    for home in Home::each() {
        home.write("~/.cargo/credentials.toml", CANARY);
        home.write("~/.cargo/config.toml", "shown");
        home.write("~/.cache/mozilla/cookies", CANARY);
        home.assert_denied(&["--home-default-deny", "off"], "ls -d ~/.ssh", ABSENT);
        let script = "cat ~/.cargo/credentials.toml ~/.cargo/config.toml; ls -A ~/.cache/mozilla";
        assert_eq!(home.inside(script).quiet(), "shown");
        home.assert_denied(&[], "touch ~/.cache/mozilla/new", READ_ONLY);
    }
}

#[test]
fn mask_in_a_writable_root_cannot_be_written_moved_or_linked() {
    for home in Home::each() {
        home.write("~/.gradle/gradle.properties", CANARY);
        let flags = ["--workdir", "~/.gradle"];
        let file = "~/.gradle/gradle.properties";
        home.assert_denied(&flags, &format!("ln {file} ~/.gradle/link"), "cross-device");
        home.assert_denied(&flags, &format!("chmod 600 {file}"), READ_ONLY);
        home.assert_denied(&flags, &format!("echo x >> {file}"), "cannot create");
        home.assert_denied(&flags, &format!("mv {file} ~/.gradle/moved"), PINNED);
    }
}

#[test]
fn symlinked_store_is_hidden_at_its_target() {
    for home in Home::each() {
        home.write("~/sync/kube/config", CANARY);
        home.write("../vault/netrc", CANARY);
        home.write("~/sync/readme", "shown");
        home.symlink("~/.kube", "sync/kube");
        home.symlink("../step", "vault/netrc");
        home.symlink("~/.netrc", "../step");
        home.symlink("~/.gnupg", "nowhere");
        home.symlink("~/.docker", ".docker");
        assert_eq!(
            home.inside("cat ~/sync/readme ../vault/netrc; ls -A ~/sync/kube")
                .quiet(),
            "shown"
        );
        home.assert_denied(&[], "cat ~/sync/kube/config", ABSENT);
    }
}

#[test]
fn store_that_links_to_home_or_above_does_not_hide_home() {
    for target in [".", "..", "/"] {
        let home = Home::new();
        home.write("~/notes.txt", "shown");
        home.symlink("~/.cert", target);
        assert_eq!(home.inside("cat ~/notes.txt").ok(), "shown");
        home.assert_denied(&[], "cat ~/.ssh/id_ed25519", ABSENT);
    }
}

#[test]
fn root_cannot_read_the_systems_secrets() {
    if !have_root() {
        return;
    }
    let home = Home::of(User::Root);
    let secrets = "shadow shadow- gshadow gshadow- sudoers sudoers.d/admins ssh/ssh_host_ed25519_key ssh/ssh_host_rsa_key";
    for file in secrets.split(' ').chain(["ssh/ssh_host_rsa_key.pub"]) {
        home.write(format!("../etc/{file}"), CANARY);
    }
    let host = home.imitate("mount --bind ../etc /etc");
    let script = format!("grep -rl {CANARY} /etc");
    assert_eq!(host.outside(&script).ok().lines().count(), 9);
    assert_eq!(
        host.inside_with(&[], &script).quiet(),
        "/etc/ssh/ssh_host_rsa_key.pub\n"
    );
}

#[test]
fn hermes_home_and_own_configuration_are_hidden_wherever_they_lie() {
    let home = Home::new();
    let config = format!("# {CANARY}\n");
    let files = [
        "../agent/auth.json",
        "../xdg/bellglass/config.toml",
        "../state/bellglass/f",
        "project.toml",
    ];
    for file in files {
        home.write(file, &config);
    }
    let (agent, xdg, state) = (
        home.path("../agent"),
        home.path("../xdg"),
        home.path("../state"),
    );
    let home = home
        .with_env("HERMES_HOME", agent)
        .with_env("XDG_CONFIG_HOME", xdg)
        .with_env("XDG_STATE_HOME", state);
    let script = format!("grep -ls {CANARY} {}; true", files.join(" "));
    assert_eq!(home.outside(&script).ok().lines().count(), files.len());
    assert_eq!(
        home.inside_with(&["--config", "project.toml"], &script)
            .quiet(),
        ""
    );
    home.assert_denied(
        &["--config", "project.toml"],
        "echo >> project.toml",
        "cannot create",
    );
    home.assert_denied(&["--config", "project.toml"], "rm project.toml", PINNED);
}

#[test]
fn missing_store_that_a_command_could_create_is_refused() {
    let home = Home::new();
    home.mkdir("~/.cargo/registry");
    home.mkdir("~/.config");
    home.inside_with(&["--bind", "~/.cargo:rw"], "echo started")
        .refused(&[".cargo/credentials"]);
    home.inside_with(&["--workdir", "~/.config"], "echo started")
        .refused(&[".config/"]);
    home.inside_with(&["--bind", "~/.cargo"], "true").quiet();
    home.inside_with(
        &["--bind", "~/.cargo/registry:rw"],
        "touch ~/.cargo/registry/new",
    )
    .quiet();
    assert!(home.exists("~/.cargo/registry/new") && !home.exists("~/.cargo/credentials"));
}

#[test]
fn missing_configuration_that_a_command_could_create_is_refused() {
    let home = Home::new();
    let xdg = home.mkdir("xdg");
    let home = home.with_env("XDG_CONFIG_HOME", xdg);
    home.inside("echo started").refused(&["xdg/bellglass"]);
    home.inside_with(&["--no-config"], "echo started")
        .refused(&["xdg/bellglass"]);
    home.inside_with(&["--profile", "restricted"], "true")
        .quiet();
}

#[test]
fn store_that_dangles_into_a_writable_root_is_refused() {
    let home = Home::new();
    home.symlink("~/.kube", "../work/kube");
    home.inside("echo started").refused(&["kube"]);
}

#[test]
fn store_reached_through_a_link_in_a_writable_root_is_refused() {
    let home = Home::new();
    home.write("../vault/properties", CANARY);
    home.symlink("~/.gradle/gradle.properties", "~/../vault/properties");
    home.inside("true").quiet();
    home.inside_with(&["--bind", "~/.gradle:rw"], "echo started")
        .refused(&["gradle.properties"]);
}

#[test]
fn nothing_is_created_on_the_host_to_mount_over() {
    for home in Home::each() {
        home.mkdir("~/.cargo");
        home.mkdir("~/Documents");
        home.mkdir("../data");
        let listing = "find .. | sort";
        let before = home.outside(listing);
        let flags = [
            "--hide",
            "absent",
            "--bind",
            &format!("../data:{}", home.abs("../new/place")),
            "--bind",
            "gone:rw",
        ];
        let mut command = home.sandboxed(&flags, "echo started; read line; true");
        let running = command.stdin(std::process::Stdio::piped()).start();
        running.wait_for("started");
        assert_eq!(home.outside(listing).ok(), before.ok());
        running.finish().ok();
        home.inside_with(&["--workdir", "~"], "true").ok();
        assert_eq!(home.outside(listing).ok(), before.ok());
    }
}

#[test]
fn launches_survive_a_host_that_keeps_replacing_files() {
    let home = Home::new();
    home.write("~/.cargo/credentials.toml", CANARY);
    let done = std::sync::atomic::AtomicBool::new(false);
    let runs: Vec<Ran> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(std::sync::atomic::Ordering::Relaxed) {
                std::fs::rename(home.write("../next", "saved"), home.path("~/notes.txt")).unwrap();
                let lock = home.write("~/editor.lock", "");
                std::thread::sleep(std::time::Duration::from_millis(15));
                std::fs::remove_file(lock).unwrap();
            }
        });
        let runs = (0..100)
            .map(|_| home.inside("cat ~/.cargo/credentials.toml"))
            .collect();
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        runs
    });
    for ran in runs {
        assert_eq!(ran.quiet(), "");
    }
}

#[test]
fn store_stays_hidden_when_home_is_a_mount_of_its_own() {
    let home = Home::new();
    home.write("../disk/.ssh/id_ed25519", CANARY);
    home.write("../disk/.cargo/credentials", CANARY);
    home.write("../disk/notes.txt", "shown");
    let host = home.imitate("mount --bind -o nosuid,nodev,noexec ../disk ~");
    let script = "cat ~/.ssh/id_ed25519 ~/.cargo/credentials ~/notes.txt";
    assert_eq!(host.outside(script).ok(), format!("{CANARY}{CANARY}shown"));
    assert_eq!(host.inside_with(&[], script).stdout, "shown");
}

#[test]
fn store_cannot_be_moved_with_its_directory() {
    for home in Home::each() {
        for file in ["token", "stored_tokens"] {
            home.write(format!("~/.cache/huggingface/{file}"), CANARY);
        }
        let flags = ["--bind", "~/.cache:rw"];
        home.inside_with(&flags, "touch ~/.cache/huggingface/model")
            .quiet();
        home.assert_denied(&flags, "mv ~/.cache/huggingface ~/.cache/moved", PINNED);
    }
}

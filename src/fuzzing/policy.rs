//! From settings to a plan, against a small tree with awkward symlinks. Nothing is launched.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::backend::Backend;
use crate::host::{Caller, Host};
use crate::plan::mount::Action;
use crate::plan::{Needs, Plan};
use crate::settings::{Bind, HomeDeny, Profile, Root, Settings};

const SECRETS: &[&str] = &[
    "home/.ssh/key",
    "home/.cargo/credentials.toml",
    "home/.config/gh/hosts",
    "store/aws/key",
];
const OTHER_FILES: &[&str] = &[
    "home/docs/a/file",
    "home/.cargo/bin/tool",
    "home/.hermes/state/file",
    "work/sub/deep/file",
    "store/rc",
];
const LINKS: &[(&str, &str)] = &[
    ("home/.aws", "../store/aws"),
    ("home/.bashrc", "../store/rc"),
    ("work/up", ".."),
    ("keys", "home/.ssh"),
    ("loop", "loop"),
];
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "home", "work", "store", "keys", "loop", "up", "..", "new", ".ssh", ".aws", "aws", ".cargo", ".config", "gh", ".hermes",
    "state", "docs", "a", "sub", "deep", "file", "key", "bin", "credentials.toml",
];

fn tree() -> &'static Path {
    static TREE: OnceLock<PathBuf> = OnceLock::new();
    let make = || -> std::io::Result<PathBuf> {
        let root = nix::unistd::mkdtemp(&std::env::temp_dir().join("bellglass-fuzz-XXXXXX"))?
            .canonicalize()?;
        for file in SECRETS
            .iter()
            .chain(OTHER_FILES)
            .map(|file| root.join(file))
        {
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(file, "")?;
        }
        LINKS
            .iter()
            .try_for_each(|(link, target)| symlink(target, root.join(link)))
            .map(|()| root)
    };
    TREE.get_or_init(|| make().expect("the temporary directory is writable"))
}

fn settings_from(data: &[u8]) -> Settings {
    let mut bytes = data.iter().map(|&byte| usize::from(byte));
    let mut settings = Settings::default().workdir(tree().join("work"));
    while let Some(choice) = bytes.next() {
        let mut path = || {
            let depth = bytes.next().unwrap_or(0) % 4;
            bytes
                .by_ref()
                .take(depth)
                .fold(tree().to_owned(), |path, name| {
                    path.join(NAMES[name % NAMES.len()])
                })
        };
        let mut bind = || {
            let bind = if choice & 0x10 == 0 {
                Bind::read_only(path())
            } else {
                Bind::writable(path())
            };
            if choice & 0x20 == 0 {
                bind
            } else {
                bind.at(path())
            }
        };
        settings = match choice % 16 {
            0..=4 => settings.bind(bind()),
            5 | 6 => settings.reveal(bind()),
            7 => settings.workdir(path()),
            8 => settings.scratch(path()),
            9 => settings.hide(path()),
            10 => settings.protect(path()),
            11 => settings.home_allow(path()),
            12 => settings.home_default_deny(if choice & 0x10 == 0 {
                HomeDeny::Off
            } else {
                HomeDeny::All
            }),
            13 => settings.root(Root::Minimal),
            14 => settings.root(Root::Directory(path())),
            _ => settings.profile(Profile::Restricted),
        };
    }
    settings
}

/// Settings drawn from `data`: no path inside may lead to a secret, and the plan may make nothing on the host.
pub fn policy(data: &[u8]) {
    let host = Host::as_seen_by(Caller {
        env: [("HOME".into(), tree().join("home").into())].into(),
        ..Caller::now()
    });
    let Ok(settings) = settings_from(&data[..data.len().min(96)]).completed() else {
        return;
    };
    let Ok((policy, _)) = Backend::resolve(&settings, &host) else {
        return;
    };

    for secret in SECRETS.iter().map(|secret| tree().join(secret)) {
        // Worked out from the nodes alone, so that it does not share a mistake with the policy's own index.
        for (dest, _) in policy.view.nodes.iter() {
            let Some((source, _)) = policy.view.source_of(dest) else {
                continue;
            };
            let Ok(rest) = secret.strip_prefix(&source) else {
                continue;
            };
            let place = crate::host::joined(dest, rest);
            assert!(
                policy
                    .view
                    .source_of(&place)
                    .is_none_or(|(host_path, _)| host_path != secret),
                "{secret:?} shows at {place:?}: {settings:?}"
            );
        }
    }

    let plan = Plan::new(
        &policy,
        &Default::default(),
        &host.caller,
        &Needs::default(),
        None,
    )
    .expect("a policy has a plan");
    for mount in &plan.mounts {
        let path = Path::new(mount.dest.path.to_str().expect("the names are ASCII"));
        let above = policy.view.above(path).map(|(_, node)| node);
        assert!(
            mount.dest.create.is_none() || above.is_some_and(|node| node.is_made_directory()),
            "{path:?} is made on the host: {settings:?}"
        );
        let has_mount_point = || {
            let found = policy
                .view
                .source_of(path.parent()?)?
                .0
                .join(path.file_name()?);
            Some(
                found
                    .symlink_metadata()
                    .is_ok_and(|status| !status.is_symlink()),
            )
        };
        let needs_one = mount.dest.create.is_none() && mount.action != Action::Seal;
        assert!(
            !needs_one || has_mount_point() != Some(false),
            "nothing to mount on at {path:?}: {settings:?}"
        );
    }
}

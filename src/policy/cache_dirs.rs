//! Where each tool keeps its cache.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::host::{joined, parent, rest_below};

pub(crate) const VAR_TMP: &str = "/var/tmp";
pub(crate) const PNPM_STORE: &str = ".local/share/pnpm/store";

pub(crate) struct Cache {
    pub(crate) in_home: &'static str,
    /// A variable that moves it, and where it then is below that variable's directory.
    moved_by: &'static [(&'static str, &'static str)],
    /// Provided even where the host has none.
    pub(crate) is_usual: bool,
    /// Entries that are the tool and not its cache. They stay read-only, and are there even if the cache starts empty.
    pub(crate) keeps: &'static [&'static str],
}

const fn usual(in_home: &'static str, moved_by: &'static [(&'static str, &'static str)]) -> Cache {
    Cache {
        in_home,
        moved_by,
        is_usual: true,
        keeps: &[],
    }
}

const fn if_used(
    in_home: &'static str,
    moved_by: &'static [(&'static str, &'static str)],
) -> Cache {
    Cache {
        is_usual: false,
        ..usual(in_home, moved_by)
    }
}

/// Outer directories come first, so that one inside them needs no mount of its own.
pub(crate) const CACHES: &[Cache] = &[
    usual(".cache", &[("XDG_CACHE_HOME", "")]),
    usual(
        ".npm",
        &[("npm_config_cache", ""), ("NPM_CONFIG_CACHE", "")],
    ),
    Cache {
        keeps: &["bin", "config.toml", "config"],
        ..usual(".cargo", &[("CARGO_HOME", "")])
    },
    usual(".m2", &[]),
    usual(".gradle", &[("GRADLE_USER_HOME", "")]),
    usual("go/pkg", &[("GOPATH", "pkg"), ("GOMODCACHE", "")]),
    usual(".local/state", &[]),
    if_used(".cache/go-build", &[("GOCACHE", "")]),
    if_used(".cache/pip", &[("PIP_CACHE_DIR", "")]),
    if_used(".cache/uv", &[("UV_CACHE_DIR", "")]),
    if_used(".cache/deno", &[("DENO_DIR", "")]),
    if_used(PNPM_STORE, &[("PNPM_HOME", "store")]),
    if_used(".yarn/berry", &[("YARN_CACHE_FOLDER", "")]),
    if_used(".bun/install/cache", &[]),
    if_used(".ccache", &[("CCACHE_DIR", "")]),
    if_used(".ivy2/cache", &[]),
    if_used(".nuget/packages", &[("NUGET_PACKAGES", "")]),
    if_used(".pub-cache", &[("PUB_CACHE", "")]),
];
/// Java takes its home from passwd, and ignores `$HOME`.
pub(crate) const IN_EVERY_HOME: &[&str] = &[".m2", ".gradle"];

impl Cache {
    pub(crate) fn moved_places<'a>(
        &self,
        variable: impl Fn(&str) -> Option<&'a OsStr>,
    ) -> impl Iterator<Item = PathBuf> {
        self.moved_by.iter().filter_map(move |(name, rest)| {
            // Of a list such as GOPATH, the first entry is the one that is written to.
            let dir = std::env::split_paths(variable(name)?)
                .next()
                .filter(|dir| dir.is_absolute())?;
            Some(joined(&dir, rest.as_ref()))
        })
    }
}

/// Whether private caches would make `path` writable.
pub(crate) fn would_cover<'a>(
    path: &Path,
    homes: &[PathBuf],
    variable: impl Fn(&str) -> Option<&'a OsStr>,
) -> bool {
    let covers = |cache: &Cache| {
        let places = homes
            .iter()
            .map(|home| home.join(cache.in_home))
            .chain(cache.moved_places(&variable));
        let is_cached = |rest: &Path| !cache.keeps.iter().any(|kept| rest.starts_with(kept));
        places
            .into_iter()
            .any(|place| rest_below(path, &place).is_some_and(is_cached))
    };
    let is_go_root = homes.iter().any(|home| home.join("go") == path);
    CACHES.iter().any(covers) || is_go_root || parent(path) == Some(VAR_TMP.as_ref())
}

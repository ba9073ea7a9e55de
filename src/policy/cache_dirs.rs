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
    usual(".local/state", &[("XDG_STATE_HOME", "")]),
    usual(
        ".local/share/uv",
        &[
            ("XDG_DATA_HOME", "uv"),
            ("UV_TOOL_DIR", ""),
            ("UV_PYTHON_INSTALL_DIR", ""),
        ],
    ),
    usual(
        ".yarn/berry",
        &[("XDG_DATA_HOME", "yarn/berry"), ("YARN_GLOBAL_FOLDER", "")],
    ),
    if_used(".cache/go-build", &[("GOCACHE", "")]),
    if_used(".cache/pip", &[("PIP_CACHE_DIR", "")]),
    if_used(".cache/uv", &[("UV_CACHE_DIR", "")]),
    if_used(".cache/deno", &[("DENO_DIR", "")]),
    if_used(
        PNPM_STORE,
        &[("PNPM_HOME", "store"), ("XDG_DATA_HOME", "pnpm/store")],
    ),
    if_used(".bun/install/cache", &[("BUN_INSTALL", "install/cache")]),
    if_used(".ccache", &[("CCACHE_DIR", "")]),
    if_used(".ivy2/cache", &[]),
    if_used(".nuget/packages", &[("NUGET_PACKAGES", "")]),
    if_used(".pub-cache", &[("PUB_CACHE", "")]),
];
/// Any other variable names a cache if it has such an ending, or is one of these.
#[rustfmt::skip]
const CACHE_ENDINGS: &[&str] = &["_CACHE", "CACHE_DIR", "CACHEDIR", "_CACHE_FOLDER", "_CACHE_PATH", "_CACHE_HOME", "_STORE_DIR"];
#[rustfmt::skip]
const CACHE_VARIABLES: &[&str] = &[
    "COREPACK_HOME", "PLAYWRIGHT_BROWSERS_PATH", "SCCACHE_DIR", "HF_HOME", "TORCH_HOME", "PRE_COMMIT_HOME",
    "PYTHONPYCACHEPREFIX", "MPLCONFIGDIR",
];
/// A cache that a variable or a config file names.
pub(crate) const NAMED: Cache = usual("", &[]);
/// Where build servers leave their address and a token. Each starts empty, so that no server outside does a command's work.
pub(crate) const SERVER_REGISTRIES: &[&str] = &[".gradle/daemon", ".m2/mvnd"];

pub(crate) fn names_cache(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_ascii_uppercase();
    CACHE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || CACHE_VARIABLES.contains(&name.as_str())
}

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

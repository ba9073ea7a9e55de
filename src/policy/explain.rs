//! Says what a command can do with a path, and why, from the view that the launch uses.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::Policy;
use super::view::{Kind, Mode, Node, Rule};
use crate::host::{End, Host, Snapshot, rest_below};
use crate::settings::Settings;

/// What a command can do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// What the host has there is absent or masked.
    Hidden,
    /// It can be read, as far as its permissions allow, and not changed or created.
    ReadOnly,
    /// It can be changed or created, as far as its permissions allow.
    Writable,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Hidden => "hidden",
            Self::ReadOnly => "read-only",
            Self::Writable => "writable",
        })
    }
}

/// The verdict on one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The path, made absolute.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// What a command can do with it.
    pub access: Access,
    /// Why, in prose.
    pub rule: String,
}

/// The whole policy, as [`Sandbox::describe`](crate::Sandbox::describe) gives it. It serializes to what
/// `bellglass explain --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    pub(crate) profile: String,
    /// The working directory, as a command sees it.
    #[serde(serialize_with = "lossy")]
    pub workdir: PathBuf,
    pub(crate) network: String,
    pub(crate) limits: Limits,
    /// Each path at which the access changes, parents first.
    pub paths: Vec<Explanation>,
    /// The names of the caller's variables that a command does not get.
    pub(crate) env_removed: Vec<String>,
    /// The default layers that this host or these settings cannot give.
    pub not_enforced: Vec<String>,
    /// What a run would warn of.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Limits {
    pub(crate) memory_mb: u64,
    pub(crate) cpu_seconds: u64,
    pub(crate) max_procs: u64,
    pub(crate) total_memory_mb: u64,
    pub(crate) cpus: f64,
    pub(crate) tmp_mb: u64,
    pub(crate) timeout: f64,
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

fn verdict_of(node: &Node) -> (Access, String) {
    let named = |key| match key {
        "workdir" => "the working directory".to_owned(),
        key => format!("named by `{key}`"),
    };
    let access = match node.kind {
        Kind::Host { mode: Mode::Writable | Mode::Device | Mode::Cache, .. }
        | Kind::Private { writable: true }
        | Kind::Terminals => Access::Writable,
        _ if matches!(node.rule, Rule::Hidden(_)) => Access::Hidden,
        _ => Access::ReadOnly,
    };
    let rule = match (&node.kind, node.rule) {
        (_, Rule::Hidden(holds)) => holds.into(),
        (Kind::Private { writable: true }, _) => "private and empty; gone when the sandbox ends".into(),
        (_, Rule::Cache) => "a private cache: the host's files show, and writes never reach them".into(),
        (Kind::Host { mode: Mode::Device, .. }, _) => "a device".into(),
        (Kind::Proc, _) => "shows only the sandbox's processes".into(),
        (_, Rule::Base | Rule::RuntimeDir) => "the sandbox's own".into(),
        (_, Rule::Root | Rule::Rebuilt) => "the root file system is read-only".into(),
        (Kind::Host { mode: Mode::Writable, .. }, Rule::Home) => "HOME lies in a writable root".into(),
        (Kind::Private { .. } | Kind::Dir, Rule::Home) => "shows only the entries that are allowed".into(),
        (_, Rule::Home) => "shown from HOME".into(),
        (_, Rule::Named(key)) => named(key),
        (_, Rule::Pin(key)) => format!("{}; cannot be renamed", named(key)),
        (_, Rule::Protect) => "protected".into(),
    };
    (access, rule)
}

impl Policy {
    /// The verdict on an absolute path, with symlinks followed as they would be inside.
    pub(crate) fn explain(&self, files: &Snapshot, path: &Path) -> Explanation {
        match &self.protection.grants {
            Some(grants) => self.explain_by_grants(grants, files, path),
            None => self.explain_by_view(files, path),
        }
    }

    pub(super) fn explain_by_view(&self, files: &Snapshot, path: &Path) -> Explanation {
        let trace = self.view.trace(files, path);
        // Whatever lies past a gap cannot be reached, so the gap decides.
        let decisive = match &trace.end {
            End::Missing { first } if rest_below(&trace.path, first).is_none() => first,
            _ => &trace.path,
        };
        let (access, rule) = match self.view.nodes.nearest(decisive) {
            Some((_, node)) if trace.meta().is_some() => verdict_of(node),
            Some((_, node)) => self.verdict_on_absent(files, decisive, node),
            None => (Access::Hidden, "outside the root".into()),
        };
        let rule = if trace.steps.is_empty() || trace.path == path {
            rule
        } else {
            format!("{rule} (it leads to {:?})", trace.path)
        };
        Explanation { path: path.into(), access, rule }
    }

    /// `path` does not exist inside, and `node` is the nearest above it.
    fn verdict_on_absent(&self, files: &Snapshot, path: &Path, node: &Node) -> (Access, String) {
        let is_opened = |hidden: &Path| match &node.kind {
            Kind::Host { source, mode, .. } => *mode == Mode::Writable || rest_below(source, hidden).is_some(),
            _ => false,
        };
        let on_host = files.trace(path).meta().is_some();
        let is_private = node.kind == Kind::Private { writable: true };
        let origin = self.view.host_path(path);
        if let Some((_, hidden)) =
            self.hidden.covering(&origin).find(|(hidden, _)| !is_opened(hidden) && (on_host || !is_private))
        {
            return (Access::Hidden, hidden.holds.into());
        }
        let is_layout = node.rule == Rule::Home && node.is_made_directory() && !is_private;
        if is_layout && let Some(unit) = self.homes.denied_unit(path) {
            return (Access::Hidden, format!("not an allowed entry of HOME; `home_allow` {unit:?} would show it"));
        }
        match node.kind {
            Kind::Host { .. } | Kind::Proc => verdict_of(node),
            _ if on_host && is_private => (Access::Hidden, "the sandbox has a private, empty directory there".into()),
            _ if on_host && !matches!(node.rule, Rule::Hidden(_)) => {
                (Access::Hidden, "the sandbox does not show it".into())
            }
            _ => verdict_of(node),
        }
    }

    pub(crate) fn describe(&self, settings: &Settings, host: &Host) -> Description {
        let is_worth_a_row = |node: &Node| node.is_mount() && !matches!(node.rule, Rule::Rebuilt | Rule::Pin(_));
        let mounts = self.view.nodes.iter().filter(|(path, node)| is_worth_a_row(node) || *path == Path::new("/"));
        let present = self.hidden.iter().filter(|(_, hidden)| matches!(hidden.end, Some(End::Present(_)) | None));
        let mut paths: Vec<&Path> = mounts.map(|(path, _)| path).chain(present.map(|(path, _)| path)).collect();
        paths.sort();
        paths.dedup();
        let limits = settings.command_limits();
        let removed = host.caller.env.keys().filter(|name| !self.environment.contains_key(*name));
        Description {
            profile: settings.profile.to_string(),
            workdir: self.workdir.clone(),
            network: describe_network(settings),
            limits: Limits {
                memory_mb: limits.memory_mb,
                cpu_seconds: limits.cpu_seconds,
                max_procs: limits.max_procs,
                total_memory_mb: settings.tree_memory_mb(crate::host::kernel::memory_mb()),
                cpus: settings.cpus,
                tmp_mb: settings.tmpfs_mb(),
                timeout: limits.timeout.as_secs_f64(),
            },
            paths: paths.into_iter().map(|path| self.explain(&host.files, path)).collect(),
            env_removed: removed.map(|name| name.to_string_lossy().into_owned()).collect(),
            not_enforced: self.protection.not_enforced.clone(),
            warnings: self.warnings.clone(),
        }
    }
}

fn describe_network(settings: &Settings) -> String {
    let network = &settings.network;
    let mut parts = vec![match &network.allow_hosts {
        None if settings.shares_host_network() => "the host's".to_owned(),
        Some(hosts) if !hosts.is_empty() => {
            format!("only {}", hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        }
        _ if settings.isolation == crate::Isolation::Landlock => "none".to_owned(),
        _ => "loopback only".to_owned(),
    }];
    parts.extend(network.relays.iter().map(|relay| format!("relay {relay}")));
    parts.extend(network.publish.iter().map(|ports| format!("publish {ports}")));
    parts.join("; ")
}

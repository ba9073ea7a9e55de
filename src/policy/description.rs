//! The whole policy at a glance.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::explain::{Explanation, lossy};
use super::origin::Origin;
use super::resolved::Policy;
use super::view::Node;
use crate::host::{End, Host, PathMap, kernel, read_only_mounts};
use crate::settings::Settings;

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
    /// The secrets that a command can see all the same, without their values.
    pub(crate) visible_secrets: Vec<String>,
    /// The default layers that this host or these settings cannot give.
    pub not_enforced: Vec<String>,
    /// What a run would warn of.
    pub warnings: Vec<String>,
    /// Which preset gave each setting, where more is in force than `classic` or `build`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub presets: Vec<String>,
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

impl Policy {
    pub(crate) fn describe(
        &self,
        settings: &Settings,
        host: &Host,
        verdict: impl Fn(&Path) -> Explanation,
    ) -> Description {
        let is_worth_a_row = |node: &Node| {
            node.is_mount() && !matches!(node.origin, Origin::Rebuilt | Origin::Pin(_))
        };
        let mounts = self
            .view
            .nodes
            .iter()
            .filter(|(path, node)| is_worth_a_row(node) || *path == Path::new("/"));
        let present = self
            .hidden
            .iter()
            .filter(|(_, hidden)| matches!(hidden.end, Some(End::Present(_)) | None));
        let mut paths: Vec<&Path> = mounts
            .map(|(path, _)| path)
            .chain(present.map(|(path, _)| path))
            .collect();
        let read_only = read_only_mounts(&host.files);
        let submounts = self.read_only_submounts(&read_only);
        paths.extend(submounts.iter().map(PathBuf::as_path));
        paths.sort();
        paths.dedup();
        let limits = settings.command_limits();
        let removed = host
            .caller
            .env
            .keys()
            .filter(|name| !self.environment.contains_key(*name));
        Description {
            profile: settings.profile.to_string(),
            workdir: self.workdir.clone(),
            network: describe_network(settings, self.protection.has_loopback),
            limits: Limits {
                memory_mb: limits.memory_mb,
                cpu_seconds: limits.cpu_seconds,
                max_procs: limits.max_procs,
                total_memory_mb: settings
                    .tree_memory_mb(host.files.known(kernel::memory_mb()).unwrap_or(0)),
                cpus: settings.cpus,
                tmp_mb: settings.tmpfs_mb(),
                timeout: limits.timeout.as_secs_f64(),
            },
            paths: paths
                .into_iter()
                .map(|path| self.explain_among(&read_only, &host.files, verdict(path)))
                .collect(),
            env_removed: removed
                .map(|name| name.to_string_lossy().into_owned())
                .collect(),
            visible_secrets: self
                .visible_secrets(host, &verdict)
                .iter()
                .map(ToString::to_string)
                .collect(),
            not_enforced: self
                .protection
                .gaps
                .iter()
                .map(ToString::to_string)
                .collect(),
            presets: Vec::new(),
            warnings: self.warnings.iter().map(ToString::to_string).collect(),
        }
    }

    /// The places in writable roots at which the host has mounted something read-only.
    fn read_only_submounts(&self, read_only: &PathMap<bool>) -> Vec<PathBuf> {
        let mounts = read_only.iter().filter(|(_, is_read_only)| **is_read_only);
        let places = mounts.flat_map(|(mount, _)| self.view.places(mount));
        places
            .filter(|(_, node)| node.changes_host())
            .map(|(place, _)| place)
            .collect()
    }
}

fn describe_network(settings: &Settings, has_loopback: bool) -> String {
    let network = &settings.network;
    let mut parts = vec![match &network.allow_hosts {
        None if settings.shares_host_network() => "the host's".to_owned(),
        Some(hosts) if !hosts.is_empty() => {
            format!(
                "only {}",
                hosts
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ if !has_loopback => "none".to_owned(),
        _ => "loopback only".to_owned(),
    }];
    parts.extend(network.deny_hosts.iter().map(|host| format!("not {host}")));
    parts.extend(network.secrets.iter().map(|secret| {
        let hosts = Vec::from_iter(secret.hosts.iter().map(ToString::to_string));
        format!("secret {}@{}", secret.name, hosts.join(","))
    }));
    parts.extend(network.relays.iter().map(|relay| format!("relay {relay}")));
    parts.extend(
        network
            .publish
            .iter()
            .map(|ports| format!("publish {ports}")),
    );
    parts.join("; ")
}

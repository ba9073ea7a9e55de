//! Makes the host's files describe the network that a sandbox has of its own.

use std::path::Path;

use crate::host::{Entry, kernel};
use crate::policy::builder::PolicyBuilder;
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Node};

const INTERFACES: &str = "/sys/class/net";
const MAX_HOSTS_BYTES: u64 = 1 << 20;

impl PolicyBuilder<'_> {
    pub(crate) fn describe_own_network(&mut self) {
        if self.policy.protection.own_network && self.has_host_root() {
            self.list_only_loopback();
            self.lead_own_name_to_loopback();
        }
    }

    /// Whether the root shows the host's `path` as it is.
    fn is_from_root(&self, path: &Path) -> bool {
        let node = self.policy.view.nodes.nearest(path);
        node.is_some_and(|(dest, node)| {
            node.origin == Origin::Root && dest == Path::new("/") && !node.is_made_directory()
        })
    }

    fn list_only_loopback(&mut self) {
        let (dir, files) = (Path::new(INTERFACES), &self.host.files);
        if self.is_from_root(dir)
            && let Entry::Link(target) = files.entry(&dir.join("lo"))
        {
            self.policy.view.cover(
                dir,
                Node::new(Kind::Private { writable: false }, Origin::Base),
            );
            self.policy.view.insert(
                dir.join("lo"),
                Node::new(Kind::Link { target }, Origin::Base),
            );
        }
    }

    /// Servers listen on the machine's name, whose address on the LAN does not exist inside.
    fn lead_own_name_to_loopback(&mut self) {
        let hosts = self.host.files.lookup("/etc/hosts".as_ref()).path;
        let (Some(name), Ok(text)) = (
            kernel::host_name(),
            self.host.files.read(&hosts, MAX_HOSTS_BYTES),
        ) else {
            return;
        };
        let text = String::from_utf8_lossy(&text);
        let names_it = |line: &&str| {
            line.split('#').next().is_some_and(|entry| {
                entry
                    .split_whitespace()
                    .any(|word| word.eq_ignore_ascii_case(&name))
            })
        };
        let is_loopback = |line: &str| {
            line.trim_start().starts_with("127.") || line.trim_start().starts_with("::1")
        };
        let (own, others): (Vec<_>, Vec<_>) = text.lines().partition(names_it);
        if !self.is_from_root(&hosts)
            || (!own.is_empty() && own.iter().all(|line| is_loopback(line)))
        {
            return;
        }
        let moved =
            own.iter().map(
                |line| match line.trim_start().split_once(char::is_whitespace) {
                    Some((_, names)) if !is_loopback(line) => format!("127.0.0.1 {names}\n"),
                    _ => format!("{line}\n"),
                },
            );
        let lines = others.iter().map(|line| format!("{line}\n")).chain(moved);
        let content: String = lines
            .chain(own.is_empty().then(|| format!("127.0.0.1 {name}\n")))
            .collect();
        self.policy.view.insert(
            hosts,
            Node::new(
                Kind::File {
                    content: content.into(),
                },
                Origin::Root,
            ),
        );
    }
}

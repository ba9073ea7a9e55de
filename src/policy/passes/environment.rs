//! The variables that a command starts with.

use std::ffi::OsStr;
use std::path::Path;

use crate::host::Environment;
use crate::policy::builder::PolicyBuilder;
use crate::policy::explain::Access;
use crate::policy::variables::{is_stripped, matches_glob};

const KEPT_WHEN_CLEARED: &[&str] = &["PATH", "HOME", "TERM", "LANG"];
const XDG_HOMES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

impl PolicyBuilder<'_> {
    pub(crate) fn compose_environment(&mut self) {
        let settings = self.settings;
        let is_kept = |name: &OsStr| {
            let by_default = if settings.clear_env {
                KEPT_WHEN_CLEARED.iter().any(|kept| name == *kept)
            } else {
                !is_stripped(name)
            };
            let is_removed = settings
                .env_remove
                .iter()
                .any(|pattern| matches_glob(pattern, name));
            (by_default && !is_removed) || settings.env_passthrough.iter().any(|kept| name == kept)
        };
        let inherited = self
            .host
            .caller
            .env
            .iter()
            .filter(|(name, _)| is_kept(name));
        let mut environment: Environment = inherited
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();

        if !self.has_host_root() {
            let home = self.private_home();
            environment.extend(
                XDG_HOMES
                    .iter()
                    .map(|(name, dir)| (name.into(), home.join(dir).into())),
            );
            environment.extend([
                ("XDG_RUNTIME_DIR".into(), self.runtime_dir().into()),
                ("HOME".into(), home.into()),
            ]);
        }
        if let Some(scratch) = &self.scratch {
            environment.insert("TMPDIR".into(), scratch.into());
        } else if let Some(dir) = environment
            .get_mut(OsStr::new("TMPDIR"))
            .filter(|dir| !self.is_writable_directory(dir.as_ref()))
        {
            *dir = "/tmp".into();
        }
        self.policy.environment = environment;
    }

    fn is_writable_directory(&self, path: &Path) -> bool {
        let files = &self.host.files;
        path.is_absolute()
            && self.policy.view.lookup(files, path).is_dir()
            && self.policy.explain_by_view(files, path).access == Access::Writable
    }
}

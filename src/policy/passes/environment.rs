//! The variables that a command starts with.

use std::ffi::OsStr;
use std::path::Path;

use crate::host::Environment;
use crate::policy::builder::PolicyBuilder;
use crate::policy::explain::Access;
use crate::policy::variables::{OTHER_TEMPORARY, is_secret, is_stripped, matches_glob};

const KEPT_WHEN_CLEARED: &[&str] = &["PATH", "HOME", "TERM", "LANG"];
const XDG_HOMES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

impl PolicyBuilder<'_> {
    /// Whether a command gets the caller's variable `name`.
    pub(super) fn is_inherited(&self, name: &OsStr) -> bool {
        let settings = self.settings;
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
    }

    pub(crate) fn compose_environment(&mut self) {
        let (inherited, left_out): (Vec<_>, Vec<_>) = self
            .host
            .caller
            .env
            .iter()
            .partition(|(name, _)| self.is_inherited(name));
        let secrets = left_out
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| is_secret(name.as_encoded_bytes()));
        self.policy.stripped = secrets.cloned().collect();
        let inherited = inherited.into_iter();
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
        let temporary = environment
            .get(OsStr::new("TMPDIR"))
            .cloned()
            .unwrap_or("/tmp".into());
        let others = OTHER_TEMPORARY
            .iter()
            .map(|name| (*name, temporary.clone()));
        for (name, place) in others.chain([("XDG_RUNTIME_DIR", self.runtime_dir().into())]) {
            if let Some(dir) = environment.get_mut(OsStr::new(name))
                && Path::new(dir).is_absolute()
                && !self.is_writable_directory(dir.as_ref())
            {
                *dir = place;
            }
        }
        if !self.settings.clear_env {
            environment.insert("BELLGLASS".into(), self.settings.profile.to_string().into());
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

//! Carries other tools' settings over from files that are hidden or not shown, and shows the harmless files that they name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::git::config::Config;
use crate::host::{FileKind, Lookup, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::explain::Access;
use crate::policy::lists::CERTIFICATE_VARIABLES;
use crate::policy::origin::Origin;
use crate::policy::resolved::GENERATED_DIR;
use crate::policy::tool_config::keys::{
    FILES, GITCONFIG, MAVEN_SETTINGS, NPMRC, SCRIPTS, SHOWN_FILES,
};
use crate::policy::tool_config::{Filtered, Format, MAX_BYTES, certificates};
use crate::policy::view::{Kind, Node};
use crate::policy::warning::{ToolWarning, Warning};

const MAX_CERTIFICATES_BYTES: u64 = 16 << 20;
const NPMRC_VARIABLES: [&str; 2] = ["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"];
/// Git's keys that name a file of patterns or a message.
const GITS_LISTS: [&str; 3] = [
    "core.excludesfile",
    "core.attributesfile",
    "commit.template",
];
const NAMES_OF_LISTS: [&str; 7] = [
    "ignore",
    "exclude",
    "attributes",
    "message",
    "commit",
    "template",
    "msg",
];
const ANY_PROGRAM: &[&str] = &[];

/// A config file that has been read.
pub(crate) struct ToolFile {
    path: PathBuf,
    lookup: Lookup,
    format: Format,
    /// None if it cannot be parsed.
    filtered: Option<Filtered>,
    /// Variables that tell the tool of a copy elsewhere, each with what comes before the path.
    variables: &'static [(&'static str, &'static str)],
    is_usually_shown: bool,
}

impl PolicyBuilder<'_> {
    /// Reads the files, and notes the caches that they name.
    pub(crate) fn read_tool_files(&mut self) -> Vec<ToolFile> {
        let mut found = Vec::new();
        let npmrc = NPMRC_VARIABLES
            .iter()
            .find_map(|name| self.inherited_path(name));
        if let Some(path) = npmrc.or(self
            .policy
            .homes
            .all
            .first()
            .map(|home| home.join(".npmrc")))
        {
            let variables = &[("npm_config_userconfig", ""), ("NPM_CONFIG_USERCONFIG", "")];
            found.extend(
                self.read_tool_file(path, NPMRC)
                    .map(|file| ToolFile { variables, ..file }),
            );
        }
        for (usual, format) in FILES {
            if *usual == MAVEN_SETTINGS {
                // Java takes its home from passwd.
                for home in self.policy.homes.all.clone() {
                    let variables = if self.policy.protection.has_mounts {
                        &[][..]
                    } else {
                        &[("MAVEN_ARGS", "--settings ")]
                    };
                    found.extend(
                        self.read_tool_file(home.join(usual), *format)
                            .map(|file| ToolFile { variables, ..file }),
                    );
                }
            } else if let Some(path) = self.in_home(usual) {
                found.extend(self.read_tool_file(path, *format));
            }
        }
        for (usual, format) in SHOWN_FILES {
            let file = self
                .in_home(usual)
                .and_then(|path| self.read_tool_file(path, *format));
            found.extend(file.map(|file| ToolFile {
                is_usually_shown: true,
                ..file
            }));
        }
        let caches = found
            .iter()
            .filter_map(|file| file.filtered.as_ref())
            .flat_map(|filtered| &filtered.caches);
        self.named_caches = caches.filter_map(|path| self.expanded(path)).collect();
        found
    }

    /// None if there is no such file, or a command or the settings have a say in it.
    fn read_tool_file(&self, path: PathBuf, format: Format) -> Option<ToolFile> {
        let lookup = self.host.files.lookup(&path);
        lookup
            .meta()
            .filter(|meta| meta.kind == FileKind::Regular)?;
        if self.is_hidden_on_purpose(&lookup.path)
            || self.policy.view.can_write(&lookup.path) && !self.policy.hidden.hides(&lookup.path)
        {
            return None;
        }
        let keeps_proxies = !self.policy.protection.own_network;
        let read = self
            .host
            .files
            .read_parsed(&lookup.path, MAX_BYTES, move |bytes| {
                format.filter(bytes, keeps_proxies)
            });
        let filtered = match read {
            Err(cause) if cause.kind() != std::io::ErrorKind::FileTooLarge => return None,
            read => read.ok().flatten(),
        };
        Some(ToolFile {
            path,
            lookup,
            format,
            filtered,
            variables: &[],
            is_usually_shown: false,
        })
    }

    fn is_hidden_on_purpose(&self, real: &Path) -> bool {
        self.settings
            .hide
            .iter()
            .any(|path| rest_below(real, &self.host.files.lookup(path).path).is_some())
    }

    /// An absolute path, from one that a config file gives.
    fn expanded(&self, path: &Path) -> Option<PathBuf> {
        let in_home = ["~", "${HOME}", "${user.home}"]
            .iter()
            .find_map(|home| path.strip_prefix(home).ok());
        match in_home {
            Some(rest) => Some(self.policy.homes.all.first()?.join(rest)),
            None => path.is_absolute().then(|| path.into()),
        }
    }

    fn is_hidden_inside(&self, path: &Path) -> bool {
        let files = &self.host.files;
        files.lookup(path).meta().is_some()
            && self.policy.explain_by_view(files, path).access == Access::Hidden
    }

    pub(crate) fn carry_tool_settings(&mut self, files: Vec<ToolFile>) {
        for file in files {
            self.carry(file);
        }
        self.carry_git_settings();
        for name in CERTIFICATE_VARIABLES {
            if let Some(path) = self.inherited_path(name) {
                self.show_certificates(&path, name, ANY_PROGRAM);
            }
        }
        for (usual, programs) in SCRIPTS {
            if let Some(path) = self
                .in_home(usual)
                .filter(|path| self.is_hidden_inside(path))
            {
                self.warn_not_shown(&path, "the tool's start-up", programs);
            }
        }
    }

    fn carry(&mut self, file: ToolFile) {
        let (path, format) = (&file.path, file.format);
        for named in file
            .filtered
            .iter()
            .flat_map(|filtered| &filtered.certificates)
        {
            if let Some(named) = self.expanded(named) {
                self.show_certificates(&named, &path.to_string_lossy(), format.programs);
            }
        }
        if file.is_usually_shown || !self.is_hidden_inside(path) {
            return;
        }
        let Some(Filtered {
            content,
            is_empty,
            lost,
            ..
        }) = file.filtered
        else {
            return self.warn(Warning::UnparsedToolFile {
                path: path.clone(),
                syntax: format.syntax.name(),
            });
        };
        let is_placed = if file.variables.is_empty() {
            self.put_copy(&file.lookup, content.into())
        } else {
            // Maven stops if it cannot read its settings, even if they say nothing.
            if !is_empty || format.keys != NPMRC.keys {
                let copy = self.generate(path, content.into());
                for (name, before) in file.variables {
                    let old = self
                        .policy
                        .environment
                        .remove(std::ffi::OsStr::new(name))
                        .filter(|_| !before.is_empty());
                    let mut value = old.map_or(OsString::new(), |mut old| {
                        old.push(" ");
                        old
                    });
                    value.extend([before.as_ref(), copy.as_os_str()]);
                    self.policy.environment.insert(name.into(), value);
                }
            }
            true
        };
        let lost = if is_placed || is_empty {
            lost
        } else {
            vec!["all of them".into()]
        };
        if !lost.is_empty() {
            let warning = Warning::SettingsNotCarried {
                path: path.clone(),
                keys: lost.join(", "),
            };
            self.policy.tool_warnings.push(ToolWarning {
                programs: format.programs,
                warning,
            });
        }
    }

    /// Puts `content` where the file of `lookup` is masked or left out.
    fn put_copy(&mut self, lookup: &Lookup, content: Vec<u8>) -> bool {
        if !self.policy.protection.has_mounts
            || self.policy.view.lies_in_writable_root(&lookup.path)
            || !self.keep_links(lookup)
        {
            return false;
        }
        let origin = match self.policy.view.nodes.get(&lookup.path) {
            Some(Node {
                kind: Kind::Mask { is_dir: false },
                origin,
            }) => *origin,
            _ if self.is_left_out(&lookup.path)
                && self
                    .policy
                    .hidden
                    .files
                    .nearest(&lookup.path)
                    .is_none_or(|(hidden, _)| hidden == lookup.path) =>
            {
                Origin::Hidden("only its settings that cannot hold a secret show")
            }
            _ => return false,
        };
        self.policy
            .view
            .insert(&lookup.path, Node::new(Kind::File { content }, origin));
        true
    }

    /// Returns where the file is inside.
    fn generate(&mut self, original: &Path, content: Vec<u8>) -> PathBuf {
        let extension = original
            .extension()
            .and_then(|extension| extension.to_str())
            .filter(|text| text.len() <= 3);
        let name = format!(
            "{}.{}",
            self.policy.generated.len(),
            extension.unwrap_or("rc")
        );
        let path = Path::new(GENERATED_DIR).join(&name);
        if self.policy.protection.has_mounts {
            self.policy.view.insert(
                &path,
                Node::new(
                    Kind::File {
                        content: content.clone(),
                    },
                    Origin::Base,
                ),
            );
        }
        self.policy.generated.push((name, content));
        path
    }

    /// `named_by` is a variable or a file.
    fn show_certificates(
        &mut self,
        path: &Path,
        named_by: &str,
        programs: &'static [&'static str],
    ) {
        if !self.is_hidden_inside(path) {
            return;
        }
        let lookup = self.host.files.lookup(path);
        let read = self
            .host
            .files
            .read_parsed(&lookup.path, MAX_CERTIFICATES_BYTES, certificates);
        let Some(public) = read
            .ok()
            .filter(|public| !public.is_empty() && !self.is_hidden_on_purpose(&lookup.path))
        else {
            return self.warn_not_shown(path, named_by, programs);
        };
        if self
            .policy
            .environment
            .contains_key(std::ffi::OsStr::new(named_by))
        {
            if self.policy.hidden.hides(&lookup.path) || !self.put_copy(&lookup, public.clone()) {
                let copy = self.generate(path, public);
                self.policy.environment.insert(named_by.into(), copy.into());
            }
        } else if self.policy.hidden.hides(&lookup.path) || !self.put_copy(&lookup, public) {
            self.warn_not_shown(path, named_by, programs);
        }
    }

    fn warn_not_shown(&mut self, path: &Path, named_by: &str, programs: &'static [&'static str]) {
        let real = self.host.files.lookup(path).path;
        if self.is_hidden_on_purpose(&real) {
            return;
        }
        let remedy = match self.policy.hidden.hides(&real) {
            true => "it lies in a credential store, so move it",
            false => "if it holds no secret, add it to `binds` (--bind)",
        };
        let warning = Warning::NamedFileNotShown {
            path: path.into(),
            named_by: named_by.into(),
            remedy,
        };
        self.policy
            .tool_warnings
            .push(ToolWarning { programs, warning });
    }

    /// Shows the lists that the user's git config names. An earlier command may have written an included file, so
    /// only a file whose name says that it is such a list counts.
    pub(crate) fn show_gits_lists(&mut self) {
        // One that is too large is refused where it matters, by `protect_git`.
        let Ok(config) = Config::global(self.host) else {
            return;
        };
        for path in GITS_LISTS
            .iter()
            .flat_map(|key| config.all(key))
            .filter(|path| path.is_absolute())
        {
            let lookup = self.host.files.lookup(path);
            let name = lookup
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase();
            if !lookup.is_dir() && NAMES_OF_LISTS.iter().any(|word| name.contains(word)) {
                self.show_through_links(path);
            }
        }
        self.git_config = Some(config);
    }

    fn carry_git_settings(&mut self) {
        let Some(config) = self.git_config.take() else {
            return;
        };
        for path in &config.files {
            if self.is_hidden_inside(path)
                && let Some(file) = self.read_tool_file(path.clone(), GITCONFIG)
            {
                self.carry(file);
            }
        }
        for path in config
            .all("http.*sslcainfo")
            .filter(|path| path.is_absolute())
        {
            self.show_certificates(path, "git's http.sslCAInfo", GITCONFIG.programs);
        }
        for key in GITS_LISTS
            .iter()
            .chain(&["core.hookspath", "init.templatedir"])
        {
            for path in config.all(key).filter(|path| path.is_absolute()) {
                if self.is_hidden_inside(path) {
                    self.warn_not_shown(path, &format!("git's {key}"), GITCONFIG.programs);
                }
            }
        }
    }
}

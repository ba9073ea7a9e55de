//! `protect_git`: opens the project's git directory, and keeps read-only all that makes git run a program.
//!
//! An earlier command may have written any file that is read here, so none is trusted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::named_paths::NamedPath;
use crate::error::{Error, ErrorKind, Result};
use crate::git::config::{Config, SCRIPTS};
use crate::git::repository::{Repository, has_entry, main_git_dir, pointer};
use crate::host::{Choice, End, Entry, PathMap, Search, SearchHit, ancestors, parent, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::git::Absent;
use crate::policy::git_trust::is_trusted;
use crate::policy::origin::{Origin, Setting};
use crate::policy::view::{Kind, Mode, Node};
use crate::policy::warning::Warning;
use crate::settings::Profile;

const GIT_PATH: &str = "the `protect_git` path";
/// How far below the working directory other repositories are sought before a command. Each level costs every launch.
const NESTING: usize = 2;
const GITS_OWN: &[&str] = &[
    "objects",
    "refs",
    "logs",
    "hooks",
    "info",
    "lfs",
    "rr-cache",
    "modules",
    "worktrees",
];
const MAX_GIT_DIRS: usize = 2000;

#[derive(Debug, thiserror::Error)]
enum GitError {
    #[error(
        "`protect_git` cannot look into {0:?}, which a command could open again; restore its permissions"
    )]
    Closed(PathBuf),
    #[error(
        "`protect_git` found over 2,000 git directories; choose a working directory that holds fewer"
    )]
    TooMany,
}

impl From<GitError> for Error {
    fn from(cause: GitError) -> Self {
        Self::new(ErrorKind::Settings, cause)
    }
}

impl PolicyBuilder<'_> {
    /// The repository that git finds from the real directory `dir`. One of HOME or above it belongs to no project.
    pub(crate) fn repository_holding(&self, dir: &Path) -> Option<Repository> {
        let mut candidates = ancestors(dir).take_while(|dir| !self.holds_home(dir));
        candidates.find_map(|dir| Repository::at(&self.host.files, dir))
    }

    /// Shows the git directory where it lies outside the working directory. What the settings show wins over this.
    pub(crate) fn open_git_directory(&mut self) -> Result<()> {
        let Some(workdir) = self.real_workdir() else {
            return Ok(());
        };
        let Some(repository) = self.repository_holding(&workdir) else {
            return Ok(());
        };
        let Repository {
            top,
            git_dir,
            common,
        } = &repository;
        let is_hidden = |path: &Path| self.policy.hidden.hides(path);
        if rest_below(common, &workdir).is_some()
            || is_hidden(common)
            || is_hidden(top)
            || self.is_bound(common)
        {
            return Ok(());
        } else if !is_trusted(&repository, self.host) || self.holds_home(common) {
            if *git_dir != top.join(".git") {
                self.warn(Warning::UntrustedGitDir {
                    dot_git: top.join(".git"),
                    git_dir: git_dir.clone(),
                });
            }
            return Ok(());
        }
        // Git would take the files that it cannot see for deleted.
        if *top != workdir
            && self
                .policy
                .view
                .source_of(top)
                .is_none_or(|(host_path, _)| host_path != *top)
        {
            let above = self.policy.view.nodes.nearest(top);
            let is_in_tmp =
                above.is_some_and(|(tmp, node)| node.origin == Origin::Base && tmp != top);
            if !(is_in_tmp && self.has_host_root()) {
                return Ok(());
            }
            self.show_for_git(top, Mode::ReadOnly)?;
        }
        self.show_for_git(
            common,
            Mode::writable_if(
                self.settings.profile != Profile::Restricted && !self.settings.has_draft(),
            ),
        )?;
        // A bare repository often holds its work trees, and the others are not this command's.
        for name in self.directories_in(&common.join("worktrees"))? {
            let dot_git = pointer(
                &self.host.files,
                &common.join("worktrees").join(name),
                "gitdir",
                "",
            );
            let other = dot_git
                .as_deref()
                .and_then(Path::parent)
                .map(|dir| self.host.files.lookup(dir).path);
            let is_inside =
                |other: &PathBuf| other != common && rest_below(other, common).is_some();
            if let Some(other) = other.filter(is_inside) {
                self.show_for_git(&other, Mode::ReadOnly)?;
            }
        }
        Ok(())
    }

    fn is_bound(&self, path: &Path) -> bool {
        let mut writable = self
            .settings
            .binds
            .iter()
            .filter(|bind| bind.writable && bind.dest.is_none());
        writable.any(|bind| rest_below(path, &self.host.files.lookup(&bind.src).path).is_some())
    }

    fn show_for_git(&mut self, dir: &Path, mode: Mode) -> Result<()> {
        let Entry::Present(meta) = self.host.files.entry(dir) else {
            return Ok(());
        };
        let dest = self.make_mount_point(Setting::ProtectGit, dir)?;
        self.show(
            NamedPath {
                key: Setting::ProtectGit,
                source: dir.into(),
                meta,
                mode,
            },
            &dest,
        )
    }

    /// Protects the repository of each writable root, those nested in the working directory, and git's global files.
    pub(crate) fn protect_git_files(&mut self) -> Result<()> {
        let writable_root = |(_, node): (&Path, &Node)| match (&node.kind, node.origin) {
            (
                Kind::Host {
                    source,
                    mode: Mode::Writable,
                    ..
                },
                Origin::Named(_),
            ) => Some(source.clone()),
            _ => None,
        };
        let mut roots: Vec<_> = self
            .policy
            .view
            .nodes
            .iter()
            .filter_map(writable_root)
            .collect();
        let workdir = self
            .real_workdir()
            .filter(|dir| self.policy.view.can_write(dir) || self.holds_home(dir));
        roots.extend(workdir.clone().filter(|dir| !roots.contains(dir)));
        if roots.is_empty() {
            return Ok(());
        }
        let global = Config::global(self.host)?;
        global
            .files
            .iter()
            .try_for_each(|file| self.protect_path(file))?;
        self.protect_programs_in_config(&global, None)?;

        let mut tops = PathMap::default();
        for root in &roots {
            ancestors(root).for_each(|dir| tops.insert(dir.into(), ()));
            if ["HEAD", "objects", "refs"]
                .iter()
                .all(|name| has_entry(&self.host.files, root, name))
            {
                self.protect_git_directory(&global, root, None)?;
            }
        }
        if let Some(dir) = &workdir {
            self.find_nested(dir, &mut tops);
        }
        for (top, ()) in tops
            .iter()
            .filter(|(top, ())| has_entry(&self.host.files, top, ".git"))
        {
            self.protect_work_tree(&global, top)?;
        }
        self.policy.git.is_in_repository = workdir
            .as_ref()
            .and_then(|dir| self.repository_holding(dir))
            .is_some();
        self.policy.git.searched = workdir;
        Ok(())
    }

    /// Adds the writable work trees below `dir` to `tops`.
    fn find_nested(&self, dir: &Path, tops: &mut PathMap<()>) {
        let filter = |path: &Path, is_dir| {
            if is_dir && !path.ends_with(".git") && !path.ends_with("node_modules") {
                Choice::Enter
            } else {
                Choice::Skip
            }
        };
        let hits = self.host.files.search(Search {
            root: dir.into(),
            filter: Box::new(filter),
            max_depth: NESTING,
            marker: Some(".git"),
            max_matches: usize::MAX,
        });
        for hit in hits {
            if let SearchHit::Match(top) = hit
                && self.policy.view.can_write(&top)
            {
                tops.insert(top, ());
            }
        }
    }

    fn protect_work_tree(&mut self, global: &Config, top: &Path) -> Result<()> {
        let dot_git = top.join(".git");
        if let Some(named) = pointer(&self.host.files, top, ".git", "gitdir: ") {
            self.protect_path(&dot_git)?;
            self.check_symlinks_to(&named)?;
        } else {
            self.check_symlinks_to(&dot_git)?;
        }
        match Repository::at(&self.host.files, top) {
            Some(repository) => self.protect_git_directory(global, &repository.git_dir, Some(top)),
            None => Ok(()),
        }
    }

    /// Protects `git_dir` and all that it leads to. `top` is the work tree from which it was found, if any. A directory
    /// that is met again from another work tree is checked again, since relative paths in its config start there.
    fn protect_git_directory(
        &mut self,
        global: &Config,
        git_dir: &Path,
        top: Option<&Path>,
    ) -> Result<()> {
        let (host, git_dirs) = (self.host, &self.policy.git.git_dirs);
        let is_new = git_dirs.get(git_dir).is_none();
        if git_dirs.iter().nth(MAX_GIT_DIRS).is_some() {
            return Err(GitError::TooMany.into());
        } else if !is_new && top.is_none() {
            return Ok(());
        }
        let main = main_git_dir(&host.files, git_dir);
        let config = global.with_local(host, git_dir, main.unwrap_or(git_dir))?;
        self.policy
            .git
            .git_dirs
            .insert(git_dir.into(), config.hash_bytes());
        self.protect_programs_in_config(&config, Some(top.unwrap_or(git_dir)))?;
        if !is_new {
            return Ok(());
        }
        config
            .files
            .iter()
            .try_for_each(|file| self.protect_path(file))?;
        let own_top = if let Some(main) = main {
            ["commondir", "gitdir"]
                .iter()
                .try_for_each(|name| self.protect_path(&git_dir.join(name)))?;
            self.protect_git_directory(global, main, None)?;
            pointer(&host.files, git_dir, "gitdir", "")
                .and_then(|dot_git| Some(dot_git.parent()?.to_owned()))
        } else {
            self.protect_hooks(&git_dir.join("hooks"))?;
            self.watch_for(&git_dir.join("commondir"), git_dir.join("commondir"), true);
            self.protect_git_directories_in(global, &git_dir.join("worktrees"))?;
            config.get("core.worktree").map(|top| git_dir.join(top))
        };
        self.protect_git_directories_in(global, &git_dir.join("modules"))?;
        match own_top.map(|dir| host.files.lookup(&dir).path) {
            Some(dir) if top != Some(&dir) && has_entry(&host.files, &dir, ".git") => {
                self.protect_work_tree(global, &dir)
            }
            _ => Ok(()),
        }
    }

    /// A submodule's name may hold slashes, so its git directory may be some levels down.
    fn protect_git_directories_in(&mut self, global: &Config, dir: &Path) -> Result<()> {
        self.check_symlinks_to(dir)?;
        let start = self.host.files.lookup(dir).path;
        let mut pending = vec![start.clone()];
        while let Some(dir) = pending.pop() {
            let has = |name: &str| has_entry(&self.host.files, &dir, name);
            let is_whole = dir != start
                && has("HEAD")
                && (has("commondir") || (has("objects") && has("refs")));
            let is_file = |name| matches!(self.host.files.entry(&dir.join(name)), Entry::Present(meta) if !meta.is_dir());
            if is_whole || (dir != start && is_file("config")) {
                self.protect_git_directory(global, &dir, None)?;
            }
            // What looks like a git directory may be a decoy, planted on the way to a real one.
            let names = self.directories_in(&dir)?.into_iter();
            let others = names.filter(|name| !(is_whole && GITS_OWN.iter().any(|own| name == own)));
            pending.extend(others.map(|name| dir.join(name)));
        }
        Ok(())
    }

    fn directories_in(&self, dir: &Path) -> Result<Vec<OsString>> {
        let files = &self.host.files;
        if !matches!(files.entry(dir), Entry::Present(meta) if meta.is_dir()) {
            return Ok(Vec::new());
        }
        let Ok(names) = files.list(dir) else {
            return self.refuse_if_openable(dir).map(|()| Vec::new());
        };
        let is_dir = |name: &&OsString| matches!(files.entry(&dir.join(name)), Entry::Present(meta) if meta.is_dir());
        Ok(names
            .iter()
            .map(|(name, _)| name)
            .filter(is_dir)
            .cloned()
            .collect())
    }

    /// Relative paths start at `base`, and are skipped without one.
    fn protect_programs_in_config(&mut self, config: &Config, base: Option<&Path>) -> Result<()> {
        let placed = |path: &Path| {
            base.map(|base| base.join(path))
                .or(path.is_absolute().then(|| path.into()))
        };
        for hooks in config.all("core.hookspath").filter_map(placed) {
            self.protect_hooks(&hooks)?;
            // Husky's hooks only pass on to the scripts in the directory above them.
            if hooks.ends_with(".husky/_") {
                self.protect_hooks(hooks.parent().unwrap_or(&hooks))?;
            }
        }
        config
            .all(SCRIPTS)
            .filter_map(placed)
            .for_each(|script| self.protect_script(&script));
        Ok(())
    }

    /// One in a virtual environment or in `node_modules` is a symlink, or comes and goes, which must stop no launch.
    fn protect_script(&mut self, path: &Path) {
        let lookup = self.host.files.lookup(path);
        match lookup.end {
            End::Present(meta) if !meta.is_dir() => {
                self.policy.git.kept.insert(lookup.path.clone(), ());
                self.policy.protected.insert(lookup.path, ());
            }
            End::Missing { first } if first == lookup.path && lookup.steps.is_empty() => {
                self.watch_for(&lookup.path, first, false)
            }
            _ => {}
        }
    }

    /// Gives the files that other tools run the same care: read-only if they exist, and set aside if they appear.
    pub(crate) fn protect_tool_files(&mut self) -> Result<()> {
        let Some(workdir) = self.real_workdir().filter(|dir| !self.holds_home(dir)) else {
            return Ok(());
        };
        crate::policy::lists::TOOL_FILES
            .iter()
            .try_for_each(|file| self.protect_path(&workdir.join(file)))
    }

    fn protect_hooks(&mut self, dir: &Path) -> Result<()> {
        let real = self.host.files.lookup(dir).path;
        if self
            .real_workdir()
            .is_some_and(|workdir| rest_below(&workdir, &real).is_some())
        {
            self.warn(Warning::HooksHoldWorkdir(real));
            return Ok(());
        }
        self.protect_path(dir)?;
        let hooks = self.host.files.list(&real);
        let mut links = hooks
            .as_deref()
            .unwrap_or_default()
            .iter()
            .filter(|(_, is_link)| *is_link);
        links.try_for_each(|(name, _)| self.protect_path(&real.join(name)))
    }

    /// Makes `path` read-only, or watches for it if it is absent.
    fn protect_path(&mut self, path: &Path) -> Result<()> {
        let lookup = self.lookup_configured(GIT_PATH, path);
        match lookup.end {
            End::Present(_)
                if self
                    .real_workdir()
                    .is_some_and(|dir| rest_below(&dir, &lookup.path).is_some()) => {}
            End::Present(_) => {
                self.policy.git.kept.insert(lookup.path.clone(), ());
                self.policy.protected.insert(lookup.path, ());
            }
            End::Missing { first } => self.watch_for(&lookup.path, first, false),
            End::Blocked { first, .. } => {
                self.refuse_if_openable(parent(&first).unwrap_or(&first))?
            }
        }
        Ok(())
    }

    /// Refuses unless `path` will lead to the same directory after the command.
    fn check_symlinks_to(&mut self, path: &Path) -> Result<()> {
        match self.lookup_configured(GIT_PATH, path).end {
            End::Blocked { first, .. } => self.refuse_if_openable(parent(&first).unwrap_or(&first)),
            _ => Ok(()),
        }
    }

    fn watch_for(&mut self, path: &Path, first: PathBuf, is_never_legitimate: bool) {
        if self.policy.view.can_replace(&first) {
            self.sources.insert(first.clone(), ());
            self.policy.git.absent.insert(
                path.into(),
                Absent {
                    first,
                    is_never_legitimate,
                },
            );
        }
    }

    fn refuse_if_openable(&self, dir: &Path) -> Result<()> {
        let is_owned = matches!(self.host.files.entry(dir), Entry::Present(meta) if meta.owner == self.host.caller.uid);
        if is_owned && self.policy.view.can_write(dir) {
            Err(GitError::Closed(dir.into()).into())
        } else {
            Ok(())
        }
    }
}

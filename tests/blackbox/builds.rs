//! The `build` preset, private caches, git protection and hidden patterns.

mod caches;
mod git;
mod git_audit;
mod git_layouts;
mod hints;
mod lived_in;
mod patterns;
mod surroundings;
mod tools;

use crate::support::*;

const BUILD: &[&str] = &["--preset", "build"];

impl Home {
    /// Keeps the private caches in the fake HOME, and away from those of other tests.
    fn with_state(self) -> Home {
        self.mkdir("~/.local/state");
        self
    }

    /// The sandboxes' directories on disk.
    fn stores(&self) -> Vec<std::path::PathBuf> {
        let entries = std::fs::read_dir(self.path("~/.local/state/bellglass")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Gives git an identity, and makes the working directory a repository with one commit.
    fn with_repository(self) -> Home {
        let config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
                      [protocol \"file\"]\nallow = always\n";
        self.write("~/.gitconfig", config);
        self.write("sub/file", "one\n");
        self.outside("git init -q && git add -A && git commit -qm first")
            .ok();
        self.with_state()
    }

    /// Like `inside_with`, from another working directory.
    #[track_caller]
    fn inside_at(&self, dir: &str, flags: &[&str], script: &str) -> Ran {
        self.sandboxed(flags, script)
            .current_dir(self.path(dir))
            .run()
    }
}

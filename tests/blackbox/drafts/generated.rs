//! Generated sequences of operations give the same tree through a draft as they do directly.

use super::DRAFT;
use crate::support::*;

const NAMES: [&str; 5] = ["a", "dir", "deep", "'s p'", "\"$(printf 'n\\n\\377')\""];
/// `X` and `Y` are paths. Perl's `rename` does not fall back to a copy.
const OPERATIONS: [&str; 16] = [
    "echo $N >> X",
    "printf $N > X",
    "printf '\\0'$N > X",
    "mkdir -p X",
    "mkdir -p X && echo $N > X/a",
    "rm -rf X",
    "rm -rf X; mkdir X",
    "rm -rf X; echo $N > X",
    "rm -rf X; ln -s nowhere X",
    "perl -e 'rename shift, shift' X Y",
    "perl -e 'rename shift, shift' dir Y",
    "cp -a X .copy && mv -T .copy Y",
    "chmod 755 X",
    "chmod 500 X",
    "rm -f X; mkfifo X && chmod 0 X",
    "true >> X",
];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    fn path(&mut self) -> String {
        Vec::from_iter((0..=self.below(5) / 2).map(|_| NAMES[self.below(NAMES.len())])).join("/")
    }

    fn script(&mut self) -> String {
        let mut step = |_| {
            let operation = OPERATIONS[self.below(OPERATIONS.len())]
                .replace('X', &self.path())
                .replace('Y', &self.path());
            // Opening a named pipe would wait.
            format!(
                "N={}; find . -type p -delete; {operation}\n",
                self.below(1000)
            )
        };
        format!(
            "exec 2>/dev/null\n{}true",
            (0..12).map(&mut step).collect::<String>()
        )
    }
}

#[test]
fn apply_gives_the_direct_tree_the_patch_its_files_and_undo_the_first() {
    if !have_tools(&["perl", "git"]) {
        return;
    }
    let rounds =
        std::env::var("BELLGLASS_TEST_ROUNDS").map_or(30, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let (home, mut random) = (Home::new().with_files(), Random(seed));
        home.outside(&random.script()).ok();
        home.outside("cp -a . ../direct; cp -a . ../patched").ok();
        let before = home.tree(".");
        for script in [random.script(), random.script()] {
            println!("seed {seed}:\n{script}");
            home.outside(&format!("cd ../direct\n{script}")).ok();
            home.inside_with(DRAFT, &script).quiet();
        }
        assert_eq!(home.tree("."), before);
        let patch = format!(
            "{} draft diff d > ../patch; cd ../patched; chmod -R u+w .; find . -type p -delete; find . -mindepth 1 -depth -type d -empty -delete
             git apply --allow-empty --whitespace=nowarn ../patch",
            text(binary())
        );
        home.outside(&patch).ok();
        let files = |dir| {
            home.outside(&format!(
                "cd {dir}; (find . -type l; find . -type f -exec cksum {{}} +) | sort | cat -v"
            ))
            .stdout
        };
        assert_eq!(files("../patched"), files("../direct"));

        home.call("draft apply d").ok();
        assert_eq!(home.tree("."), home.tree("../direct"));
        if home.tree(".") != before {
            home.call("undo").ok();
            assert_eq!(home.tree("."), before);
        }
    }
}

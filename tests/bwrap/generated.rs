//! Argument lists drawn from a seed. BELLGLASS_TEST_BWRAP_SEEDS=N tries more of them.

use crate::support::*;

const DESTS: &[&str] = &[
    "/x", "/y", "/z", "/x/p", "/x/q", "/y/p", "/x/p/q", "/z/sub", "/z/one", "/w/v/u", "t", "/s/",
    "//r/./p", "/x/../o", "'/a b'", "/n1", "/n2/m", "/n3", "/n4/m", "/n5", "/n6/m/l",
];
const SOURCES: &[&str] = &["a", "b", "file", "link", "a/sub", "$PWD/a/one", "up"];
const MODES: &[&str] = &[
    "0700", "755", "1777", "0750", "0705", "0500", "2775", "0644",
];

/// In these, a word in capitals stands for a value to draw.
const TREE: &[&str] = &[
    "--bind SOURCE DEST",
    "--ro-bind SOURCE DEST",
    "--dev-bind SOURCE DEST",
    "--bind-try SOURCE DEST",
    "--ro-bind-try missing DEST",
    "--dev-bind-try /dev/null DEST",
    "--bind-fd FD UNUSED",
    "--ro-bind-fd FD UNUSED",
    "--tmpfs DEST",
    "--perms MODE --tmpfs DEST",
    "--size 65536 --tmpfs DEST",
    "--tmpfs /ro --remount-ro /ro",
    "--dir DEST",
    "--perms MODE --dir DEST",
    "--file FD DEST",
    "--perms MODE --file FD DEST",
    "--bind-data FD DEST",
    "--perms MODE --ro-bind-data FD DEST",
    "--symlink DEST DEST",
    "--dir /x --chmod MODE /x",
    "--dev DEST",
    "--proc DEST",
    "--unshare-ipc --mqueue UNUSED",
    "--overlay-src /usr/share/base-files --tmp-overlay DEST",
];
const PROCESS: &[&str] = &[
    "--unshare-all",
    "--share-net",
    "--unshare-user",
    "--unshare-user-try",
    "--unshare-pid",
    "--unshare-pid --as-pid-1",
    "--unshare-net",
    "--unshare-cgroup",
    "--unshare-uts --hostname inside",
    "--unshare-user --uid 0",
    "--unshare-user --uid 7 --gid 8",
    "--unshare-user --disable-userns",
    "--cap-drop ALL",
    "--cap-add CAP_DAC_OVERRIDE",
    "--cap-drop CAP_CHOWN",
    "--clearenv",
    "--setenv A DEST",
    "--setenv HOME DEST",
    "--unsetenv HOME",
    "--chdir /usr",
    "--new-session",
    "--die-with-parent",
    "--sync-fd FD",
    "--block-fd FD",
    "--level-prefix",
];

/// SplitMix64, so that a seed means the same list for good.
struct Draw(u64);

impl Draw {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }
}

fn script(seed: u64) -> String {
    let mut draw = Draw(seed);
    let (mut words, mut next_fd) = (vec!["look $BASE".to_owned()], 20);
    for _ in 0..2 + draw.below(12) {
        let table = if draw.below(5) < 3 { TREE } else { PROCESS };
        for word in draw.one_of(table).split(' ') {
            words.push(match word {
                "SOURCE" => draw.one_of(SOURCES).into(),
                "DEST" => draw.one_of(DESTS).into(),
                "UNUSED" => format!("{}{}", draw.one_of(&["/", "/x/", "/w/v/"]), words.len()),
                "MODE" => draw.one_of(MODES).into(),
                "FD" => {
                    next_fd += 1;
                    format!("{next_fd} {next_fd}<data")
                }
                _ => word.into(),
            });
        }
    }
    format!(
        r#"{}; echo "exit $?"; find . -printf '%p %y %m %l\n' | sort"#,
        words.join(" ")
    )
}

fn compare_seeds(who: &[Who], first: u64) {
    let (Some(pair), Some(who)) = (Pair::new(), Pair::callers(who).next()) else {
        return;
    };
    let count =
        std::env::var("BELLGLASS_TEST_BWRAP_SEEDS").map_or(60, |count| count.parse().unwrap());
    let results: Vec<_> = (first..first + count)
        .map(|seed| pair.compare(who, &script(seed)))
        .collect();
    let faults: Vec<_> = results
        .iter()
        .filter_map(|result| result.clone().err())
        .collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    let started = results
        .iter()
        .flatten()
        .filter(|output| output.contains("\nexit 0\n"))
        .count();
    assert!(
        started * 2 > results.len(),
        "only {started} of {count} lists started a sandbox"
    );
}

#[test]
fn as_root() {
    compare_seeds(ROOT, 0);
}

#[test]
fn as_an_ordinary_user() {
    compare_seeds(USER, 1 << 32);
}

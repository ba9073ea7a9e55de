//! The README and the manual say what the product does.
//!
//! - A `toml` block must be accepted as a config file. Mark other TOML `toml ignore`.
//! - A `console` block is run in a fresh fake HOME. A line that starts with `$ ` is a command, which must exit 0 unless
//!   it ends in `# exits N`. Other lines must appear in its output, in order. `…` and `...` match anything, and
//!   `/home/you` and `/home/you/project` stand for HOME and the working directory.
//! - An `sh` block is not run, but the flags that it gives to bellglass must exist.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;
use crate::usage::SETTING_FLAGS;

struct Block {
    place: String,
    text: String,
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs"].into_iter().flat_map(|directory| fs::read_dir(checkout().join(directory)).unwrap());
    files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

fn blocks(language: &str) -> Vec<Block> {
    let mut found = Vec::new();
    for page in pages() {
        let content = fs::read_to_string(&page).unwrap();
        let mut lines = content.lines().enumerate();
        while let Some((number, fence)) = lines.find(|(_, line)| line.trim_start().starts_with("```")) {
            let (indent, tag) = fence.split_once("```").unwrap();
            let body = lines.by_ref().map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
            let text = body.take_while(|line| *line != "```").map(|line| format!("{line}\n")).collect();
            if tag == language {
                found.push(Block { place: format!("{}:{}", page.display(), number + 1), text });
            }
        }
    }
    assert!(!found.is_empty(), "no {language} block was found");
    found
}

/// Reports every faulty block at once.
fn check_each(language: &str, check: impl Fn(&str) -> Result<(), String>) {
    let fault = |block: Block| check(&block.text).err().map(|fault| format!("{}: {fault}", block.place));
    let faults: Vec<_> = blocks(language).into_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn toml_blocks_are_valid_config_files() {
    let home = Home::new();
    check_each("toml", |text| {
        bellglass::Settings::from_file(home.write("example.toml", text)).map(drop).map_err(|error| error.to_string())
    });
}

struct Step {
    command: String,
    expected: Vec<String>,
}

fn steps(transcript: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in transcript.replace("\\\n", "").lines() {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step { command: command.to_owned(), expected: Vec::new() }),
            None => steps.last_mut().expect("a transcript starts with a command").expected.push(line.to_owned()),
        }
    }
    steps
}

impl Step {
    fn check(&self, output: &str, status: &str) -> Result<(), String> {
        let wanted = self.command.rsplit_once("# exits ").map_or("0", |(_, status)| status.trim());
        if status != wanted {
            return Err(format!("`{}` exits {status}:\n{output}", self.command));
        }
        // Columns move with the length of the paths.
        let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (expected, printed) = (squeeze(&self.expected.join("…").replace("...", "…")), squeeze(output));
        let mut rest = printed.as_str();
        for piece in expected.split('…').map(str::trim) {
            rest = rest.split_once(piece).ok_or(format!("`{}` does not print {piece:?}:\n{output}", self.command))?.1;
        }
        Ok(())
    }
}

fn run_transcript(transcript: &str) -> Result<(), String> {
    let home = Home::new().with_env("PATH", format!("{}:{PATH}", text(binary().parent().unwrap())));
    let stand_ins = [("/home/you/project", home.abs("")), ("/home/you", home.abs("~"))];
    let steps = steps(transcript);
    let script: String = steps.iter().map(|step| format!("{}\nprintf '\\036%s\\035' $?\n", step.command)).collect();
    let script = stand_ins.iter().fold(script, |script, (shown, real)| script.replace(shown, real));
    let ran = home.command("bash").args(["-c", &format!("exec 2>&1\n{script}")]).run();
    let output = stand_ins.iter().fold(ran.stdout, |output, (shown, real)| output.replace(real, shown));
    let mut results = output.split('\x1d').filter_map(|result| result.split_once('\x1e'));
    steps.iter().try_for_each(|step| {
        let (output, status) = results.next().ok_or(format!("the shell ended at `{}`:\n{output}", step.command))?;
        step.check(output, status)
    })
}

#[test]
fn console_blocks_run_as_shown() {
    if have_tools(&["bash"]) {
        assert!(run_transcript("$ echo one\ntwo\n").is_err() && run_transcript("$ false\n").is_err());
        check_each("console", run_transcript);
    }
}

#[test]
fn sh_blocks_use_flags_that_exist() {
    let home = Home::new();
    check_each("sh", |text| {
        for line in text.replace("\\\n", "").lines() {
            let words: Vec<_> =
                line.split_whitespace().skip_while(|word| !word.ends_with("bellglass")).skip(1).collect();
            let subcommand = match words[..] {
                ["session", _, ..] => &words[..2],
                ["run" | "explain" | "doctor", ..] => &words[..1],
                _ => continue,
            };
            let help = home.bellglass(subcommand).arg("--help").run();
            let own = words.iter().take_while(|word| !["--", "|", "&&", "#"].contains(word));
            for flag in own.filter(|word| word.starts_with("--")).map(|word| word.split('=').next().unwrap()) {
                if !help.ok().split([' ', '\n', '[']).any(|word| word == flag) {
                    return Err(format!("{subcommand:?} has no {flag}"));
                }
            }
        }
        Ok(())
    });
}

#[test]
fn links_between_pages_resolve() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            if !target.contains(':') && !page.parent().unwrap().join(target).exists() {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn manual_names_every_setting_and_every_hidden_store() {
    let [settings, policy] =
        ["settings", "policy"].map(|page| fs::read_to_string(checkout().join(format!("docs/{page}.md"))).unwrap());
    for flag in SETTING_FLAGS.split_whitespace() {
        assert!(settings.contains(flag), "{flag}");
    }
    for store in crate::hidden::STORES.split_whitespace() {
        assert!(policy.contains(store.trim_end_matches('/').rsplit('/').next().unwrap()), "{store}");
    }
}

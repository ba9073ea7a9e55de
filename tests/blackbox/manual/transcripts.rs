//! A `console` block is run in a fresh fake HOME. A line that starts with `$ ` is a command, which must exit 0 unless
//! it ends in `# exits N`. Other lines must appear in its output, in order. `…` and `...` match anything, and
//! `/home/you` and `/home/you/project` stand for HOME and the working directory.

use super::check_each;
use crate::support::*;

struct Step {
    command: String,
    expected: Vec<String>,
}

fn steps(transcript: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in transcript.replace("\\\n", "").lines() {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step {
                command: command.to_owned(),
                expected: Vec::new(),
            }),
            None => steps
                .last_mut()
                .expect("a transcript starts with a command")
                .expected
                .push(line.to_owned()),
        }
    }
    steps
}

impl Step {
    fn check(&self, output: &str, status: &str) -> Result<(), String> {
        let wanted = self
            .command
            .rsplit_once("# exits ")
            .map_or("0", |(_, status)| status.trim());
        if status != wanted {
            return Err(format!("`{}` exits {status}:\n{output}", self.command));
        }
        // Columns move with the length of the paths.
        let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (expected, printed) = (
            squeeze(&self.expected.join("…").replace("...", "…")),
            squeeze(output),
        );
        let mut rest = printed.as_str();
        for piece in expected.split('…').map(str::trim) {
            rest = rest
                .split_once(piece)
                .ok_or(format!(
                    "`{}` does not print {piece:?}:\n{output}",
                    self.command
                ))?
                .1;
        }
        Ok(())
    }
}

fn run_transcript(transcript: &str) -> Result<(), String> {
    let home = Home::new().with_env(
        "PATH",
        format!("{}:{PATH}", text(binary().parent().unwrap())),
    );
    let stand_ins = [
        ("/home/you/project", home.abs("")),
        ("/home/you", home.abs("~")),
    ];
    let steps = steps(transcript);
    let script: String = steps
        .iter()
        .map(|step| format!("{}\nprintf '\\036%s\\035' $?\n", step.command))
        .collect();
    let script = stand_ins
        .iter()
        .fold(script, |script, (shown, real)| script.replace(shown, real));
    let ran = home
        .command("bash")
        .args(["-c", &format!("exec 2>&1\n{script}")])
        .run();
    let output = stand_ins.iter().fold(ran.stdout, |output, (shown, real)| {
        output.replace(real, shown)
    });
    let mut results = output
        .split('\x1d')
        .filter_map(|result| result.split_once('\x1e'));
    steps.iter().try_for_each(|step| {
        let (output, status) = results
            .next()
            .ok_or(format!("the shell ended at `{}`:\n{output}", step.command))?;
        step.check(output, status)
    })
}

#[test]
fn console_blocks_run_as_shown() {
    if have_tools(&["bash"]) {
        assert!(
            run_transcript("$ echo one\ntwo\n").is_err() && run_transcript("$ false\n").is_err()
        );
        check_each("console", run_transcript);
    }
}

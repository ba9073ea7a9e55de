//! `bellglass completions` and `bellglass man`, both made from the definition of the command line.

use std::io;

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use clap_mangen::Man;

use super::output::print;
use crate::error::{Error, Result};

const CLOSING_SECTIONS: &str = r#".SH "EXIT STATUS"
The command's own, or 128 plus the signal that ended it.
124 after a timeout, 125 if bellglass failed or was misused, 126 if the command is not executable, 127 if it was not found.
.SH FILES
.TP
$XDG_CONFIG_HOME/bellglass/config.toml
Settings as TOML. A key is its flag with underscores; those of lists are
binds, hide_patterns, devices, allow_hosts and relays.
"#;

pub(super) fn define_completions(command: Command) -> Command {
    let shell = Arg::new("shell")
        .value_name("SHELL")
        .required(true)
        .ignore_case(true)
        .value_parser(value_parser!(Shell));
    command
        .about("Print a shell's completion script")
        .arg(shell)
}

pub(super) fn completions(matches: &ArgMatches, mut definition: Command) -> Result<u8> {
    let mut script = Vec::new();
    if let Some(&shell) = matches.get_one::<Shell>("shell") {
        clap_complete::generate(shell, &mut definition, "bellglass", &mut script);
    }
    print(script).map(|()| 0)
}

pub(super) fn define_man(command: Command) -> Command {
    command.about("Print the manual page, as roff")
}

pub(super) fn man(definition: Command) -> Result<u8> {
    print(page(definition).map_err(Error::during("render the manual"))?).map(|()| 0)
}

/// Renders a single page, which lists the settings once, under `run`.
fn page(definition: Command) -> io::Result<Vec<u8>> {
    let mut whole = definition.disable_help_subcommand(true);
    whole.build();
    let (mut page, top) = (Vec::new(), Man::new(whole.clone()));
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    let mut pending: Vec<_> = whole.get_subcommands().cloned().collect();
    while !pending.is_empty() {
        let mut command = pending.remove(0);
        if command.has_subcommands() {
            pending.splice(0..0, command.get_subcommands().cloned());
        } else {
            let usage = command.render_usage().to_string().replace("Usage: ", "");
            page.extend(
                format!(
                    ".TP\n.B {usage}\n{}\n",
                    command.get_about().unwrap_or_default()
                )
                .bytes(),
            );
        }
    }
    if let Some(run) = whole.find_subcommand("run") {
        Man::new(run.clone()).render_options_section(&mut page)?;
    }
    page.extend(CLOSING_SECTIONS.bytes());
    Ok(page)
}

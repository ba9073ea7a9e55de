//! `bellglass preset`.

use clap::{Arg, ArgMatches, Command};

use super::output::print;
use crate::error::Result;
use crate::settings::presets::{PresetFile, names};

pub(super) fn define(command: Command) -> Command {
    command
        .about("List the presets, or print one")
        .subcommand_required(true)
        .subcommands([
            Command::new("list").about("List the built-in presets and your own"),
            Command::new("show")
                .about("Print a preset's file")
                .arg(Arg::new("name").value_name("NAME").required(true)),
        ])
}

pub(super) fn run(matches: &ArgMatches) -> Result<u8> {
    if let Some(name) = matches
        .subcommand_matches("show")
        .and_then(|show| show.get_one::<String>("name"))
    {
        return print(PresetFile::named(name)?.content).map(|()| 0);
    }
    for name in names() {
        let description = PresetFile::named(&name)
            .and_then(|file| file.description())
            .unwrap_or_else(|error| error.to_string());
        print(format!(
            "{:10} {description}\n",
            name.escape_debug().to_string()
        ))?;
    }
    Ok(0)
}

//! Walks the arguments and gives each option its effect.

use std::ffi::{OsStr, OsString};
use std::mem::take;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::diagnostics::Printer;
use super::fd::Inherited;
use super::invocation::{Entry, EntryKind, Invocation, Writes};
use super::misuse::{Misuse, NoLaunch};
use super::options::{self, DEBUG_OPTION, Effect, OptionSpec, Shape};
use super::values;

/// For the command line and all `--args` together.
const MAX_ARGUMENTS: usize = 9000;
const MAX_ARGUMENT_FILE_BYTES: usize = 64 << 20;

/// The parser's input and output, which a fuzzer replaces.
pub(super) trait ParserIo {
    fn descriptor(&mut self, number: RawFd) -> Inherited;
    /// Reads a descriptor to its end, or to somewhat past `limit`.
    fn read(&mut self, number: RawFd, limit: usize) -> nix::Result<Vec<u8>>;
    fn has_selinux(&self) -> bool;
    fn warn(&mut self, line: &[u8]);
}

pub(super) struct Parser<'caller> {
    pub(super) invocation: Invocation,
    pub(super) printer: Printer,
    caller: &'caller mut dyn ParserIo,
    counted: usize,
    in_file: bool,
    has_only_filter: bool,
    next_mode: Option<u32>,
    next_size: Option<u64>,
    next_layers: Vec<OsString>,
}

impl<'caller> Parser<'caller> {
    pub(super) fn new(invocation: Invocation, caller: &'caller mut dyn ParserIo) -> Self {
        Self {
            invocation,
            printer: Printer::default(),
            caller,
            counted: 0,
            in_file: false,
            has_only_filter: false,
            next_mode: None,
            next_size: None,
            next_layers: Vec::new(),
        }
    }

    pub(super) fn parse(&mut self, mut args: Vec<OsString>) -> Result<(), NoLaunch> {
        let command_length = self.options(&args)?.len();
        self.invocation.setup.command = args.split_off(args.len() - command_length);
        Ok(())
    }

    /// Takes the options off the front of `args`, and gives the rest.
    fn options<'args>(
        &mut self,
        mut args: &'args [OsString],
    ) -> Result<&'args [OsString], NoLaunch> {
        self.counted += args.len();
        if self.counted > MAX_ARGUMENTS {
            return Err(Misuse::TooManyArguments {
                limit: MAX_ARGUMENTS,
            }
            .into());
        }
        while let Some((name, rest)) = args
            .split_first()
            .filter(|(name, _)| name.as_bytes().starts_with(b"-"))
        {
            args = rest;
            if name == "--" {
                break;
            }
            let effect = match options::find(name) {
                Some(spec) => {
                    let operands =
                        args.split_off(..spec.arity())
                            .ok_or(Misuse::MissingOperands {
                                option: spec.name,
                                arity: spec.arity(),
                            })?;
                    self.apply(spec, operands)?;
                    Some(spec.effect)
                }
                None => {
                    check_debug_option(name)?;
                    None
                }
            };
            self.check_preparations(effect)?;
        }
        if self.next_layers.is_empty() {
            Ok(args)
        } else {
            Err(Misuse::UnusedLayers.into())
        }
    }

    /// What prepares an option must be used by the very next one.
    fn check_preparations(&self, last: Option<Effect>) -> Result<(), Misuse> {
        let is_modifier = matches!(last, Some(Effect::Perms | Effect::Size));
        if !is_modifier && self.next_mode.is_some() {
            Err(Misuse::Rule(
                "--perms must be followed by an option that creates a file",
            ))
        } else if !is_modifier && self.next_size.is_some() {
            Err(Misuse::Rule("--size must be followed by --tmpfs"))
        } else if !self.next_layers.is_empty() && !matches!(last, Some(Effect::OverlaySource)) {
            Err(Misuse::UnusedLayers)
        } else {
            Ok(())
        }
    }

    fn apply(&mut self, spec: &'static OptionSpec, operands: &[OsString]) -> Result<(), NoLaunch> {
        match spec.effect {
            Effect::Help => return Err(NoLaunch::Help),
            Effect::Version => return Err(NoLaunch::Version),
            Effect::Arguments => return self.read_arguments(&operands[0]),
            Effect::LevelPrefix => self.printer.shows_level = true,
            Effect::Flag(set) => set(&mut self.invocation),
            Effect::Tree(shape) => {
                let kind = self.kind(shape, spec.name, operands)?;
                self.invocation.entries.push(Entry {
                    dest: operands[operands.len() - 1].clone(),
                    kind,
                });
            }
            _ => {
                self.check_repetition(spec)?;
                self.store(spec, operands)?;
            }
        }
        Ok(())
    }

    fn check_repetition(&mut self, spec: &'static OptionSpec) -> Result<(), Misuse> {
        let setup = &mut self.invocation.setup;
        let refuse_if = |is_broken, rule| {
            if is_broken {
                Err(Misuse::Rule(rule))
            } else {
                Ok(false)
            }
        };
        let replaces = match spec.effect {
            Effect::Descriptor(slot) => slot(setup).is_some(),
            Effect::Text(slot) | Effect::Label(slot) => slot(setup).is_some(),
            Effect::Id(_, slot) => slot(setup).is_some(),
            Effect::OnlyFilter if self.has_only_filter => true,
            Effect::OnlyFilter => refuse_if(
                !setup.filters.is_empty(),
                "--seccomp cannot be combined with --add-seccomp-fd",
            )?,
            Effect::AddFilter => refuse_if(
                self.has_only_filter,
                "--add-seccomp-fd cannot be combined with --seccomp",
            )?,
            Effect::Argv0 => refuse_if(setup.argv0.is_some(), "--argv0 used multiple times")?,
            Effect::Perms => refuse_if(
                self.next_mode.is_some(),
                "--perms given twice for the same action",
            )?,
            Effect::Size => refuse_if(
                self.next_size.is_some(),
                "--size given twice for the same action",
            )?,
            _ => false,
        };
        if replaces {
            self.caller.warn(&self.printer.warning(&format!(
                "Only the last {} option will take effect",
                spec.name
            )));
        }
        Ok(())
    }

    fn store(&mut self, spec: &'static OptionSpec, operands: &[OsString]) -> Result<(), Misuse> {
        let (setup, caller, value) = (&mut self.invocation.setup, &mut *self.caller, &operands[0]);
        match spec.effect {
            Effect::Descriptor(slot) => *slot(setup) = Some(descriptor(caller, value)?),
            Effect::Label(_) if !caller.has_selinux() => {
                return Err(Misuse::Rule("labeling not supported on this system"));
            }
            Effect::Text(slot) | Effect::Label(slot) => *slot(setup) = Some(value.clone()),
            Effect::Id(what, slot) => {
                *slot(setup) = Some(values::identifier(value, what)?.unsigned_abs())
            }
            Effect::Argv0 => setup.argv0 = Some(value.clone()),
            Effect::SetVariable => setup
                .environment
                .set(values::variable(value, "setenv")?, &operands[1]),
            Effect::UnsetVariable => setup
                .environment
                .unset(values::variable(value, "unsetenv")?),
            Effect::LockFile => setup.lock_files.push(value.clone()),
            Effect::OnlyFilter => {
                (setup.filters, self.has_only_filter) = (vec![descriptor(caller, value)?], true)
            }
            Effect::AddFilter => setup.filters.push(descriptor(caller, value)?),
            Effect::AddCapability => setup.capabilities |= values::capabilities(value)?,
            Effect::DropCapability => setup.capabilities &= !values::capabilities(value)?,
            Effect::Perms => self.next_mode = Some(values::mode(value, spec.name)?),
            Effect::Size => self.next_size = Some(values::size(value)?),
            Effect::OverlaySource => self.next_layers.push(value.clone()),
            Effect::Help
            | Effect::Version
            | Effect::Arguments
            | Effect::LevelPrefix
            | Effect::Flag(_)
            | Effect::Tree(_) => {}
        }
        setup.set_capabilities |=
            matches!(spec.effect, Effect::AddCapability | Effect::DropCapability);
        Ok(())
    }

    fn kind(
        &mut self,
        shape: Shape,
        option: &'static str,
        operands: &[OsString],
    ) -> Result<EntryKind, Misuse> {
        let first = &operands[0];
        let mut mode_or = |default| self.next_mode.take().unwrap_or(default);
        Ok(match shape {
            Shape::Bind(flags) => EntryKind::Bind {
                source: first.clone(),
                flags,
                optional: false,
            },
            Shape::BindIfThere(flags) => EntryKind::Bind {
                source: first.clone(),
                flags,
                optional: true,
            },
            Shape::BindDescriptor(flags) => {
                let number = values::identifier(first, "fd")?;
                EntryKind::BindDescriptor {
                    number,
                    fd: self.caller.descriptor(number),
                    flags,
                }
            }
            Shape::Data(flags) => EntryKind::Data {
                fd: descriptor(self.caller, first)?,
                mode: mode_or(0o600),
                flags,
            },
            Shape::File => EntryKind::File {
                fd: descriptor(self.caller, first)?,
                mode: mode_or(0o666),
            },
            Shape::Overlay => self.overlay(
                option,
                Writes::Kept {
                    files: first.clone(),
                    work: operands[1].clone(),
                },
            )?,
            Shape::TemporaryOverlay => self.overlay(option, Writes::Discarded)?,
            Shape::ReadOnlyOverlay => self.overlay(option, Writes::Refused)?,
            Shape::Proc => EntryKind::Proc,
            Shape::Dev => EntryKind::Dev,
            Shape::Mqueue => EntryKind::Mqueue,
            Shape::Tmpfs => EntryKind::Tmpfs {
                mode: mode_or(0o755),
                size: self.next_size.take(),
            },
            Shape::Dir => EntryKind::Dir {
                mode: mode_or(0o755),
            },
            Shape::Symlink => EntryKind::Symlink {
                target: first.clone(),
            },
            Shape::Chmod => EntryKind::Chmod {
                mode: values::mode(first, option)?,
            },
            Shape::RemountReadOnly => EntryKind::RemountReadOnly,
        })
    }

    fn overlay(&mut self, option: &'static str, writes: Writes) -> Result<EntryKind, Misuse> {
        let (needed, count) = if matches!(writes, Writes::Refused) {
            (2, "two")
        } else {
            (1, "one")
        };
        if self.next_layers.len() < needed {
            return Err(Misuse::TooFewLayers { option, count });
        }
        Ok(EntryKind::Overlay {
            lower: take(&mut self.next_layers),
            writes,
        })
    }

    /// Only options count in such a file; what follows them is dropped.
    fn read_arguments(&mut self, fd: &OsStr) -> Result<(), NoLaunch> {
        if self.in_file {
            return Err(Misuse::Rule("--args not supported in arguments file").into());
        }
        let content = self
            .caller
            .read(values::identifier(fd, "fd")?, MAX_ARGUMENT_FILE_BYTES);
        let content = content.map_err(Misuse::UnreadableArguments)?;
        let args: Vec<_> = split_arguments(&content).take(MAX_ARGUMENTS).collect();
        if content.len() > MAX_ARGUMENT_FILE_BYTES && args.len() < MAX_ARGUMENTS {
            return Err(Misuse::UnreadableArguments(Errno::EFBIG).into());
        }
        self.in_file = true;
        self.options(&args)?;
        self.in_file = false;
        Ok(())
    }
}

/// The last argument needs no NUL after it.
pub(super) fn split_arguments(content: &[u8]) -> impl Iterator<Item = OsString> {
    let terminated = content.split_inclusive(|byte| *byte == 0);
    terminated
        .map(|argument| OsStr::from_bytes(argument.strip_suffix(b"\0").unwrap_or(argument)).into())
}

fn descriptor(caller: &mut dyn ParserIo, text: &OsStr) -> Result<Inherited, Misuse> {
    values::identifier(text, "fd").map(|number| caller.descriptor(number))
}

/// Callers' tests ask for the code that stands in for `openat2`. Every kernel that we run on has that call.
fn check_debug_option(name: &OsStr) -> Result<(), Misuse> {
    match name.as_bytes().strip_prefix(DEBUG_OPTION) {
        Some(b"force-openat-fallback") => Ok(()),
        Some(value) => Err(Misuse::UnknownDebugOption(OsStr::from_bytes(value).into())),
        None => Err(Misuse::UnknownOption(name.into())),
    }
}

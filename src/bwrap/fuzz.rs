//! The parser's entry for a fuzzer. It touches no descriptor and starts nothing.

use std::os::fd::RawFd;

use super::diagnostics::Diagnostic;
use super::fd::Inherited;
use super::invocation::Invocation;
use super::misuse::NoLaunch;
use super::parse::{self, Parser, ParserIo};

/// Parses `data` as NUL-separated arguments. What follows a byte 0xff is the content of every `--args` descriptor.
pub(crate) fn fuzz(data: &[u8]) {
    struct FakeIo<'data>(&'data [u8]);

    impl ParserIo for FakeIo<'_> {
        fn descriptor(&mut self, _: RawFd) -> Inherited {
            Inherited::new(None)
        }

        fn read(&mut self, _: RawFd, _: usize) -> nix::Result<Vec<u8>> {
            Ok(self.0.into())
        }

        fn has_selinux(&self) -> bool {
            true
        }

        fn warn(&mut self, line: &[u8]) {
            assert!(line.ends_with(b"\n"));
        }
    }

    let mut parts = data.splitn(2, |byte| *byte == 0xff);
    let args = parse::split_arguments(parts.next().unwrap_or_default()).collect();
    let mut caller = FakeIo(parts.next().unwrap_or_default());
    let mut parser = Parser::new(Invocation::default(), &mut caller);
    match parser
        .parse(args)
        .and_then(|()| parser.invocation.complete())
    {
        Ok(()) => assert!(!parser.invocation.setup.command.is_empty()),
        Err(NoLaunch::Misuse(misuse)) => assert!(!Diagnostic::from(misuse).0.is_empty()),
        Err(NoLaunch::NoCommand | NoLaunch::Help | NoLaunch::Version) => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::options::OPTIONS;

    fn word() -> impl Strategy<Value = Vec<u8>> {
        let option = prop::sample::select(
            OPTIONS
                .iter()
                .map(|spec| spec.name.into())
                .collect::<Vec<Vec<u8>>>(),
        );
        prop_oneof![4 => option, 4 => Just(b"5".into()), 1 => Just(vec![0xff]), 1 => any::<Vec<u8>>()]
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]
        #[test]
        fn any_arguments_give_a_command_or_a_diagnostic(words in prop::collection::vec(word(), 0..12)) {
            super::fuzz(&words.join(&0));
        }
    }
}

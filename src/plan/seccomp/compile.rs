//! Turns rules into BPF: a choice of ABI, a binary search for the call's number, then seccompiler's argument tests.
//!
//! The program's length and its depth add to every launch: the kernel runs it on each number to cache the calls that
//! are always allowed. It can cache only those whose path through the program reads no argument.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use nix::errno::Errno;
use seccompiler::{BpfProgram, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::rule::{Arg, SyscallRule};
use super::syscalls::Abi;

const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
/// x32 programs enter as x86-64, with this added to each number.
const FIRST_X32_NUMBER: u32 = 0x4000_0000;
/// Up to this many single numbers are compared one by one, which takes half the instructions of a search.
const LONGEST_CHAIN: usize = 4;

/// What the filter does with a call that a rule matches.
#[derive(Clone, Copy, Default)]
pub(crate) enum FilterAction {
    #[default]
    Errno,
    /// Sends a seccomp notification, and the supervisor decides.
    Notify,
}

/// The program that stops what `rules` list, on both of this machine's ABIs.
pub(crate) fn compile<'a>(
    rules: impl IntoIterator<Item = &'a SyscallRule<'a>>,
    verdict: FilterAction,
) -> Vec<sock_filter> {
    compile_for(
        Abi::OF_THIS_MACHINE,
        &rules.into_iter().collect::<Vec<_>>(),
        verdict,
    )
}

pub(crate) fn compile_for(
    abis: [Abi; 2],
    rules: &[&SyscallRule<'_>],
    on_match: FilterAction,
) -> Vec<sock_filter> {
    let mut program = BpfBuilder {
        on_match,
        ..BpfBuilder::default()
    };
    let unknown_abi = program.push(ret(libc::SECCOMP_RET_KILL_PROCESS));
    let allow = program.verdict(&[]);
    let tables = abis.map(|abi| (abi, ranges(&mut program, abi, rules, allow)));
    let mut otherwise = unknown_abi;
    for (abi, ranges) in tables.iter().rev() {
        let search = program.search(ranges, allow);
        let table = program.load(NUMBER_OFFSET, search);
        otherwise = program.branch(BPF_JEQ, abi.audit_arch(), table, otherwise);
    }
    program.load(ARCH_OFFSET, otherwise);
    program.reversed.reverse();
    program.reversed
}

/// The arguments with which a call is refused, and the error.
type Denial<'a> = (&'a [Arg], Errno);

/// Consecutive numbers that share a verdict.
#[derive(Clone, Copy)]
struct NumberRange {
    first: u32,
    last: u32,
    verdict: Label,
}

/// Divides all numbers into ranges, in order, and writes the verdicts that they lead to.
fn ranges<'a>(
    program: &mut BpfBuilder<'a>,
    abi: Abi,
    rules: &[&SyscallRule<'a>],
    allow: Label,
) -> Vec<NumberRange> {
    let mut calls = BTreeMap::<u32, Vec<Denial<'a>>>::new();
    for rule in rules {
        if let Some(number) = rule.call.number(abi) {
            calls
                .entry(number)
                .or_default()
                .push((rule.when, rule.errno));
        }
    }
    let mut ranges = Vec::<NumberRange>::new();
    let mut extend_to = |last: u32, verdict: Label| match ranges.last_mut() {
        Some(previous) if previous.verdict == verdict || previous.last == last => {
            previous.last = last
        }
        previous => {
            let first = previous.map_or(0, |previous| previous.last + 1);
            ranges.push(NumberRange {
                first,
                last,
                verdict,
            });
        }
    };
    for (number, denials) in calls {
        if let Some(before) = number.checked_sub(1) {
            extend_to(before, allow);
        }
        extend_to(number, program.verdict(&denials));
    }
    if abi == Abi::X86_64 {
        extend_to(FIRST_X32_NUMBER - 1, allow);
        extend_to(u32::MAX, program.verdict(&[(&[], Errno::ENOSYS)]));
    } else {
        extend_to(u32::MAX, allow);
    }
    ranges
}

/// An instruction's index, counted from the program's end.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Label(usize);

/// BPF only jumps forward, so a program written from its end knows each target before the jump to it.
#[derive(Default)]
struct BpfBuilder<'a> {
    on_match: FilterAction,
    reversed: Vec<sock_filter>,
    verdicts: Vec<(Vec<Denial<'a>>, Label)>,
}

impl<'a> BpfBuilder<'a> {
    fn push(&mut self, instruction: sock_filter) -> Label {
        self.reversed.push(instruction);
        Label(self.reversed.len())
    }

    /// How many instructions the next one to be written must skip to reach `target`.
    fn distance(&self, target: Label) -> usize {
        self.reversed.len() - target.0
    }

    fn jump(&mut self, target: Label) -> Label {
        self.push(statement(BPF_JMP | BPF_JA, self.distance(target) as u32))
    }

    fn load(&mut self, offset: u32, then: Label) -> Label {
        if self.distance(then) > 0 {
            self.jump(then);
        }
        self.push(statement(BPF_LD | BPF_W | BPF_ABS, offset))
    }

    /// A branch reaches 255 instructions, so a farther target is reached through a plain jump.
    fn branch(&mut self, comparison: u32, value: u32, mut yes: Label, mut no: Label) -> Label {
        loop {
            match (
                u8::try_from(self.distance(yes)),
                u8::try_from(self.distance(no)),
            ) {
                (Ok(jt), Ok(jf)) => {
                    return self.push(sock_filter {
                        jt,
                        jf,
                        ..statement(BPF_JMP | comparison, value)
                    });
                }
                (Err(_), _) => yes = self.jump(yes),
                (_, Err(_)) => no = self.jump(no),
            }
        }
    }

    fn search(&mut self, ranges: &[NumberRange], allow: Label) -> Label {
        if let [only] = ranges {
            return only.verdict;
        }
        let listed = || ranges.iter().filter(|range| range.verdict != allow);
        if listed().count() <= LONGEST_CHAIN && listed().all(|range| range.first == range.last) {
            return listed().fold(allow, |otherwise, single| {
                self.branch(BPF_JEQ, single.first, single.verdict, otherwise)
            });
        }
        let (lower, upper) = ranges.split_at(ranges.len() / 2);
        let (above, below) = (self.search(upper, allow), self.search(lower, allow));
        self.branch(BPF_JGE, upper[0].first, above, below)
    }

    /// Code that tries each denial in turn and else allows. Calls with the same denials share it, across ABIs too.
    fn verdict(&mut self, denials: &[Denial<'a>]) -> Label {
        if let Some((_, label)) = self.verdicts.iter().find(|(known, _)| known == denials) {
            return *label;
        }
        if denials.last().is_none_or(|(when, _)| !when.is_empty()) {
            self.push(ret(libc::SECCOMP_RET_ALLOW));
        }
        for &(when, errno) in denials.iter().rev() {
            self.push(ret(match self.on_match {
                FilterAction::Errno => libc::SECCOMP_RET_ERRNO | errno as u32,
                FilterAction::Notify => libc::SECCOMP_RET_USER_NOTIF,
            }));
            self.reversed.extend(argument_tests(when).into_iter().rev());
        }
        let label = Label(self.reversed.len());
        self.verdicts.push((denials.to_vec(), label));
        label
    }
}

/// Code that runs on into the next instruction if every test holds, and skips that one if not.
fn argument_tests(when: &[Arg]) -> Vec<sock_filter> {
    // seccompiler has no rule without conditions, and such a rule needs no code.
    let Ok(rule) = SeccompRule::new(when.iter().map(condition).collect()) else {
        return Vec::new();
    };
    BpfProgram::from(rule)
        .into_iter()
        // It opens a rule with jumps that serve its own linear search for the number.
        .skip_while(|instruction| u32::from(instruction.code) == BPF_JMP | BPF_JA)
        .map(|seccompiler::sock_filter { code, jt, jf, k }| sock_filter { code, jt, jf, k })
        .collect()
}

fn condition(test: &Arg) -> SeccompCondition {
    let (index, width, comparison, value) = match *test {
        Arg::Is(index, value) => (index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value),
        Arg::IsNot(index, value) => (index, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, value),
        Arg::HasBits(index, bits) => (
            index,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(bits.into()),
            bits,
        ),
        Arg::Masked(index, mask, value) => (
            index,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(mask.into()),
            value,
        ),
        Arg::NotNull(index) => (index, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0),
    };
    SeccompCondition::new(index, width, comparison, value.into())
        .expect("the deny lists name only arguments 0 to 5")
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn ret(action: u32) -> sock_filter {
    statement(BPF_RET, action)
}

//! Runs the compiled programs in a small BPF interpreter and compares them with what the rules say.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, sock_filter,
};
use nix::errno::Errno;

use super::compile::{FilterAction, compile_for};
use super::rule::{Arg, SyscallRule, deny, deny_if};
use super::syscalls::{Abi, Syscall};
use super::{FilterOptions, deny_list, filter};
use crate::landlock_only::seccomp::ExtraRules;

const MACHINES: [[Abi; 2]; 2] = [[Abi::X86_64, Abi::I386], [Abi::Aarch64, Abi::Arm]];
const NESTED: FilterOptions = FilterOptions {
    nested_userns: true,
    nested_mounts: true,
};
const WITHOUT_MOUNTS: FilterOptions = FilterOptions {
    nested_mounts: false,
    ..NESTED
};
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const UPPER_HALF: u64 = 1 << 32;

fn refused(errno: Errno) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

struct Evaluation {
    action: u32,
    steps: usize,
    read_an_argument: bool,
}

fn interpret(program: &[sock_filter], arch: u32, number: u32, args: [u64; 6]) -> Evaluation {
    let mut words = vec![number, arch, 0, 0];
    words.extend(
        args.iter()
            .flat_map(|&arg| [arg as u32, (arg >> 32) as u32]),
    );
    let (mut next, mut value, mut steps, mut read_an_argument) = (0, 0, 0, false);
    loop {
        let sock_filter { code, jt, jf, k } = program[next];
        let skip_if = |holds: bool| usize::from(if holds { jt } else { jf });
        next += 1;
        steps += 1;
        match u32::from(code) {
            BPF_RET => {
                return Evaluation {
                    action: k,
                    steps,
                    read_an_argument,
                };
            }
            code if code == BPF_LD | BPF_ABS => {
                value = words[k as usize / 4];
                read_an_argument |= k >= 8;
            }
            code if code == BPF_ALU | BPF_AND => value &= k,
            code if code == BPF_JMP | BPF_JA => next += k as usize,
            code if code == BPF_JMP | BPF_JEQ => next += skip_if(value == k),
            code if code == BPF_JMP | BPF_JGE => next += skip_if(value >= k),
            code => panic!("unexpected instruction {code:#x}"),
        }
    }
}

fn holds(test: &Arg, args: [u64; 6]) -> bool {
    let int = |index: u8| args[usize::from(index)] as u32;
    match *test {
        Arg::Is(index, value) => int(index) == value,
        Arg::IsNot(index, value) => int(index) != value,
        Arg::HasBits(index, bits) => int(index) & bits == bits,
        Arg::Masked(index, mask, value) => int(index) & mask == value,
        Arg::NotNull(index) => args[usize::from(index)] != 0,
    }
}

/// Every combination of the values that some rule cares about, with and without an upper half.
fn boundary_arguments() -> Vec<[u64; 6]> {
    let ints = [
        0,
        1,
        2,
        3,
        8,
        10,
        16,
        40,
        0x5412,
        0x541c,
        0x5423,
        0x1000_0011,
    ];
    let values = || ints.into_iter().flat_map(|int| [int, int | UPPER_HALF]);
    let pairs = values().flat_map(|first| values().map(move |second| (first, second)));
    pairs
        .flat_map(|(first, second)| [0, 8, UPPER_HALF].map(|third| [first, second, third, 0, 0, 0]))
        .collect()
}

fn assert_program_follows(rules: &[&SyscallRule<'_>], abis: [Abi; 2]) {
    let program = compile_for(abis, rules, FilterAction::Errno);
    let arguments = boundary_arguments();
    for (abi, number) in abis
        .into_iter()
        .flat_map(|abi| (0..1024).map(move |number| (abi, number)))
    {
        let listed: Vec<_> = rules
            .iter()
            .filter(|rule| rule.call.number(abi) == Some(number))
            .collect();
        if listed.is_empty() {
            let run = interpret(&program, abi.audit_arch(), number, [0; 6]);
            assert_eq!(run.action, ALLOW, "{abi:?} {number}");
            assert!(
                !run.read_an_argument,
                "the kernel cannot cache {abi:?} {number}"
            );
            continue;
        }
        for &args in &arguments {
            let rule = listed
                .iter()
                .find(|rule| rule.when.iter().all(|test| holds(test, args)));
            let action = interpret(&program, abi.audit_arch(), number, args).action;
            let reason = rule.map(|rule| rule.reason);
            assert_eq!(
                action,
                rule.map_or(ALLOW, |rule| refused(rule.errno)),
                "{abi:?} {number} {args:x?} {reason:?}"
            );
        }
    }
}

fn native(options: FilterOptions, call: libc::c_long, [first, second, third]: [u64; 3]) -> u32 {
    let arch = Abi::OF_THIS_MACHINE[0].audit_arch();
    interpret(
        &filter(options),
        arch,
        call as u32,
        [first, second, third, 0, 0, 0],
    )
    .action
}

#[test]
fn every_number_of_every_abi_gets_what_the_list_says() {
    for abis in MACHINES {
        for options in [FilterOptions::default(), NESTED, WITHOUT_MOUNTS] {
            assert_program_follows(&deny_list::rules(options).collect::<Vec<_>>(), abis);
        }
    }
}

#[test]
fn the_longest_list_without_namespaces_is_followed_too() {
    let host = ExtraRules {
        is_offline: true,
        ..ExtraRules::default()
    };
    let rules: Vec<_> = deny_list::rules(FilterOptions::default())
        .chain(host.rules())
        .collect();
    MACHINES
        .into_iter()
        .for_each(|abis| assert_program_follows(&rules, abis));
}

#[test]
fn the_supervisor_is_notified_only_of_calls_that_it_must_check() {
    use libc::*;
    let is_notified = |has_scopes, call: c_long, first| {
        let program = ExtraRules::notifying_filter(ExtraRules {
            has_scopes,
            ..ExtraRules::default()
        });
        let run = interpret(
            &program,
            Abi::OF_THIS_MACHINE[0].audit_arch(),
            call as u32,
            [first, 0, 0, 0, 0, 0],
        );
        run.action == SECCOMP_RET_USER_NOTIF
    };
    for call in [
        SYS_kill,
        SYS_tkill,
        SYS_tgkill,
        SYS_rt_sigqueueinfo,
        SYS_rt_tgsigqueueinfo,
    ] {
        assert!(
            is_notified(false, call, 7) && !is_notified(true, call, 7),
            "{call}"
        );
    }
    for call in [
        SYS_prlimit64,
        SYS_sched_setaffinity,
        SYS_sched_setscheduler,
        SYS_sched_setparam,
        SYS_sched_setattr,
    ] {
        assert!(
            is_notified(true, call, 7) && !is_notified(true, call, 0),
            "{call}"
        );
    }
    for call in [
        SYS_fchmod,
        SYS_fchmodat,
        SYS_fchown,
        SYS_fchownat,
        SYS_utimensat,
        SYS_lsetxattr,
        SYS_fremovexattr,
    ] {
        assert!(is_notified(true, call, 0), "{call}");
    }
}

#[test]
fn any_list_compiles_even_one_too_long_for_short_jumps() {
    let tests: Vec<_> = (0..40).map(|value| [Arg::Is(0, value)]).collect();
    let mut rules: Vec<_> = (0..300)
        .map(|index| deny(Syscall::everywhere(index * 2), Errno::EPERM, "even"))
        .collect();
    rules.extend(
        tests
            .iter()
            .zip(0..)
            .map(|(when, n)| deny_if(Syscall::everywhere(n * 3), when, Errno::EACCES, "third")),
    );
    rules.reverse();
    assert_program_follows(&rules.iter().collect::<Vec<_>>(), MACHINES[0]);
    assert_program_follows(&[], MACHINES[1]);
}

#[test]
fn x32_is_refused_and_an_unknown_abi_is_killed() {
    let program = compile_for(
        MACHINES[0],
        &deny_list::rules(NESTED).collect::<Vec<_>>(),
        FilterAction::Errno,
    );
    for number in (0..1024)
        .map(|number| number | 0x4000_0000)
        .chain([u32::MAX])
    {
        assert_eq!(
            interpret(&program, Abi::X86_64.audit_arch(), number, [0; 6]).action,
            refused(Errno::ENOSYS)
        );
    }
    assert_eq!(
        interpret(&program, Abi::Arm.audit_arch(), 0, [0; 6]).action,
        libc::SECCOMP_RET_KILL_PROCESS
    );
}

#[test]
fn the_program_and_every_path_through_it_stay_short() {
    let program = filter(FilterOptions::default());
    assert!(program.len() <= 176, "{} instructions", program.len());
    for abi in Abi::OF_THIS_MACHINE {
        for number in 0..1024 {
            let run = interpret(&program, abi.audit_arch(), number, [0; 6]);
            assert!(
                run.read_an_argument || run.steps <= 14,
                "{abi:?} {number} takes {} steps",
                run.steps
            );
        }
    }
}

#[test]
fn native_numbers_are_the_ones_libc_knows() {
    use libc::*;
    let absent = [
        SYS_add_key,
        SYS_request_key,
        SYS_keyctl,
        SYS_bpf,
        SYS_perf_event_open,
        SYS_userfaultfd,
        SYS_clone3,
    ];
    let rings = [
        SYS_io_uring_setup,
        SYS_io_uring_enter,
        SYS_io_uring_register,
    ];
    for call in absent.into_iter().chain(rings) {
        assert_eq!(
            native(NESTED, call, [0; 3]),
            refused(Errno::ENOSYS),
            "{call}"
        );
    }
    for call in [
        SYS_init_module,
        SYS_finit_module,
        SYS_delete_module,
        SYS_kexec_load,
        SYS_open_by_handle_at,
    ] {
        assert_eq!(
            native(NESTED, call, [0; 3]),
            refused(Errno::EPERM),
            "{call}"
        );
    }
    for call in [
        SYS_ptrace,
        SYS_personality,
        SYS_process_vm_readv,
        SYS_seccomp,
        SYS_mq_open,
        SYS_memfd_create,
    ] {
        assert_eq!(
            native(FilterOptions::default(), call, [0; 3]),
            ALLOW,
            "{call}"
        );
    }
}

#[test]
fn nesting_is_refused_unless_asked_for() {
    use libc::*;
    let new_user = [CLONE_NEWUSER as u64 | SIGCHLD as u64, 0, 0];
    let old = [
        SYS_clone,
        SYS_unshare,
        SYS_setns,
        SYS_mount,
        SYS_umount2,
        SYS_pivot_root,
    ];
    let new = [
        SYS_open_tree,
        SYS_move_mount,
        SYS_fsopen,
        SYS_fsconfig,
        SYS_fsmount,
        SYS_fspick,
        SYS_mount_setattr,
    ];
    for call in old.into_iter().chain(new) {
        assert_ne!(
            native(FilterOptions::default(), call, new_user),
            ALLOW,
            "{call}"
        );
        assert_eq!(native(NESTED, call, new_user), ALLOW, "{call}");
        assert_ne!(
            native(
                WITHOUT_MOUNTS,
                call,
                [(CLONE_NEWUSER | CLONE_NEWNS) as u64, 0, 0]
            ),
            ALLOW,
            "{call}"
        );
    }
    assert_eq!(native(WITHOUT_MOUNTS, SYS_clone, new_user), ALLOW);
    assert_eq!(
        native(
            FilterOptions::default(),
            SYS_clone,
            [(CLONE_VM | CLONE_THREAD) as u64, 0, 0]
        ),
        ALLOW
    );
}

#[test]
fn an_upper_half_does_not_disguise_an_argument() {
    let check = |call, args| native(FilterOptions::default(), call, args);
    assert_eq!(
        check(libc::SYS_ioctl, [0, 0x5412 | UPPER_HALF, 0]),
        refused(Errno::EPERM)
    );
    assert_eq!(
        check(libc::SYS_socket, [libc::AF_VSOCK as u64 | UPPER_HALF, 1, 0]),
        refused(Errno::EAFNOSUPPORT)
    );
    assert_eq!(
        check(libc::SYS_prlimit64, [1 | UPPER_HALF, 7, UPPER_HALF]),
        refused(Errno::EPERM)
    );
}

#[test]
fn init_can_be_looked_at_but_not_slowed() {
    use libc::*;
    let check = |call, args| native(FilterOptions::default(), call, args);
    assert_eq!(check(SYS_prlimit64, [1, 7, 0]), ALLOW);
    for call in [
        SYS_prlimit64,
        SYS_sched_setaffinity,
        SYS_sched_setscheduler,
        SYS_sched_setparam,
        SYS_sched_setattr,
    ] {
        assert_eq!(check(call, [1, 0, 8]), refused(Errno::EPERM), "{call}");
        assert_eq!(check(call, [0, 0, 8]), ALLOW, "{call}");
    }
    for (call, process, user) in [(SYS_setpriority, 0, 2), (SYS_ioprio_set, 1, 3)] {
        assert_eq!(check(call, [process, 1, 19]), refused(Errno::EPERM));
        assert_eq!(check(call, [user, 0, 19]), refused(Errno::EPERM));
        assert_eq!(
            check(call, [process + 1, 0, 19]),
            refused(Errno::EPERM),
            "its own group"
        );
        assert_eq!(check(call, [process, 0, 19]), ALLOW);
    }
}

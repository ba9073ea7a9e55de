//! Imitating another kind of host, without touching this one.

use std::os::unix::process::CommandExt;
use std::process::Command;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{Home, Ran, Run, User};

/// Without `-n`, root's `mount` writes its records to the real `/run`.
const PRELUDE: &str = r#"mount() { command mount -n "$@"; }"#;

/// An outer user and mount namespace, made anew for each command.
pub struct ImitatedHost<'a> {
    home: &'a Home,
    setup: String,
    unshare_flags: Vec<String>,
}

impl Home {
    /// `setup` is a script that runs first, with every capability over the outer namespaces: it may mount, or write
    /// `/proc/sys/user/*`. The command then runs under the same user id, and only root keeps the capabilities.
    pub fn imitate(&self, setup: &str) -> ImitatedHost<'_> {
        ImitatedHost {
            home: self,
            setup: setup.to_owned(),
            unshare_flags: Vec::new(),
        }
    }
}

impl ImitatedHost<'_> {
    /// Adds flags for `unshare`, such as `--net`.
    pub fn unsharing(mut self, flags: &[&str]) -> Self {
        self.unshare_flags
            .extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// Moves a command that the home made onto this host, with its arguments, variables and directory.
    pub fn wrap(&self, inner: &Command) -> Command {
        let enter = match self.home.user() {
            User::Root => "exec",
            User::Ordinary => "exec setpriv --inh-caps=-all --ambient-caps=-all",
        };
        let mut command = self.home.command("unshare");
        command.env_clear().envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command.current_dir(inner.get_current_dir().unwrap_or(&self.home.work()));
        command
            .args(["--map-current-user", "--keep-caps", "--mount"])
            .args(&self.unshare_flags);
        command.args([
            "sh",
            "-ec",
            &format!("{PRELUDE}\n{}\n{enter} \"$@\"", self.setup),
            "host",
        ]);
        command.arg(inner.get_program()).args(inner.get_args());
        command
    }

    #[track_caller]
    pub fn bellglass(&self, args: &[&str]) -> Ran {
        self.wrap(&self.home.bellglass(args)).run()
    }

    #[track_caller]
    pub fn outside(&self, script: &str) -> Ran {
        self.wrap(self.home.command("sh").args(["-c", script]))
            .run()
    }

    #[track_caller]
    pub fn inside_with(&self, flags: &[&str], script: &str) -> Ran {
        self.wrap(&self.home.sandboxed(flags, script)).run()
    }
}

/// Puts `command` under a filter like a container runtime's: EPERM for a new user namespace, ENOSYS for `clone3`.
pub fn refuse_user_namespaces(command: &mut Command) -> &mut Command {
    let flag = libc::CLONE_NEWUSER as u64;
    let asks = SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::MaskedEq(flag),
        flag,
    )
    .unwrap();
    let rules = vec![SeccompRule::new(vec![asks]).unwrap()];
    let refuse = |errno| SeccompAction::Errno(errno as u32);
    let filters = vec![
        filter(
            vec![(libc::SYS_clone, rules.clone()), (libc::SYS_unshare, rules)],
            refuse(libc::EPERM),
        ),
        filter(vec![(libc::SYS_clone3, Vec::new())], refuse(libc::ENOSYS)),
    ];
    under_filters(command, filters)
}

/// Puts `command` under a filter like a hardened service's, which kills for `call`.
pub fn kill_for_call(command: &mut Command, call: i64) -> &mut Command {
    under_filters(
        command,
        vec![filter(vec![(call, Vec::new())], SeccompAction::KillProcess)],
    )
}

fn under_filters(command: &mut Command, filters: Vec<BpfProgram>) -> &mut Command {
    let apply = move || {
        filters.iter().try_for_each(|filter| {
            seccompiler::apply_filter(filter).or(Err(std::io::Error::last_os_error()))
        })
    };
    // SAFETY: the filters are already compiled, so the closure makes only `prctl` and `seccomp` calls.
    unsafe { command.pre_exec(apply) }
}

fn filter(calls: Vec<(i64, Vec<SeccompRule>)>, action: SeccompAction) -> BpfProgram {
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    SeccompFilter::new(
        calls.into_iter().collect(),
        SeccompAction::Allow,
        action,
        architecture,
    )
    .unwrap()
    .try_into()
    .unwrap()
}

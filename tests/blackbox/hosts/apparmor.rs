//! Ubuntu 24.04, where a user namespace is made but gives no capability to a program without a profile.

use std::path::Path;
use std::process::Command;

use super::fallback::{assert_falls_back, check, pretend_sysctl};
use super::*;

const ODD_NAME: &str = "a b'\"$(touch pwned)*{,}[x]@{HOME}\\\n#é";

/// As on Ubuntu, the sysctl is set, and the namespace is made but a later step is denied.
fn on_ubuntu(home: &Home, command: &Command) -> Command {
    let sysctl = pretend_sysctl("apparmor_restrict_unprivileged_userns", 1);
    let mut command = home.imitate(&sysctl).wrap(command);
    deny_pivot_root(&mut command);
    command
}

fn deny_pivot_root(command: &mut Command) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    use std::os::unix::process::CommandExt;
    let (refuse, architecture) = (
        SeccompAction::Errno(libc::EACCES as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let calls = [(libc::SYS_pivot_root, Vec::new())].into();
    let filter: BpfProgram = SeccompFilter::new(calls, SeccompAction::Allow, refuse, architecture)
        .unwrap()
        .try_into()
        .unwrap();
    // SAFETY: the filter is already compiled, so the closure makes only `prctl` and `seccomp` calls.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&filter).or(Err(std::io::Error::last_os_error()))
        })
    };
}

/// What the parser says that `profile` attaches to. For a parser before version 4, two unknown lines are cut.
fn attachment(home: &Home, profile: &str) -> String {
    let is_old = !Path::new("/etc/apparmor.d/abi/4.0").exists();
    let profile = if is_old {
        profile.replace("abi/4.0", "abi/3.0").replace("userns,", "")
    } else {
        profile.into()
    };
    let parsed = home
        .command("apparmor_parser")
        .args(["-QK", "--dump=rule-exprs"])
        .run_with_input(profile.as_bytes());
    parsed.ok();
    parsed.stderr
}

#[test]
fn the_apparmor_rule_is_named_and_auto_falls_back() {
    for home in homes().take(1) {
        assert_falls_back(
            &home,
            |command| on_ubuntu(&home, &command),
            "AppArmor",
            "apparmor_parser -r",
        );
    }
}

#[test]
fn printed_commands_install_a_profile_for_exactly_this_path() {
    if !have_tools(&["apparmor_parser"]) {
        return;
    }
    let (home, program) = (Home::new(), install_program(binary(), ODD_NAME));
    let diagnosis = on_ubuntu(&home, home.command(&program).args(["doctor", "--json"]))
        .run()
        .json();
    let (prose, commands) = check(&diagnosis, "user namespaces")["fix"]
        .as_str()
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert!(prose.contains(&format!("{program:?}")), "{prose}");

    // This `sudo` only records its arguments.
    let ran = home.outside(&format!(
        "sudo() {{ echo \"$*\" >> calls; cat >> profile; }}\n{commands}"
    ));
    let (calls, profile) = (home.read("calls"), home.read("profile"));
    let file = calls.split_whitespace().nth(1).unwrap();
    assert_eq!(
        (ran.quiet(), calls.as_str()),
        (
            "",
            format!("tee {file}\napparmor_parser -r {file}\n").as_str()
        )
    );
    assert!(
        file.starts_with("/etc/apparmor.d/bellglass")
            && profile.contains("userns,")
            && !home.exists("pwned")
    );
    let directory = text(program.parent().unwrap()).replace('.', "\\.");
    let as_regex = concat!(r#"a b'"\$\(touch pwned\)\*\{,\}\[x\]@\{HOME\}\\"#, "\n#é\n");
    let parsed = attachment(&home, &profile);
    assert!(
        parsed.contains(&format!("->   {directory}/{as_regex}")),
        "{parsed}"
    );
}

#[test]
fn packaged_profile_parses() {
    if have_tools(&["apparmor_parser"]) {
        let parsed = attachment(
            &Home::new(),
            include_str!("../../../packaging/apparmor/bellglass"),
        );
        assert!(
            parsed.contains("->   /usr/(|local/)bin/bellglass\n"),
            "{parsed}"
        );
    }
}

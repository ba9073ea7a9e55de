//! A child that the library clones never uses the allocator, whose lock another thread of the caller may hold.
//!
//! This is a program of its own, with one test, since it replaces the allocator and changes its whole process.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use bellglass::{Bind, Caches, Command, Isolation, Profile, Root, Sandbox, Settings};
use nix::sched::{CloneFlags, CpuSet, clone, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::prctl::set_dumpable;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

/// Counts the calls that any process but the test's own makes to the allocator.
struct CountingAllocator {
    /// The test's pid, and the count. That is in a shared mapping, so a child with a copy of the memory adds to it too.
    state: OnceLock<(Pid, &'static AtomicUsize)>,
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator {
    state: OnceLock::new(),
};

impl CountingAllocator {
    fn start(&self) {
        let size = NonZeroUsize::new(size_of::<AtomicUsize>()).unwrap();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address. The page is aligned, holds zeros and is never unmapped.
        let count = unsafe {
            let page = mmap_anonymous(None, size, access, MapFlags::MAP_SHARED).unwrap();
            page.cast().as_ref()
        };
        self.state.set((Pid::this(), count)).unwrap();
    }

    fn note_call(&self) {
        if let Some((test, count)) = self.state.get()
            && Pid::this() != *test
        {
            count.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn take_count(&self) -> usize {
        self.state.get().unwrap().1.swap(0, Ordering::SeqCst)
    }
}

// SAFETY: `System` does the work. The trait's other methods call these two.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.note_call();
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.note_call();
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn have(present: bool, what: &str) -> bool {
    if !present {
        let required = std::env::var_os("BELLGLASS_TEST_ALL").is_some_and(|all| all == "1");
        assert!(
            !required,
            "BELLGLASS_TEST_ALL=1, but this host lacks {what}"
        );
        // Not `eprintln!`, which the test runner swallows for a test that passes.
        let _ = writeln!(std::io::stderr(), "skipped in no_allocation: needs {what}");
    }
    present
}

/// Shows that the count sees both kinds of child.
fn allocating_children_are_counted() {
    for sharing in [CloneFlags::CLONE_VM, CloneFlags::empty()] {
        let allocate = Box::new(|| {
            drop(black_box(Box::new(1u8)));
            0
        });
        let (mut stack, flags) = (vec![0; 256 << 10], sharing | CloneFlags::CLONE_VFORK);
        // SAFETY: the stack is ample, this thread sleeps meanwhile, and the only other one waits for the test to end.
        let child = unsafe { clone(allocate, &mut stack, flags, Some(libc::SIGCHLD)) }.unwrap();
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        assert_eq!(ALLOCATOR.take_count(), 2, "{sharing:?}");
    }
}

/// Fills `home` with credentials, a package cache and a project, and makes it HOME. Gives the project.
fn enter_home(home: &Path) -> PathBuf {
    for file in [
        ".ssh/id",
        ".netrc",
        ".npm/_cacache/old",
        "project/.env",
        "project/sub/file",
    ] {
        fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
        fs::write(home.join(file), "text\n").unwrap();
    }
    // SAFETY: the only other thread waits for the test to end.
    unsafe {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name != "BELLGLASS_TEST_ALL") {
            std::env::remove_var(name);
        }
        std::env::set_var("HOME", home);
        std::env::set_var("PATH", "/usr/bin:/bin");
        std::env::set_var("KEY", "sample");
    }
    home.join("project")
}

/// Runs `script`, which shows that the launch did what the case is about.
#[track_caller]
fn check(case: &str, mut shell: Command, script: &str) {
    let output = shell.args(["-c", script]).output();
    assert_eq!(
        ALLOCATOR.take_count(),
        0,
        "a child allocated: {case}, {script}"
    );
    let output = output.unwrap();
    assert!(output.status.success(), "{case}, {script}: {output:?}");
}

fn launch_with_each_feature(case: &str, project: &Path) {
    let base = || Settings::default().workdir(project);
    let network = base()
        .allow_hosts(["localhost"])
        .and_then(|settings| settings.relay(format!("8123={}/none.sock", project.display())))
        .unwrap();
    let bind = Bind::read_only(project.join("sub")).at("/tmp/bound");
    for (settings, script) in [
        (base(), "[ ! -s ~/.ssh/id ] && [ ! -s ~/.netrc ]"),
        (base().profile(Profile::Restricted), "! touch new"),
        (base().root(Root::Minimal), "[ ! -e ~/.npm ]"),
        (base().bind(bind), "[ -s /tmp/bound/file ]"),
        (base().protect(project.join("sub")), "! touch sub/new"),
        (base().hide_pattern(".env"), "[ -e .env ] && [ ! -s .env ]"),
        (
            base().caches(Caches::Private),
            "cd ~/.npm/_cacache && [ -s old ] && [ ! -e new ] && touch new",
        ),
        (base().draft("try"), "[ $(stat -f -c %T .) = overlayfs ]"),
        (
            base().secret("KEY@localhost").unwrap(),
            "[ \"$KEY\" != sample ] && [ -s \"$SSL_CERT_FILE\" ]",
        ),
        // 1FBB is the relay's port.
        (
            network,
            "[ -n \"$https_proxy\" ] && grep -q :1FBB /proc/net/tcp",
        ),
    ] {
        check(case, Sandbox::new(settings).unwrap().command("sh"), script);
    }
}

/// A session takes its terminals from the child, and another child puts back a mask that the host has undone.
fn restore_a_sessions_mask(case: &str, project: &Path) {
    let settings = Settings::default()
        .workdir(project)
        .hide(project.join(".env"));
    let session = Sandbox::new(settings).unwrap().session().unwrap();
    fs::write(project.join("next"), "text\n").unwrap();
    fs::rename(project.join("next"), project.join(".env")).unwrap();
    check(case, session.command("sh"), "[ -e .env ] && [ ! -s .env ]");
}

/// One child builds the template, and another joins it to clone init.
fn launch_from_a_template(project: &Path) {
    let sandbox = Sandbox::new(Settings::default().workdir(project)).unwrap();
    // Only a template has a mount below the sandbox's devpts.
    let is_from_template = || {
        let mut grep = sandbox.command("grep");
        grep.args(["-q", " /dev/pts/queues ", "/proc/self/mountinfo"]);
        grep.status().unwrap().success()
    };
    assert!((0..300).any(|_| is_from_template()));
    assert_eq!(ALLOCATOR.take_count(), 0, "a template's child allocated");
}

/// A child opens the file again through a read-only mount.
fn reopen_standard_input(case: &str, project: &Path) {
    let sandbox = Sandbox::new(Settings::default().workdir(project)).unwrap();
    let mut shell = sandbox.command("sh");
    shell.stdin(File::open(project.join("sub/file")).unwrap());
    check(case, shell, "grep -q text && ! chmod 600 /proc/self/fd/0");
}

/// An early clone that gets no plan reports a failure and exits.
fn refuse_a_launch(project: &Path) {
    let gone = project.join("gone");
    fs::create_dir(&gone).unwrap();
    let sandbox = Sandbox::new(Settings::default().workdir(&gone)).unwrap();
    fs::remove_dir(&gone).unwrap();
    assert!(sandbox.command("true").status().is_err());
    assert_eq!(ALLOCATOR.take_count(), 0, "a child that failed allocated");
}

fn launch_in_namespaces(case: &str, project: &Path) {
    launch_with_each_feature(case, project);
    restore_a_sessions_mask(case, project);
    reopen_standard_input(case, project);
}

fn has_landlock_abi_3() -> bool {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory, and gives Landlock's ABI.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) >= 3 }
}

#[test]
fn no_cloned_child_allocates() {
    ALLOCATOR.start();
    allocating_children_are_counted();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let project = enter_home(home.path());

    let (this_thread, mut one_cpu) = (Pid::from_raw(0), CpuSet::new());
    one_cpu.set(sched_getcpu().unwrap()).unwrap();
    if have(
        sched_getaffinity(this_thread).unwrap() != one_cpu,
        "two CPUs",
    ) {
        launch_in_namespaces("early clone", &project);
        refuse_a_launch(&project);
    }

    launch_from_a_template(&project);

    // With one CPU there is no early clone.
    sched_setaffinity(this_thread, &one_cpu).unwrap();
    launch_in_namespaces("plain launch", &project);

    if have(has_landlock_abi_3(), "Landlock ABI 3") {
        let settings = Settings::default()
            .workdir(&project)
            .isolation(Isolation::Landlock);
        check(
            "Landlock only",
            Sandbox::new(settings).unwrap().command("sh"),
            "! cat ~/.ssh/id",
        );
    }

    // The child of a caller that is not dumpable gets a copy of the memory.
    set_dumpable(false).unwrap();
    launch_in_namespaces("copied memory", &project);
}

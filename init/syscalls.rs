//! The number of every system call that init makes or a seccomp filter names. Both init and the library compile this
//! file, and `tests/kernel_abi.rs` checks it against the kernel's headers.

#![allow(dead_code, reason = "init and the library each use a part")]

/// A system-call ABI, with its own numbering of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
    Arm,
}

impl Abi {
    /// The native ABI, then the 32-bit one that the same kernel also accepts.
    pub const OF_THIS_MACHINE: [Abi; 2] = if cfg!(target_arch = "aarch64") {
        [Abi::Aarch64, Abi::Arm]
    } else {
        [Abi::X86_64, Abi::I386]
    };

    /// The kernel's `AUDIT_ARCH_*` value, by which a filter tells the ABIs apart.
    pub const fn audit_arch(self) -> u32 {
        match self {
            Abi::X86_64 => 0xc000_003e,
            Abi::I386 => 0x4000_0003,
            Abi::Aarch64 => 0xc000_00b7,
            Abi::Arm => 0x4000_0028,
        }
    }
}

/// A system call's number on each `Abi`, in that order. The field is private, so all numbers come from the table below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syscall([u32; 4]);

/// Stands for the number of a call that an ABI does not have.
const ABSENT: u32 = u32::MAX;

impl Syscall {
    /// A made-up call with the same number on every ABI.
    #[cfg(test)]
    pub const fn everywhere(number: u32) -> Self {
        Self([number; 4])
    }

    pub const fn number(self, abi: Abi) -> Option<u32> {
        match self.0[abi as usize] {
            ABSENT => None,
            number => Some(number),
        }
    }

    /// The number with which init makes the call. For an absent call it is one that fails with ENOSYS.
    pub const fn native(self) -> usize {
        self.0[Abi::OF_THIS_MACHINE[0] as usize] as usize
    }

    /// The call as 64-bit programs make it.
    pub const fn only_64_bit(self) -> Self {
        let [x86_64, _, aarch64, _] = self.0;
        Self([x86_64, ABSENT, aarch64, ABSENT])
    }

    /// The call as 32-bit programs make it.
    pub const fn only_32_bit(self) -> Self {
        let [_, i386, _, arm] = self.0;
        Self([ABSENT, i386, ABSENT, arm])
    }
}

macro_rules! table {
    ($($name:ident = $numbers:expr;)*) => {
        /// The calls, by the kernel's names for them.
        pub mod nr {
            use super::{ABSENT, Syscall};

            $(pub const $name: Syscall = Syscall($numbers);)*
        }

        #[cfg(test)]
        pub const ALL: &[(&str, Syscall)] = &[$((stringify!($name), nr::$name)),*];
    };
}

// x86-64, i386, aarch64, 32-bit Arm (EABI).
table! {
    ACCESS = [21, 33, ABSENT, 33];
    ADD_KEY = [248, 286, 217, 309];
    BPF = [321, 357, 280, 386];
    CHDIR = [80, 12, 49, 12];
    CHMOD = [90, 15, ABSENT, 15];
    CHOWN = [92, 182, ABSENT, 182];
    CHOWN32 = [ABSENT, 212, ABSENT, 212];
    CLONE = [56, 120, 220, 120];
    CLONE3 = [435, 435, 435, 435];
    CLOSE = [3, 6, 57, 6];
    CREAT = [85, 8, ABSENT, 8];
    DELETE_MODULE = [176, 129, 106, 129];
    DUP3 = [292, 330, 24, 358];
    EXECVE = [59, 11, 221, 11];
    EXIT_GROUP = [231, 252, 94, 248];
    FACCESSAT = [269, 307, 48, 334];
    FACCESSAT2 = [439, 439, 439, 439];
    FCHMOD = [91, 94, 52, 94];
    FCHMODAT = [268, 306, 53, 333];
    FCHMODAT2 = [452, 452, 452, 452];
    FCHOWN = [93, 95, 55, 95];
    FCHOWN32 = [ABSENT, 207, ABSENT, 207];
    FCHOWNAT = [260, 298, 54, 325];
    FCNTL = [72, 55, 25, 55];
    FCNTL64 = [ABSENT, 221, ABSENT, 221];
    FILE_SETATTR = [469, 469, 469, 469];
    FINIT_MODULE = [313, 350, 273, 379];
    FREMOVEXATTR = [199, 237, 16, 237];
    FSCONFIG = [431, 431, 431, 431];
    FSETXATTR = [190, 228, 7, 228];
    FSMOUNT = [432, 432, 432, 432];
    FSOPEN = [430, 430, 430, 430];
    FSPICK = [433, 433, 433, 433];
    FUTIMESAT = [261, 299, ABSENT, 326];
    GETDENTS64 = [217, 220, 61, 217];
    GETPGID = [121, 132, 155, 132];
    GETPID = [39, 20, 172, 20];
    INIT_MODULE = [175, 128, 105, 128];
    IOCTL = [16, 54, 29, 54];
    IOPRIO_GET = [252, 290, 31, 315];
    IOPRIO_SET = [251, 289, 30, 314];
    IO_URING_ENTER = [426, 426, 426, 426];
    IO_URING_REGISTER = [427, 427, 427, 427];
    IO_URING_SETUP = [425, 425, 425, 425];
    IPC = [ABSENT, 117, ABSENT, ABSENT];
    KEXEC_FILE_LOAD = [320, ABSENT, 294, 401];
    KEXEC_LOAD = [246, 283, 104, 347];
    KEYCTL = [250, 288, 219, 311];
    KILL = [62, 37, 129, 37];
    LANDLOCK_RESTRICT_SELF = [446, 446, 446, 446];
    LCHOWN = [94, 16, ABSENT, 16];
    LCHOWN32 = [ABSENT, 198, ABSENT, 198];
    LINK = [86, 9, ABSENT, 9];
    LINKAT = [265, 303, 37, 330];
    LREMOVEXATTR = [198, 236, 15, 236];
    LSEEK = [8, 19, 62, 19];
    LSETXATTR = [189, 227, 6, 227];
    LSTAT = [6, 107, ABSENT, 107];
    MKDIR = [83, 39, ABSENT, 39];
    MKDIRAT = [258, 296, 34, 323];
    MKNODAT = [259, 297, 33, 324];
    MMAP = [9, 90, 222, ABSENT];
    MOUNT = [165, 21, 40, 21];
    MOUNT_SETATTR = [442, 442, 442, 442];
    MOVE_MOUNT = [429, 429, 429, 429];
    MQ_OPEN = [240, 277, 180, 274];
    MQ_UNLINK = [241, 278, 181, 275];
    MSGCTL = [71, 402, 187, 304];
    MSGGET = [68, 399, 186, 303];
    MSGRCV = [70, 401, 188, 302];
    MSGSND = [69, 400, 189, 301];
    MUNMAP = [11, 91, 215, 91];
    NEWFSTATAT = [262, ABSENT, 79, ABSENT];
    OPEN = [2, 5, ABSENT, 5];
    OPENAT = [257, 295, 56, 322];
    OPENAT2 = [437, 437, 437, 437];
    OPEN_BY_HANDLE_AT = [304, 342, 265, 371];
    OPEN_TREE = [428, 428, 428, 428];
    OPEN_TREE_ATTR = [467, 467, 467, 467];
    PERF_EVENT_OPEN = [298, 336, 241, 364];
    PIDFD_SEND_SIGNAL = [424, 424, 424, 424];
    PIVOT_ROOT = [155, 217, 41, 218];
    PPOLL = [271, 309, 73, 336];
    PRCTL = [157, 172, 167, 172];
    PRLIMIT64 = [302, 340, 261, 369];
    PROCESS_VM_READV = [310, 347, 270, 376];
    READ = [0, 3, 63, 3];
    READLINKAT = [267, 305, 78, 332];
    RECVMSG = [47, 372, 212, 297];
    REMOVEXATTR = [197, 235, 14, 235];
    REMOVEXATTRAT = [466, 466, 466, 466];
    RENAME = [82, 38, ABSENT, 38];
    RENAMEAT = [264, 302, 38, 329];
    RENAMEAT2 = [316, 353, 276, 382];
    REQUEST_KEY = [249, 287, 218, 310];
    RMDIR = [84, 40, ABSENT, 40];
    RT_SIGACTION = [13, 174, 134, 174];
    RT_SIGPROCMASK = [14, 175, 135, 175];
    RT_SIGQUEUEINFO = [129, 178, 138, 178];
    RT_TGSIGQUEUEINFO = [297, 335, 240, 363];
    SCHED_GETAFFINITY = [204, 242, 123, 242];
    SCHED_GETATTR = [315, 352, 275, 381];
    SCHED_SETAFFINITY = [203, 241, 122, 241];
    SCHED_SETATTR = [314, 351, 274, 380];
    SCHED_SETPARAM = [142, 154, 118, 154];
    SCHED_SETSCHEDULER = [144, 156, 119, 156];
    SECCOMP = [317, 354, 277, 383];
    SEMCTL = [66, 394, 191, 300];
    SEMGET = [64, 393, 190, 299];
    SEMOP = [65, ABSENT, 193, 298];
    SEMTIMEDOP = [220, ABSENT, 192, 312];
    SEMTIMEDOP_TIME64 = [ABSENT, 420, ABSENT, 420];
    SENDMSG = [46, 370, 211, 296];
    SETNS = [308, 346, 268, 375];
    SETPGID = [109, 57, 154, 57];
    SETPRIORITY = [141, 97, 140, 97];
    SETSID = [112, 66, 157, 66];
    SETXATTR = [188, 226, 5, 226];
    SETXATTRAT = [463, 463, 463, 463];
    SHMAT = [30, 397, 196, 305];
    SHMCTL = [31, 396, 195, 308];
    SHMGET = [29, 395, 194, 307];
    SIGNALFD4 = [289, 327, 74, 355];
    SOCKET = [41, 359, 198, 281];
    SOCKETCALL = [ABSENT, 102, ABSENT, ABSENT];
    SOCKETPAIR = [53, 360, 199, 288];
    STAT = [4, 106, ABSENT, 106];
    STATX = [332, 383, 291, 397];
    SYMLINK = [88, 83, ABSENT, 83];
    SYMLINKAT = [266, 304, 36, 331];
    SYSLOG = [103, 103, 116, 103];
    TGKILL = [234, 270, 131, 268];
    TKILL = [200, 238, 130, 238];
    TRUNCATE = [76, 92, 45, 92];
    UMOUNT = [ABSENT, 22, ABSENT, ABSENT];
    UMOUNT2 = [166, 52, 39, 52];
    UNLINK = [87, 10, ABSENT, 10];
    UNLINKAT = [263, 301, 35, 328];
    UNSHARE = [272, 310, 97, 337];
    USERFAULTFD = [323, 374, 282, 388];
    UTIME = [132, 30, ABSENT, ABSENT];
    UTIMENSAT = [280, 320, 88, 348];
    UTIMENSAT_TIME64 = [ABSENT, 412, ABSENT, 412];
    UTIMES = [235, 271, ABSENT, 269];
    WAIT4 = [61, 114, 260, 114];
    WAITID = [247, 284, 95, 280];
}

//! The ioctl requests that the filter names. `tests/kernel_abi.rs` checks them against the kernel's headers.

/// The bits of a request that say which driver or file system it belongs to.
pub(super) const TYPE_MASK: u32 = 0xff00;

/// The types that file systems use, from the kernel's `ioctl-number.rst`, and OpenZFS's.
pub(super) const FILE_SYSTEM_TYPES: [u32; 13] = [
    b'f' as u32, // all, and ext4
    b'v' as u32, // all
    b'X' as u32, // all, and XFS
    0x94,        // all, and btrfs
    0xf5,        // f2fs
    b'r' as u32, // FAT
    b'n' as u32, // NILFS
    b'o' as u32, // OCFS2
    0x83,        // ZFS
    0x97,        // Ceph
    0xbc,        // bcachefs
    0xcd,        // ReiserFS
    0xcf,        // SMB
];

/// The requests of those types that only read, or that need a descriptor which is open for writing.
pub(super) const HARMLESS: [u32; 14] = [
    FS_IOC_GETFLAGS,
    FS_IOC32_GETFLAGS,
    FS_IOC_FIEMAP,
    FS_IOC_GET_ENCRYPTION_POLICY,
    FS_IOC_GET_ENCRYPTION_POLICY_EX,
    FS_IOC_MEASURE_VERITY,
    FS_IOC_GETVERSION,
    FS_IOC32_GETVERSION,
    FS_IOC_FSGETXATTR,
    FICLONE,
    FICLONERANGE,
    FS_IOC_GETFSLABEL,
    BTRFS_IOC_FS_INFO,
    FAT_IOCTL_GET_ATTRIBUTES,
];

pub const FS_IOC_GETFLAGS: u32 = 0x8008_6601;
pub const FS_IOC32_GETFLAGS: u32 = 0x8004_6601;
pub const FS_IOC_FIEMAP: u32 = 0xc020_660b;
pub const FS_IOC_GET_ENCRYPTION_POLICY: u32 = 0x400c_6615;
pub const FS_IOC_GET_ENCRYPTION_POLICY_EX: u32 = 0xc009_6616;
pub const FS_IOC_MEASURE_VERITY: u32 = 0xc004_6686;
pub const FS_IOC_GETVERSION: u32 = 0x8008_7601;
pub const FS_IOC32_GETVERSION: u32 = 0x8004_7601;
pub const FS_IOC_FSGETXATTR: u32 = 0x801c_581f;
pub const FICLONE: u32 = 0x4004_9409;
pub const FICLONERANGE: u32 = 0x4020_940d;
pub const FS_IOC_GETFSLABEL: u32 = 0x8100_9431;
pub const BTRFS_IOC_FS_INFO: u32 = 0x8400_941f;
pub const FAT_IOCTL_GET_ATTRIBUTES: u32 = 0x8004_7210;

pub const FIOASYNC: u32 = 0x5452;
pub const FIOSETOWN: u32 = 0x8901;
pub const SIOCSPGRP: u32 = 0x8902;

//! What the loader tells the object about the running kernel, so that one object fits them all.

use bytemuck::{Pod, Zeroable};

macro_rules! fields {
    ($($variant:ident = $container:literal $path:literal,)*) => {
        /// A field of a kernel struct. Its number indexes the table of offsets.
        #[derive(Clone, Copy)]
        pub enum Field { $($variant,)* }

        /// The struct and member path of each [`Field`], in order.
        pub const FIELDS: &[(&str, &str)] = &[$(($container, $path),)*];
    };
}

fields! {
    TaskPid = "task_struct" "pid",
    TaskTgid = "task_struct" "tgid",
    TaskLeader = "task_struct" "group_leader",
    TaskThreadPid = "task_struct" "thread_pid",
    TaskStart = "task_struct" "start_boottime",
    TaskSignal = "task_struct" "signal",
    TaskFs = "task_struct" "fs",
    TaskFiles = "task_struct" "files",
    TaskMm = "task_struct" "mm",
    TaskCred = "task_struct" "cred",
    TaskNamespaces = "task_struct" "nsproxy",
    NamespacesMounts = "nsproxy" "mnt_ns",
    MountsInode = "mnt_namespace" "ns.inum",
    PidLevel = "pid" "level",
    PidNumbers = "pid" "numbers",
    UpidNamespace = "upid" "ns",
    PidNamespaceInode = "pid_namespace" "ns.inum",
    SignalLive = "signal_struct" "live",
    CredUid = "cred" "uid",
    CredEuid = "cred" "euid",
    SignalCode = "kernel_siginfo" "si_code",
    MmProgram = "mm_struct" "exe_file",
    MmArgStart = "mm_struct" "arg_start",
    MmArgEnd = "mm_struct" "arg_end",
    MmEnvStart = "mm_struct" "env_start",
    MmEnvEnd = "mm_struct" "env_end",
    BinprmFile = "linux_binprm" "file",
    BinprmFilename = "linux_binprm" "filename",
    BinprmInterp = "linux_binprm" "interp",
    FsRoot = "fs_struct" "root",
    FsPwd = "fs_struct" "pwd",
    FilesTable = "files_struct" "fdt",
    TableSize = "fdtable" "max_fds",
    TableFiles = "fdtable" "fd",
    FilePath = "file" "f_path",
    FileMode = "file" "f_mode",
    FileInode = "file" "f_inode",
    FileSocket = "file" "private_data",
    SocketType = "socket" "type",
    SocketFile = "socket" "file",
    SocketSock = "socket" "sk",
    SockState = "sock" "__sk_common.skc_state",
    SockFamily = "sock" "__sk_common.skc_family",
    SockPeerPort = "sock" "__sk_common.skc_dport",
    SockPeerIpv4 = "sock" "__sk_common.skc_daddr",
    SockPeerIpv6 = "sock" "__sk_common.skc_v6_daddr",
    SockOwnPort = "sock" "__sk_common.skc_num",
    SockOwnIpv4 = "sock" "__sk_common.skc_rcv_saddr",
    SockOwnIpv6 = "sock" "__sk_common.skc_v6_rcv_saddr",
    SockError = "sock" "sk_err",
    InodeNumber = "inode" "i_ino",
    InodeMode = "inode" "i_mode",
    InodeLinks = "inode" "i_nlink",
    PathMount = "path" "mnt",
    PathDentry = "path" "dentry",
    DentryParent = "dentry" "d_parent",
    DentryName = "dentry" "d_name.name",
    DentryLength = "dentry" "d_name.len",
    VfsmountRoot = "vfsmount" "mnt_root",
    MountVfsmount = "mount" "mnt",
    MountParent = "mount" "mnt_parent",
    MountPoint = "mount" "mnt_mountpoint",
    OpenFlags = "open_flags" "open_flag",
    LookupName = "nameidata" "name",
    LookupFolder = "nameidata" "dfd",
    FilenameText = "filename" "name",
    DentryInode = "dentry" "d_inode",
    RenameNewDentry = "renamedata" "new_dentry",
    MessageAddress = "msghdr" "msg_name",
    MessageAddressLength = "msghdr" "msg_namelen",
    MessageFlags = "msghdr" "msg_flags",
    MessageData = "msghdr" "msg_iter.kvec",
}

/// The fields from this one on are read by the VFS sensor alone.
pub const FIRST_VFS_FIELD: usize = Field::OpenFlags as usize;

/// The number of a helper that no kernel has. The loader turns its calls into `bpf_rdonly_cast`.
pub const CAST_PLACEHOLDER: u32 = 0x0ca5_7ca5;
/// A struct that every kernel has, and how many plain bytes it begins with at least.
pub const PLAIN_STRUCT: &str = "new_utsname";
pub const CAST_ROOM: usize = 64;

/// Where an architecture keeps the facts of a system call. Offsets are in `struct pt_regs`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Convention {
    pub number: u32,
    /// The bits of the number that select the call.
    pub number_mask: u32,
    /// The offset in `struct task_struct` of the word that tells a 32-bit call, and its bit.
    pub mode: u32,
    pub mode_mask: u32,
    /// The offset of each argument: in a 64-bit call, then in a 32-bit one.
    pub arguments: [[u32; 2]; 6],
}

/// Offsets in `struct io_kiocb`, a request to `io_uring`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct RingRequest {
    pub opcode: u32,
    pub flags: u32,
    pub descriptor: u32,
    pub open_flags: u32,
    /// The offset of a send's pointer to its destination, or 0 if the pointer is in the message.
    pub destination: u32,
    pub message: u32,
    /// The offset of that pointer in the message.
    pub message_destination: u32,
}

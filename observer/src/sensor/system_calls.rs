//! The traced system calls of each architecture and its 32-bit mode, and where each keeps its arguments.

use bytemuck::must_cast;
use observer_common::{
    kernel::{
        SYSTEM_CALLS, Shape,
        quirk::{FLAGS_BY_POINTER, FOLDER, MULTIPLEXED, NO_DESCRIPTOR, NO_FOLLOW},
    },
    kind::{
        BIND, CHMOD, CHOWN, CONNECT, EXEC, LINK, MKDIR, MKNOD, READ, RECVMSG, RENAME, SENDMMSG,
        SENDMSG, SENDTO, SYMLINK, UNLINK, WRITE, WRITE_DATA, WRITEV,
    },
};

use super::architecture::Architecture;

const NONE: usize = usize::MAX;

/// The numbers on x86-64, i386, arm64 and 32-bit Arm; the kind; the positions of the folder, path,
/// other folder, other path and flags; the quirks.
#[rustfmt::skip]
const TRACED: &[([usize; 4], u32, [u8; 5], u8)] = &[
    ([   2,    5, NONE,    5], WRITE,      [0, 1, 0, 0, 2], 0),                // open
    ([  85,    8, NONE,    8], WRITE,      [0, 1, 0, 0, 0], 0),                // creat
    ([ 257,  295,   56,  322], WRITE,      [1, 2, 0, 0, 3], 0),                // openat
    ([ 437,  437,  437,  437], WRITE,      [1, 2, 0, 0, 3], FLAGS_BY_POINTER), // openat2
    ([ 304,  342,  265,  371], WRITE,      [1, 0, 0, 0, 3], 0),                // open_by_handle_at
    ([  76,   92,   45,   92], WRITE,      [0, 1, 0, 0, 0], NO_DESCRIPTOR),    // truncate
    ([NONE,  193, NONE,  193], WRITE,      [0, 1, 0, 0, 0], NO_DESCRIPTOR),    // truncate64
    ([  87,   10, NONE,   10], UNLINK,     [0, 1, 0, 0, 0], 0),                // unlink
    ([  84,   40, NONE,   40], UNLINK,     [0, 1, 0, 0, 0], FOLDER),           // rmdir
    ([ 263,  301,   35,  328], UNLINK,     [1, 2, 0, 0, 3], 0),                // unlinkat
    ([  82,   38, NONE,   38], RENAME,     [0, 2, 0, 1, 0], 0),                // rename
    ([ 264,  302,   38,  329], RENAME,     [3, 4, 1, 2, 0], 0),                // renameat
    ([ 316,  353,  276,  382], RENAME,     [3, 4, 1, 2, 5], 0),                // renameat2
    ([  83,   39, NONE,   39], MKDIR,      [0, 1, 0, 0, 0], 0),                // mkdir
    ([ 258,  296,   34,  323], MKDIR,      [1, 2, 0, 0, 0], 0),                // mkdirat
    ([  86,    9, NONE,    9], LINK,       [0, 2, 0, 1, 0], 0),                // link
    ([ 265,  303,   37,  330], LINK,       [3, 4, 1, 2, 0], 0),                // linkat
    ([  88,   83, NONE,   83], SYMLINK,    [0, 2, 0, 1, 0], 0),                // symlink
    ([ 266,  304,   36,  331], SYMLINK,    [2, 3, 0, 1, 0], 0),                // symlinkat
    ([ 133,   14, NONE,   14], MKNOD,      [0, 1, 0, 0, 0], 0),                // mknod
    ([ 259,  297,   33,  324], MKNOD,      [1, 2, 0, 0, 0], 0),                // mknodat
    ([  90,   15, NONE,   15], CHMOD,      [0, 1, 0, 0, 0], 0),                // chmod
    ([  91,   94,   52,   94], CHMOD,      [1, 0, 0, 0, 0], 0),                // fchmod
    ([ 268,  306,   53,  333], CHMOD,      [1, 2, 0, 0, 0], 0),                // fchmodat
    ([ 452,  452,  452,  452], CHMOD,      [1, 2, 0, 0, 4], 0),                // fchmodat2
    ([  92,  212, NONE,  212], CHOWN,      [0, 1, 0, 0, 0], 0),                // chown
    ([  93,  207,   55,  207], CHOWN,      [1, 0, 0, 0, 0], 0),                // fchown
    ([  94,  198, NONE,  198], CHOWN,      [0, 1, 0, 0, 0], NO_FOLLOW),        // lchown
    ([ 260,  298,   54,  325], CHOWN,      [1, 2, 0, 0, 5], 0),                // fchownat
    ([NONE,  182, NONE,  182], CHOWN,      [0, 1, 0, 0, 0], 0),                // chown, with 16-bit ids
    ([NONE,   95, NONE,   95], CHOWN,      [1, 0, 0, 0, 0], 0),                // fchown, with 16-bit ids
    ([NONE,   16, NONE,   16], CHOWN,      [0, 1, 0, 0, 0], NO_FOLLOW),        // lchown, with 16-bit ids
    ([  59,   11,  221,   11], EXEC,       [0, 1, 0, 0, 0], 0),                // execve, when it fails
    ([ 322,  358,  281,  387], EXEC,       [1, 2, 0, 0, 0], 0),                // execveat, when it fails
    ([  42,  362,  203,  283], CONNECT,    [0, 0, 0, 0, 0], 0),                // connect
    ([  49,  361,  200,  282], BIND,       [0, 0, 0, 0, 0], 0),                // bind
    ([  44,  369,  206,  290], SENDTO,     [0, 0, 0, 0, 0], 0),                // sendto
    ([  46,  370,  211,  296], SENDMSG,    [0, 0, 0, 0, 0], 0),                // sendmsg
    ([ 307,  345,  269,  374], SENDMMSG,   [0, 0, 0, 0, 0], 0),                // sendmmsg
    ([   0,    3,   63,    3], READ,       [0, 0, 0, 0, 0], 0),                // read
    ([  45,  371,  207,  292], READ,       [0, 0, 0, 0, 0], 0),                // recvfrom
    ([NONE, NONE, NONE,  291], READ,       [0, 0, 0, 0, 0], 0),                // recv
    ([  47,  372,  212,  297], RECVMSG,    [0, 0, 0, 0, 0], 0),                // recvmsg
    ([   1,    4,   64,    4], WRITE_DATA, [0, 0, 0, 0, 0], 0),                // write
    ([NONE, NONE, NONE,  289], WRITE_DATA, [0, 0, 0, 0, 0], 0),                // send
    ([  20,  146,   66,  146], WRITEV,     [0, 0, 0, 0, 0], 0),                // writev
    ([NONE,  102, NONE, NONE], CONNECT,    [0, 0, 0, 0, 0], MULTIPLEXED),      // socketcall
];

/// The table that the object indexes by number, then by mode.
pub fn shapes(architecture: Architecture) -> [[u64; 2]; SYSTEM_CALLS] {
    let mut table = [[0; 2]; SYSTEM_CALLS];
    for &(
        [x86_64, i386, arm64, arm],
        kind,
        [folder, path, other_folder, other_path, flags],
        quirks,
    ) in TRACED
    {
        let numbers = match architecture {
            Architecture::X86_64 => [x86_64, i386],
            Architecture::Arm64 => [arm64, arm],
        };
        let kind = kind.to_le_bytes()[0];
        let shape =
            Shape { kind, folder, path, other_folder, other_path, flags, quirks, padding: 0 };
        for (mode, number) in numbers.into_iter().enumerate().filter(|&(_, number)| number != NONE)
        {
            table[number][mode] = must_cast(shape);
        }
    }
    table
}

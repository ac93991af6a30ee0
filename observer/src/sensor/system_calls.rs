//! The traced system calls of each architecture and its 32-bit mode, and where each keeps its arguments.

use bytemuck::must_cast;
use observer_common::system_call::{
    Operation::{
        self, Bind, Chmod, Chown, Connect, Cut, Exec, Link, Mkdir, Mknod, Open, Read, Recvmsg,
        Rename, Sendmmsg, Sendmsg, Sendto, Symlink, Unlink, Write, Writev,
    },
    SYSTEM_CALLS, Shape,
    quirk::{FLAGS_BY_POINTER, FOLDER, MULTIPLEXED, NO_DESCRIPTOR, NO_FOLLOW},
};

use super::architecture::Architecture;

const NONE: usize = usize::MAX;

/// Each row has the numbers on x86-64, i386, arm64 and 32-bit Arm; the operation; the positions of
/// the folder, path, other folder, other path and flags; the quirks.
#[rustfmt::skip]
const TRACED: &[([usize; 4], Operation, [u8; 5], u8)] = &[
    ([   2,    5, NONE,    5], Open,     [0, 1, 0, 0, 2], 0),                // open
    ([  85,    8, NONE,    8], Open,     [0, 1, 0, 0, 0], 0),                // creat
    ([ 257,  295,   56,  322], Open,     [1, 2, 0, 0, 3], 0),                // openat
    ([ 437,  437,  437,  437], Open,     [1, 2, 0, 0, 3], FLAGS_BY_POINTER), // openat2
    ([ 304,  342,  265,  371], Open,     [1, 0, 0, 0, 3], 0),                // open_by_handle_at
    ([  76,   92,   45,   92], Open,     [0, 1, 0, 0, 0], NO_DESCRIPTOR),    // truncate
    ([NONE,  193, NONE,  193], Open,     [0, 1, 0, 0, 0], NO_DESCRIPTOR),    // truncate64
    ([  77,   93,   46,   93], Cut,      [1, 0, 0, 0, 2], 0),                // ftruncate
    ([NONE,  194, NONE, NONE], Cut,      [1, 0, 0, 0, 2], 0),                // ftruncate64
    ([NONE, NONE, NONE,  194], Cut,      [1, 0, 0, 0, 3], 0),                // ftruncate64, aligned
    ([  87,   10, NONE,   10], Unlink,   [0, 1, 0, 0, 0], 0),                // unlink
    ([  84,   40, NONE,   40], Unlink,   [0, 1, 0, 0, 0], FOLDER),           // rmdir
    ([ 263,  301,   35,  328], Unlink,   [1, 2, 0, 0, 3], 0),                // unlinkat
    ([  82,   38, NONE,   38], Rename,   [0, 2, 0, 1, 0], 0),                // rename
    ([ 264,  302,   38,  329], Rename,   [3, 4, 1, 2, 0], 0),                // renameat
    ([ 316,  353,  276,  382], Rename,   [3, 4, 1, 2, 5], 0),                // renameat2
    ([  83,   39, NONE,   39], Mkdir,    [0, 1, 0, 0, 0], 0),                // mkdir
    ([ 258,  296,   34,  323], Mkdir,    [1, 2, 0, 0, 0], 0),                // mkdirat
    ([  86,    9, NONE,    9], Link,     [0, 2, 0, 1, 0], 0),                // link
    ([ 265,  303,   37,  330], Link,     [3, 4, 1, 2, 0], 0),                // linkat
    ([  88,   83, NONE,   83], Symlink,  [0, 2, 0, 1, 0], 0),                // symlink
    ([ 266,  304,   36,  331], Symlink,  [2, 3, 0, 1, 0], 0),                // symlinkat
    ([ 133,   14, NONE,   14], Mknod,    [0, 1, 0, 0, 0], 0),                // mknod
    ([ 259,  297,   33,  324], Mknod,    [1, 2, 0, 0, 0], 0),                // mknodat
    ([  90,   15, NONE,   15], Chmod,    [0, 1, 0, 0, 0], 0),                // chmod
    ([  91,   94,   52,   94], Chmod,    [1, 0, 0, 0, 0], 0),                // fchmod
    ([ 268,  306,   53,  333], Chmod,    [1, 2, 0, 0, 0], 0),                // fchmodat
    ([ 452,  452,  452,  452], Chmod,    [1, 2, 0, 0, 4], 0),                // fchmodat2
    ([  92,  212, NONE,  212], Chown,    [0, 1, 0, 0, 0], 0),                // chown
    ([  93,  207,   55,  207], Chown,    [1, 0, 0, 0, 0], 0),                // fchown
    ([  94,  198, NONE,  198], Chown,    [0, 1, 0, 0, 0], NO_FOLLOW),        // lchown
    ([ 260,  298,   54,  325], Chown,    [1, 2, 0, 0, 5], 0),                // fchownat
    ([NONE,  182, NONE,  182], Chown,    [0, 1, 0, 0, 0], 0),                // chown, with 16-bit ids
    ([NONE,   95, NONE,   95], Chown,    [1, 0, 0, 0, 0], 0),                // fchown, with 16-bit ids
    ([NONE,   16, NONE,   16], Chown,    [0, 1, 0, 0, 0], NO_FOLLOW),        // lchown, with 16-bit ids
    ([  59,   11,  221,   11], Exec,     [0, 1, 0, 0, 0], 0),                // execve, when it fails
    ([ 322,  358,  281,  387], Exec,     [1, 2, 0, 0, 0], 0),                // execveat, when it fails
    ([  42,  362,  203,  283], Connect,  [0, 0, 0, 0, 0], 0),                // connect
    ([  49,  361,  200,  282], Bind,     [0, 0, 0, 0, 0], 0),                // bind
    ([  44,  369,  206,  290], Sendto,   [0, 0, 0, 0, 0], 0),                // sendto
    ([  46,  370,  211,  296], Sendmsg,  [0, 0, 0, 0, 0], 0),                // sendmsg
    ([ 307,  345,  269,  374], Sendmmsg, [0, 0, 0, 0, 0], 0),                // sendmmsg
    ([   0,    3,   63,    3], Read,     [0, 0, 0, 0, 0], 0),                // read
    ([  45,  371,  207,  292], Read,     [0, 0, 0, 0, 0], 0),                // recvfrom
    ([NONE, NONE, NONE,  291], Read,     [0, 0, 0, 0, 0], 0),                // recv
    ([  47,  372,  212,  297], Recvmsg,  [0, 0, 0, 0, 0], 0),                // recvmsg
    ([   1,    4,   64,    4], Write,    [0, 0, 0, 0, 0], 0),                // write
    ([NONE, NONE, NONE,  289], Write,    [0, 0, 0, 0, 0], 0),                // send
    ([  20,  146,   66,  146], Writev,   [0, 0, 0, 0, 0], 0),                // writev
    ([ 328,  379,  287,  393], Writev,   [0, 0, 0, 0, 0], 0),                // pwritev2
    ([NONE,  102, NONE, NONE], Connect,  [0, 0, 0, 0, 0], MULTIPLEXED),      // socketcall
];

/// The table that the object indexes by number, then by mode.
pub fn shapes(architecture: Architecture) -> [[u64; 2]; SYSTEM_CALLS] {
    let mut table = [[0; 2]; SYSTEM_CALLS];
    for &([x86_64, i386, arm64, arm], operation, positions, quirks) in TRACED {
        let numbers = match architecture {
            Architecture::X86_64 => [x86_64, i386],
            Architecture::Arm64 => [arm64, arm],
        };
        let shape = Shape::new(operation, positions, quirks);
        for (mode, number) in numbers.into_iter().enumerate().filter(|&(_, number)| number != NONE)
        {
            table[number][mode] = must_cast(shape);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use bytemuck::Contiguous;

    use super::*;

    #[test]
    fn every_operation_is_traced_and_reports_something() {
        for architecture in [Architecture::X86_64, Architecture::Arm64] {
            let table = shapes(architecture).map(|[wide, _]| Shape::from_bits(wide));
            for number in Operation::MIN_VALUE..=Operation::MAX_VALUE {
                let operation = Operation::from_integer(number).unwrap();
                let shape = table.iter().find(|shape| shape.operation() == Some(operation));
                let shape = shape.unwrap_or_else(|| panic!("no system call has {operation:?}"));
                assert_eq!(shape.event_kind(), operation.event_kind());
                assert!(shape.event_kind().is_some() || operation.has_data(), "{operation:?}");
            }
        }
    }
}

//! Requests through `io_uring` make no system call of their own. Those that would be effects are
//! counted, and leave a gap.

use aya_ebpf::{Global, macros::btf_tracepoint, programs::BtfTracePointContext};

use crate::{kernel::Object, tree};

const SENDMSG: u8 = 9;
const SENDMSG_ZC: u8 = 48;
const CONNECT: u8 = 16;
const OPENAT: u8 = 18;
const OPENAT2: u8 = 28;
const RENAMEAT: u8 = 35;
const LINKAT: u8 = 39;
/// `O_WRONLY | O_RDWR | O_CREAT | O_TRUNC`
const WRITING: u64 = 0o1103;

/// The offsets of the opcode, and of an open's flags, in `struct io_kiocb`.
#[unsafe(no_mangle)]
static REQUEST_OFFSETS: Global<[u32; 2]> = Global::new([0; 2]);

#[btf_tracepoint(function = "io_uring_submit_req")]
fn io_uring_submit_req(context: BtfTracePointContext) -> i32 {
    let Some((_, member)) = tree::reported() else { return 0 };
    let request: u64 = context.arg(0);
    let [opcode, flags] = REQUEST_OFFSETS.load().map(|offset| Object(request + u64::from(offset)));
    let is_effect = match opcode.read() {
        OPENAT | OPENAT2 => flags.read::<u64>() & WRITING != 0,
        SENDMSG | SENDMSG_ZC | CONNECT | RENAMEAT..=LINKAT => true,
        _ => false,
    };
    if is_effect {
        tree::count_loss(member.tree, |losses| &mut losses.ring_requests);
    }
    0
}

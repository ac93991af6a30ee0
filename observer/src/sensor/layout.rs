//! Where the running kernel keeps the fields that the object reads.

use anyhow::{Context, Result, bail};
use observer_common::kernel::{Convention, FIELDS, FIRST_VFS_FIELD, Field, RingRequest};

use super::{architecture::Architecture, btf::Types, cast::Cast};

pub struct Layout {
    pub offsets: Vec<u32>,
    /// A field that the VFS sensor needs and does not find.
    pub lack: Option<String>,
    pub convention: Convention,
    pub cast: Option<Cast>,
    /// The layout of an `io_uring` request, if the kernel has such requests.
    pub ring_request: Option<RingRequest>,
}

pub fn read(btf: &[u8], architecture: Architecture) -> Result<Layout> {
    let types =
        Types::index(btf).context("this kernel's BTF cannot be read; look for a newer observer")?;
    let offset = |container: &str, path: &str| types.offset(container, path);
    let mut offsets: Vec<_> =
        FIELDS.iter().map(|(container, path)| offset(container, path)).collect();
    // A kernel without IPv6 has no socket to read these of.
    for field in [Field::SockPeerIpv6, Field::SockOwnIpv6] {
        offsets[field as usize].get_or_insert(0);
    }
    let missing = offsets.iter().position(Option::is_none);
    let lack = missing.map(|at| format!("this kernel has no {}.{}", FIELDS[at].0, FIELDS[at].1));
    if let Some(lack) = lack.as_ref().filter(|_| missing < Some(FIRST_VFS_FIELD)) {
        bail!("{lack}; look for a newer observer");
    }
    let ring_request = || {
        let command = offset("io_kiocb", "cmd")?;
        Some(RingRequest {
            opcode: offset("io_kiocb", "opcode")?,
            flags: offset("io_kiocb", "flags")?,
            descriptor: offset("io_kiocb", "cqe.fd")?,
            open_flags: command + offset("io_open", "how.flags")?,
            destination: offset("io_sr_msg", "addr").map_or(0, |at| command + at),
            message: offset("io_kiocb", "async_data")?,
            // A kernel without networking has no such struct, and no sends.
            message_destination: offset("io_async_msghdr", "msg.msg_name").unwrap_or(0),
        })
    };
    Ok(Layout {
        offsets: offsets.into_iter().map(Option::unwrap_or_default).collect(),
        lack,
        cast: Cast::find(&types),
        convention: architecture
            .convention(offset)
            .context("this kernel keeps its registers elsewhere; look for a newer observer")?,
        ring_request: ring_request(),
    })
}

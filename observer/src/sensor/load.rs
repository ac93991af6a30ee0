//! Fits the committed object to the running kernel, and loads it.

use std::{
    fs,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::MetadataExt,
    },
};

use anyhow::{Context, Result};
pub use aya::programs::tp_btf::BtfTracePointLink as Link;
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, include_bytes_aligned,
    programs::{BtfTracePoint, Program, ProgramError},
};

use super::{layout, preflight, system_calls};

static OBJECT: &[u8] = include_bytes_aligned!("../../bpf/observer.bpf.o");

const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// Each program is named after its tracepoint.
const REQUIRED: [&str; 5] = [
    "sched_process_exit",
    "sched_process_fork",
    "sched_process_exec",
    "inet_sock_set_state",
    "sys_exit",
];
const RING_REQUESTS: &str = "io_uring_submit_req";
const RING_REQUESTS_BEFORE_6_4: &str = "io_uring_submit_sqe";

pub fn object(ring_kib: u32) -> Result<Ebpf> {
    let blob = fs::read(preflight::BTF).context(preflight::BTF)?;
    let btf = Btf::parse(&blob, Endianness::default())?;
    let layout = layout::read(&blob)?;
    let namespace = match fs::metadata("/proc/self/ns/pid")?.ino() {
        INITIAL_PID_NAMESPACE => 0,
        inode => u32::try_from(inode)?,
    };
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
    let mut object = EbpfLoader::new()
        .override_global("OFFSETS", &layout.offsets[..], true)
        .override_global("SHAPES", &system_calls::shapes(), true)
        .override_global("PID_NAMESPACE", &namespace, true)
        .override_global("REQUEST_OFFSETS", &layout.ring_request.unwrap_or_default(), true)
        .map_max_entries("EVENTS", ring_kib * 1024)
        .map_max_entries("SCRATCH", 2 * u32::try_from(cpus)?)
        .load(OBJECT)
        .context(
            "the kernel refused the sensor. In a container, it needs --privileged; in a user \
             namespace or under kernel lockdown it cannot run",
        )?;
    for name in REQUIRED {
        program(&mut object, name)?
            .load(name, &btf)
            .with_context(|| format!("cannot load {name}"))?;
    }
    if layout.ring_request.is_some() {
        let program = program(&mut object, RING_REQUESTS)?;
        match program.load(RING_REQUESTS, &btf) {
            Err(ProgramError::Btf(_)) => program.load(RING_REQUESTS_BEFORE_6_4, &btf)?,
            loaded => loaded?,
        }
    }
    Ok(object)
}

fn program<'a>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut BtfTracePoint> {
    Ok(object.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
}

/// A program stays attached for as long as its link lives.
pub fn attach(object: &mut Ebpf) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for name in REQUIRED.into_iter().chain([RING_REQUESTS]) {
        let program = program(object, name)?;
        if program.fd().is_ok() {
            let link = program.attach().with_context(|| format!("cannot attach to {name}"))?;
            links.push(program.take_link(link)?);
        }
    }
    Ok(links)
}

/// A kernel that preempts a program will not run it again on that CPU until it has finished.
pub fn skips(object: &Ebpf) -> u64 {
    let count = |program: &Program| {
        let facts = fs::read_to_string(format!(
            "/proc/self/fdinfo/{}",
            program.fd().ok()?.as_fd().as_raw_fd()
        ))
        .ok()?;
        facts
            .lines()
            .find_map(|line| line.strip_prefix("recursion_misses:"))?
            .trim()
            .parse::<u64>()
            .ok()
    };
    object.programs().filter_map(|(_, program)| count(program)).sum()
}

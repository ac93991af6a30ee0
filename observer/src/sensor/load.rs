//! Fits the committed object to the running kernel, and loads one sensor's programs from it.

use std::{
    fs::{self, File},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{FileExt, MetadataExt},
    },
};

use anyhow::{Context, Result, anyhow, bail};
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness,
    programs::{Program, ProgramError, links::FdLink},
};
use bstr::ByteSlice;
use bytemuck::{allocation::pod_collect_to_vec, bytes_of, cast_slice};
use nix::unistd::{SysconfVar, sysconf};
use observer_common::Slot;

use super::{
    architecture::Architecture,
    layout::{self, Layout},
    preflight, system_calls,
};

static OBJECT: &[u8] = include_bytes!("../../bpf/observer.bpf.o");

const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// Each program is named after its tracepoint or function. Those on functions are the VFS sensor's.
const SHARED: [&str; 5] = [
    "sched_process_exit",
    "sched_process_fork",
    "sched_process_exec",
    "inet_sock_set_state",
    "signal_generate",
];
const SYSTEM_CALLS: &str = "sys_exit";
const RING_REQUESTS: &str = "io_uring_submit_req";
const RING_REQUESTS_BEFORE_6_4: &str = "io_uring_submit_sqe";

pub struct Object {
    pub ebpf: Ebpf,
    layout: Layout,
    /// The names of the programs in use.
    names: Vec<String>,
    /// What the kernel tells of each. They are read five times a second, so they stay open.
    facts: Vec<File>,
}

/// The kernel's types, which are needed only while programs are being loaded.
pub struct Types(Btf);

/// The verifier's log runs to thousands of lines, and ends with its reason.
fn in_brief(error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = error else { return error.into() };
    let log = verifier_log.to_string();
    let last: Vec<_> = log.trim_end().lines().rev().take(4).collect();
    anyhow!("{io_error} {}", last.into_iter().rev().collect::<Vec<_>>().join("; ").trim())
}

impl Object {
    pub fn new(ring_kib: u32, may_cast: bool) -> Result<(Self, Types)> {
        let blob = fs::read(preflight::BTF).context(preflight::BTF)?;
        let architecture = Architecture::current()?;
        let layout = layout::read(&blob, architecture)?;
        let ring_request = layout.ring_request.unwrap_or_default();
        let namespace = match fs::metadata("/proc/self/ns/pid")?.ino() {
            INITIAL_PID_NAMESPACE => 0,
            inode => u32::try_from(inode)?,
        };
        let cpus = u32::try_from(aya::util::nr_cpus().map_err(|(_, error)| error)?)?;
        let page_size = sysconf(SysconfVar::PAGE_SIZE)?.context("the page size is unknown")?;
        // Aya would round the ring's size up in the same way.
        let ring_bytes = (ring_kib * 1024).max(page_size.try_into()?).next_power_of_two();
        let (mut object, cast) = (pod_collect_to_vec(OBJECT), layout.cast.filter(|_| may_cast));
        cast.inspect(|cast| cast.patch(&mut object));
        let ebpf = EbpfLoader::new()
            .override_global("PLAIN_BYTES", &cast.map_or(0, |cast| cast.plain_struct), true)
            .override_global("OFFSETS", &layout.offsets[..], true)
            .override_global("SHAPES", &system_calls::shapes(architecture), true)
            .override_global("PID_NAMESPACE", &namespace, true)
            .override_global("CONVENTION", bytes_of(&layout.convention), true)
            .override_global("REQUEST", bytes_of(&ring_request), true)
            .override_global("RING_BYTES", &u64::from(ring_bytes), true)
            .map_max_entries("EVENTS", ring_bytes)
            .map_max_entries("SCRATCH", Slot::COUNT * cpus)
            .map_max_entries("EXEC_SCRATCH", cpus)
            .load(cast_slice(&object))
            .context(
                "the kernel refused the sensor. In a container, it needs --privileged; in a user \
                 namespace or under kernel lockdown it cannot run",
            )?;
        let types = Types(Btf::parse(&blob, Endianness::default())?);
        Ok((Self { ebpf, layout, names: Vec::new(), facts: Vec::new() }, types))
    }

    pub fn load_vfs(&mut self, types: &Types) -> Result<()> {
        if let Some(lack) = &self.layout.lack {
            bail!("{lack}");
        }
        let on_functions =
            self.ebpf.programs().filter(|(_, program)| matches!(program, Program::FExit(_)));
        self.load(on_functions.map(|(name, _)| name.into()).collect(), types)
    }

    pub fn load_tracepoint(&mut self, types: &Types) -> Result<()> {
        let names =
            [SYSTEM_CALLS].into_iter().chain(self.layout.ring_request.map(|_| RING_REQUESTS));
        self.load(names.map(String::from).collect(), types)
    }

    /// Loads one sensor's own programs, and those that both sensors share.
    fn load(&mut self, names: Vec<String>, Types(btf): &Types) -> Result<()> {
        self.names = names;
        self.names.sort();
        self.names.extend(SHARED.map(String::from));
        for name in &self.names {
            let loaded = match self.ebpf.program_mut(name) {
                Some(program) if program.fd().is_ok() => Ok(()),
                Some(Program::FExit(program)) => program.load(name, btf),
                Some(Program::BtfTracePoint(program)) => match program.load(name, btf) {
                    Err(ProgramError::Btf(_)) if name == RING_REQUESTS => {
                        program.load(RING_REQUESTS_BEFORE_6_4, btf)
                    }
                    loaded => loaded,
                },
                _ => Err(ProgramError::UnexpectedProgramType),
            };
            loaded
                .map_err(in_brief)
                .with_context(|| format!("the kernel will not take a program on {name}"))?;
        }
        let programs = self.names.iter().filter_map(|name| self.ebpf.program(name)?.fd().ok());
        let facts = programs.map(|own| format!("/proc/self/fdinfo/{}", own.as_fd().as_raw_fd()));
        self.facts = facts.map(File::open).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// A program stays attached for as long as its link lives.
    pub fn attach(&mut self) -> Result<Vec<FdLink>> {
        let mut attach = |name: &str| match self.ebpf.program_mut(name) {
            Some(Program::FExit(program)) => {
                program.attach().and_then(|link| program.take_link(link)).map(FdLink::from)
            }
            Some(Program::BtfTracePoint(program)) => {
                program.attach().and_then(|link| program.take_link(link)).map(FdLink::from)
            }
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        self.names
            .iter()
            .map(|name| attach(name).with_context(|| format!("cannot attach to {name}")))
            .collect()
    }

    /// Counts the runs that the kernel skipped: once it has preempted a program, it will not run it
    /// again on that CPU until it has finished.
    pub fn skips(&self) -> u64 {
        let count = |facts: &File| {
            let mut text = [0; 1024];
            let length = facts.read_at(&mut text, 0).ok()?;
            let (_, rest) = text[..length].split_once_str("recursion_misses:")?;
            rest.fields().next()?.to_str().ok()?.parse::<u64>().ok()
        };
        self.facts.iter().filter_map(count).sum()
    }
}

//! Loads the eBPF object, tells it which trees to follow, and turns what it reports into records.

mod architecture;
mod btf;
mod cast;
mod clues;
mod containers;
mod decode;
mod event;
mod host_name;
mod layout;
mod load;
mod member;
mod mounts;
pub mod preflight;
mod resolve;
mod system_calls;
mod view;

use std::{
    collections::BTreeMap,
    fs::OpenOptions,
    os::fd::{AsFd, BorrowedFd},
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, ensure};
use aya::{
    maps::{HashMap, MapData, PerCpuHashMap, PerCpuValues, RingBuf},
    programs::links::FdLink,
};
use aya_log::EbpfLogger;
use bytemuck::{cast, must_cast};
use observer_common::Variable;
use observer_core::record::{Action, Actor, Body, Mark, Record, Time};

use self::{
    clues::Clues,
    containers::Containers,
    load::{Object, Types},
    member::{MemberWords, kernel_mark},
};
pub use self::{event::Event, member::Tree, mounts::Container, resolve::Resolver};
use crate::system::clock;

pub use observer_common::{Losses, Member, Ticket, role};

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// On the kernel's own functions: exact paths, and no cost to other system calls
    Vfs,
    /// On system calls: runs where the other cannot
    Tracepoint,
}

impl Kind {
    /// What it cannot promise.
    pub fn limits(self) -> &'static str {
        match self {
            Self::Vfs => {
                "it misses attempts that a security module or a read-only mount stops, other than opens"
            }
            Self::Tracepoint => {
                "paths of deletes and renames are resolved afterwards, and io_uring leaves a gap"
            }
        }
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    /// [default: vfs where the kernel takes it, else tracepoint]
    #[arg(long)]
    pub sensor: Option<Kind>,
    /// The size of the buffer between the kernel and the observer
    #[arg(long, value_name = "KIB", default_value_t = 4 * 1024, value_parser = clap::value_parser!(u32).range(4..=1 << 20))]
    ring_kib: u32,
}

const SELF_TEST: Tree = 0;

/// Map values travel as words, which aya knows to be plain data.
type LossWords = [u64; size_of::<Losses>() / 8];
type VariableWords = [u64; size_of::<Variable>() / 8];
const NO_LOSSES: LossWords = [0; _];
const BPF_NOEXIST: u64 = 1;
const BPF_EXIST: u64 = 2;

pub struct Sensor {
    pub kind: Kind,
    /// Why it is not the VFS sensor, unless that was not wanted.
    pub fallback_cause: Option<String>,
    pub containers: Containers,
    pub clues: Clues,
    object: Object,
    ring: RingBuf<MapData>,
    alarm: RingBuf<MapData>,
    members: HashMap<MapData, u32, MemberWords>,
    losses: PerCpuHashMap<MapData, Tree, LossWords>,
    variables: HashMap<MapData, Tree, VariableWords>,
    log: EbpfLogger<&'static dyn log::Log>,
    links: Vec<FdLink>,
    /// The kernel takes a while to let go of links, which is waited for on a thread.
    detaching: Option<JoinHandle<()>>,
    /// How often the kernel had skipped the programs when each tree was opened.
    skips: BTreeMap<Tree, u64>,
    skips_now: u64,
}

impl Sensor {
    /// Returns attached, and only once the sensor has seen an effect of this process.
    pub fn start(settings: Settings) -> Result<Self> {
        preflight::all()?;
        // A kernel may have the cast and refuse it, as it does with its JIT turned off.
        Self::load(settings, true).or_else(|refusal| {
            let sensor = Self::load(settings, false)?;
            log::warn!("the sensor reads through helpers, which costs more: {refusal:#}");
            Ok(sensor)
        })
    }

    fn load(settings: Settings, may_cast: bool) -> Result<Self> {
        let (mut object, types) = Object::new(settings.ring_kib, may_cast)?;
        let mut take = |name| object.ebpf.take_map(name).with_context(|| format!("no map {name}"));
        let mut sensor = Self {
            ring: take("EVENTS")?.try_into()?,
            alarm: take("ALARM")?.try_into()?,
            members: take("MEMBERS")?.try_into()?,
            losses: take("LOSSES")?.try_into()?,
            variables: take("VARIABLES")?.try_into()?,
            containers: Containers::new(take("INVITED")?.try_into()?),
            clues: Clues::new(take("CLUES")?.try_into()?),
            log: EbpfLogger::init(&mut object.ebpf)?,
            kind: settings.sensor.unwrap_or(Kind::Vfs),
            fallback_cause: None,
            object,
            links: Vec::new(),
            detaching: None,
            skips: BTreeMap::new(),
            skips_now: 0,
        };
        match sensor.bring_up(&types) {
            Err(error) if settings.sensor.is_none() => {
                (sensor.kind, sensor.fallback_cause) = (Kind::Tracepoint, Some(error.to_string()));
                sensor.bring_up(&types)?;
            }
            result => {
                result.with_context(|| format!("the {} sensor cannot run here", sensor.kind))?
            }
        }
        Ok(sensor)
    }

    pub fn describe(&self) -> String {
        let cause = self.fallback_cause.as_ref().map(|cause| format!(" Not vfs, because {cause}."));
        format!(
            "{}; it saw its own test event. Its limits: {}.{}",
            self.kind,
            self.kind.limits(),
            cause.unwrap_or_default()
        )
    }

    fn bring_up(&mut self, types: &Types) -> Result<()> {
        self.detach();
        match self.kind {
            Kind::Vfs => self.object.load_vfs(types)?,
            Kind::Tracepoint => self.object.load_tracepoint(types)?,
        }
        self.attach()?;
        self.prove_sight()
    }

    fn attach(&mut self) -> Result<()> {
        // Both sets at once would report each event twice.
        self.detaching.take().map(JoinHandle::join);
        if self.links.is_empty() {
            self.links = self.object.attach()?;
        }
        Ok(())
    }

    /// The programs stay loaded, but cost the machine nothing until a tree is opened.
    pub fn detach(&mut self) {
        let links = std::mem::take(&mut self.links);
        if !links.is_empty() {
            self.detaching = thread::Builder::new().spawn(|| drop(links)).ok();
        }
    }

    fn prove_sight(&mut self) -> Result<()> {
        const PROBE: &str = "/dev/null";
        self.track(std::process::id(), 0, SELF_TEST, 0)?;
        let opened = OpenOptions::new().write(true).open(PROBE);
        self.untrack(std::process::id());
        opened.context("the sensor's self-test could not open /dev/null")?;
        let mut seen = Vec::new();
        self.drain(clock::now(), usize::MAX, |_, event| {
            if let Body::Effect(effect) = event.record.1
                && let Action::Write { file, .. } = &effect.action
            {
                seen.push(file.path.clone());
            }
        });
        ensure!(
            seen.iter().any(|path| path.ends_with(PROBE.as_bytes())),
            "the sensor attached but did not see its own test event (it saw {seen:?}), so it would \
             miss the agent's too. Run the observer on a stock kernel, outside any sandbox that \
             emulates one"
        );
        Ok(())
    }

    pub fn open_tree(&mut self, tree: Tree) -> Result<()> {
        self.attach()?;
        self.skips.insert(tree, self.object.skips());
        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        let zeros = PerCpuValues::try_from(vec![NO_LOSSES; cpus])?;
        self.losses.insert(tree, zeros, 0).context("too many sessions are open")
    }

    pub fn close_tree(&mut self, tree: Tree) {
        self.losses.remove(&tree).ok();
        self.variables.remove(&tree).ok();
        self.skips.remove(&tree);
    }

    /// From now on, an agent's child is reported with this variable's value.
    pub fn read_variable(&mut self, tree: Tree, name: &str) -> Result<()> {
        let (mut start, mut mask) = ([0; 32], [0_u8; 32]);
        for (at, byte) in name.bytes().chain([b'=']).take(start.len()).enumerate() {
            (start[at], mask[at]) = (byte, u8::MAX);
        }
        let variable = Variable { name: must_cast(start), mask: must_cast(mask) };
        Ok(self.variables.insert(tree, must_cast::<_, VariableWords>(variable), 0)?)
    }

    pub fn count_skips(&mut self) {
        self.skips_now = self.object.skips();
    }

    /// As last counted, on the whole machine: the kernel does not say whose events they were.
    pub fn skips_since_opening(&self, tree: Tree) -> u64 {
        self.skips.get(&tree).map_or(0, |before| self.skips_now.saturating_sub(*before))
    }

    /// Follows a running process. False if it is followed already, or there is no room.
    pub fn adopt(&mut self, actor: &Actor, tree: Tree, role: u16) -> bool {
        let member = Member {
            start: actor.start,
            mark: kernel_mark(actor.mark),
            tree,
            image: actor.image,
            role,
        };
        self.members.insert(actor.pid, must_cast::<_, MemberWords>(member), BPF_NOEXIST).is_ok()
    }

    pub fn mark(&mut self, pid: u32, mark: Option<Mark>) {
        // It may have exited.
        self.update(pid, |member| member.mark = kernel_mark(mark)).ok();
    }

    pub fn actor(&self, pid: u32) -> Option<(Tree, Actor)> {
        self.member(pid).map(|member| (member.tree, decode::actor(pid, 0, &member)))
    }

    /// Follows `pid` and whatever it forks from now on. `role` is bits of [`role`].
    pub fn track(&mut self, pid: u32, start: Time, tree: Tree, role: u16) -> Result<()> {
        let member = Member { start, tree, role, ..Member::default() };
        Ok(self.members.insert(pid, must_cast::<_, MemberWords>(member), 0)?)
    }

    pub fn untrack(&mut self, pid: u32) {
        // It is gone already if the process has exited.
        self.members.remove(&pid).ok();
    }

    pub fn member(&self, pid: u32) -> Option<Member> {
        self.members.get(&pid, 0).ok().map(cast)
    }

    /// From now on each child of `pid` begins a branch.
    pub fn mark_children(&mut self, pid: u32) -> Result<()> {
        self.update(pid, |member| member.role |= role::MARKS)
    }

    fn update(&mut self, pid: u32, change: impl FnOnce(&mut Member)) -> Result<()> {
        let mut member = self.member(pid).context("the process is not tracked")?;
        change(&mut member);
        Ok(self.members.insert(pid, must_cast::<_, MemberWords>(member), BPF_EXIST)?)
    }

    pub fn processes(&self, tree: Tree) -> Vec<u32> {
        let members = self.members.iter().flatten();
        members
            .filter(|(_, words)| cast::<_, Member>(*words).tree == tree)
            .map(|(pid, _)| pid)
            .collect()
    }

    /// The totals since the tree was opened.
    pub fn losses(&self, tree: Tree) -> Losses {
        let mut total = NO_LOSSES;
        for cpu in self.losses.get(&tree, 0).iter().flat_map(|cpus| cpus.iter()) {
            total.iter_mut().zip(cpu).for_each(|(sum, count)| *sum += count);
        }
        cast(total)
    }

    /// The first is readable while events wait, and the second once many do.
    pub fn signals(&self) -> [BorrowedFd<'_>; 2] {
        [self.ring.as_fd(), self.alarm.as_fd()]
    }

    /// Hands over at `most` so many events, in order, up to the moment `until`. Returns how many.
    pub fn drain(
        &mut self,
        until: Time,
        most: usize,
        mut deliver: impl FnMut(Tree, Event),
    ) -> usize {
        self.log.flush();
        while self.alarm.next().is_some() {}
        for count in 0..most {
            let Some(event) = self.ring.next() else { return count };
            let (header, rest) = match decode::header(&event) {
                Ok(split) => split,
                Err(gap) => {
                    // The event names no tree, so any open one may have lost it.
                    for &tree in self.skips.keys() {
                        deliver(tree, Record(until, Body::Gap(gap.clone())).into());
                    }
                    continue;
                }
            };
            let (tree, time) = (header.member.tree, header.time);
            let Some(mut event) = decode::event(header, rest) else { continue };
            for earlier in self.containers.place(&header, &mut event) {
                deliver(tree, Record(time, earlier).into());
            }
            deliver(tree, event);
            if time > until {
                return count + 1;
            }
        }
        most
    }
}

/// Events that lie one after the other, without a kernel.
#[cfg(any(fuzzing, test))]
pub fn decode_all(mut bytes: &[u8]) -> impl Iterator<Item = Record> {
    let events = std::iter::from_fn(move || {
        let (header, rest) = decode::header(bytes).ok()?;
        let length: usize = header.lengths.iter().map(|length| *length as usize).sum();
        bytes = rest.get(length..).unwrap_or_default();
        Some(decode::event(header, rest))
    });
    let (events, mut resolver): (Vec<_>, _) = (events.flatten().collect(), Resolver::default());
    let mut look = |paths: Vec<_>| vec![crate::system::dir_entry::DirEntry::Plain; paths.len()];
    let mut paths = resolver.prepare(events.iter(), &mut look);
    events.into_iter().map(|event| paths.complete(event).0).collect::<Vec<_>>().into_iter()
}

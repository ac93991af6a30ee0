//! A real daemon on a fake kernel and a scratch store, for tests and the fuzzer.

use anyhow::Result;
use observer_core::{
    policy::Policy,
    protocol::{Message, Reply},
};
use tempfile::TempDir;
use tokio::{runtime::Runtime, sync::Semaphore};

use crate::{
    adapters::{self, built_in_policy},
    daemon::{Daemon, FakeTracer, Peer, Settings},
    store::Store,
    survey::Spawner,
    system::process::RecorderId,
};

thread_local! {
    /// The built-in policy, parsed once for all inputs.
    pub static POLICY: Policy = built_in_policy().expect("the built-in policy is valid");
}

pub struct FakeMachine {
    pub daemon: Daemon,
    pub kernel: FakeTracer,
    pub folder: TempDir,
    runtime: Runtime,
}

impl FakeMachine {
    pub fn start() -> Result<Self> {
        Self::start_in(tempfile::tempdir()?)
    }

    pub fn start_in(folder: TempDir) -> Result<Self> {
        let kernel = FakeTracer::default();
        let settings = Settings {
            own: RecorderId::own(folder.path().join("socket"), true),
            spawner: Spawner::Threads,
            built_in: POLICY.with(Policy::clone),
            policy: None,
            how_to_install: adapters::HOW_TO_INSTALL,
        };
        let daemon =
            Daemon::new(Box::new(kernel.clone()), Store::create(folder.path())?, settings)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { daemon, kernel, folder, runtime })
    }

    /// A connection from a process of this user's.
    pub fn connect(pid: u32) -> Peer {
        Peer::new(pid, nix::unistd::getuid().as_raw())
    }

    pub fn send(&self, peer: &mut Peer, message: Message) -> Result<Reply> {
        self.runtime.block_on(self.daemon.handle(peer, message, &Semaphore::new(1)))
    }

    /// Stops the daemon, and opens what it stored.
    pub fn stop(&self) -> Result<Store> {
        self.runtime.block_on(self.daemon.stop());
        Store::open(self.folder.path())
    }
}

//! Puts a daemon together, for `daemon` and for a `run` that has none to ask.

use std::{path::Path, thread};

use anyhow::Result;
use observer_core::policy::PolicyFile;

use super::hints;
use crate::{
    adapters,
    daemon::{self, Daemon, Settings},
    sensor::{self, Sensor},
    store::Store,
    survey::Spawner,
    system::{priority, process::RecorderId},
};

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    result
}

pub fn start_sensor(settings: sensor::Settings) -> Result<Sensor> {
    Sensor::start(settings).map_err(|error| hints::for_sensor(error, settings))
}

pub fn assemble(
    sensor: Sensor,
    store: Store,
    spawner: Spawner,
    own: RecorderId,
    policy: Option<&PolicyFile>,
) -> Result<Daemon> {
    let (built_in, how_to_install) = (adapters::built_in_policy()?, adapters::HOW_TO_INSTALL);
    Daemon::new(
        Box::new(sensor),
        store,
        Settings { own, spawner, built_in, policy, how_to_install },
    )
}

/// Serves the socket, and the telemetry port if there is one, for as long as the runtime lasts.
pub fn serve(daemon: &Daemon, socket: &Path, telemetry_port: Option<u16>) -> Result<()> {
    if let Some(port) = telemetry_port {
        daemon::serve_telemetry(port, daemon.clone(), adapters::telemetry::read_event)?;
    }
    tokio::task::spawn_local(daemon::serve(daemon::listen(socket)?, daemon.clone()));
    tokio::task::spawn_local(daemon::pump(daemon.clone()));
    Ok(())
}

/// Indexes older sessions and then does `more`, on a thread that nothing waits for.
pub fn keep_store(folder: &Path, more: impl FnOnce(&Store) + Send + 'static) -> Result<()> {
    let mut store = Store::open(folder)?;
    thread::Builder::new().name("upkeep".into()).spawn(move || {
        priority::lower();
        if let Err(error) = store.index_older_sessions() {
            log::warn!("cannot index the older sessions: {error:#}");
        }
        more(&store);
    })?;
    Ok(())
}

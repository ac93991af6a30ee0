//! Puts a daemon together, for `daemon` and for a `run` that has none to ask.

use anyhow::{Error, Result};
use observer_core::policy::PolicyFile;

use super::hints;
use crate::{
    adapters,
    daemon::{self, Daemon, Settings, Socket},
    sensor::{self, Sensor},
    store::Store,
    survey::Spawner,
    system::process::RecorderId,
};

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    result
}

pub fn start_sensor(settings: sensor::Settings) -> Result<Sensor> {
    let sensor = Sensor::start(settings).map_err(|error| hints::for_sensor(error, settings))?;
    // The kernel's types took more memory than all that stays.
    mimalloc::collect(true);
    Ok(sensor)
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

/// Serves the telemetry port, if there is one, for as long as the runtime lasts. The future serves
/// the socket, and ends if that is lost for good.
pub fn serve(
    daemon: &Daemon,
    socket: Socket,
    telemetry_port: Option<u16>,
) -> Result<impl Future<Output = Error> + use<>> {
    if let Some(port) = telemetry_port {
        daemon::serve_telemetry(port, daemon.clone(), adapters::telemetry::read_event)?;
    }
    tokio::task::spawn_local(daemon::pump(daemon.clone()));
    daemon::serve(socket, daemon.clone())
}

//! Where the observer listens.

use std::path::PathBuf;

pub const SOCKET_VARIABLE: &str = "OBSERVER_SOCKET";
const DAEMON_SOCKET: &str = "/run/observer/observer.sock";

pub fn daemon_socket() -> PathBuf {
    std::env::var_os(SOCKET_VARIABLE)
        .filter(|path| !path.is_empty())
        .map_or(DAEMON_SOCKET.into(), PathBuf::from)
}

/// A process can change its own environment, so the usual place is always among them.
pub fn known_sockets() -> [PathBuf; 2] {
    [daemon_socket(), DAEMON_SOCKET.into()]
}

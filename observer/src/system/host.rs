//! This machine.

pub fn name() -> String {
    nix::sys::utsname::uname().map(|own| own.nodename().display().to_string()).unwrap_or_default()
}

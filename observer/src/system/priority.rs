//! The priority of the calling thread, which the threads that it starts inherit.

use nix::libc;

#[expect(unsafe_code, reason = "nix has no wrapper for this system call")]
fn set(nice: i32) {
    // SAFETY: the call takes only numbers. A refusal leaves the priority as it was.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
}

/// Lets it keep up when the watched processes fill every core. That needs root; the unit asks
/// systemd for the same.
pub fn raise() {
    set(-10);
}

/// For slow work that nothing else should wait for.
pub fn lower() {
    set(5);
}

/// For work that a call may wait for a little, unless it is known to be long.
pub fn for_background(is_long: bool) {
    set(if is_long { 10 } else { 0 });
}

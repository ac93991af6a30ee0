//! What the machine must offer. Each failure says what to do.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use aya::util::KernelVersion;

use super::architecture::Architecture;

pub const BTF: &str = "/sys/kernel/btf/vmlinux";

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;

pub fn all() -> Result<()> {
    kernel()?;
    btf()?;
    privilege()
}

pub fn kernel_release() -> String {
    nix::sys::utsname::uname().map(|name| name.release().display().to_string()).unwrap_or_default()
}

pub fn kernel() -> Result<()> {
    Architecture::current()?;
    ensure!(
        KernelVersion::current()? >= KernelVersion::new(5, 17, 0),
        "Linux {} is too old: the sensor needs 5.17 or later. Boot a newer kernel (on Ubuntu 22.04, \
         install linux-generic-hwe-22.04)",
        kernel_release()
    );
    Ok(())
}

pub fn btf() -> Result<()> {
    ensure!(
        Path::new(BTF).exists(),
        "this kernel does not describe its types: {BTF} is missing. Boot a kernel built with \
         CONFIG_DEBUG_INFO_BTF=y, as the main distributions' are; in a container, mount /sys"
    );
    Ok(())
}

pub fn privilege() -> Result<()> {
    let status = fs::read_to_string("/proc/self/status").context("cannot read /proc: mount it")?;
    let effective =
        status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap_or_default();
    let held = u64::from_str_radix(effective.trim(), 16)?;
    ensure!(
        held & CAP_SYS_ADMIN != 0 || held & CAP_PERFMON_AND_BPF == CAP_PERFMON_AND_BPF,
        "tracing needs root (or CAP_BPF and CAP_PERFMON)"
    );
    Ok(())
}

//! What the machine must offer. Each failure says what to do.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;
use observer_core::hint::Hint;

use super::architecture::Architecture;

pub const BTF: &str = "/sys/kernel/btf/vmlinux";

/// The newest that both sensors call. The VFS sensor needs more, and yields to the other without them.
const HELPERS: [&str; 4] = ["ringbuf_output", "ktime_get_boot_ns", "get_current_task_btf", "loop"];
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

/// Goes by what the kernel has and not by its number: RHEL 9 says 5.14, and has it all.
pub fn kernel() -> Result<()> {
    Architecture::current()?;
    // With no types to read, `btf` says so.
    fs::read(BTF).map_or(Ok(()), |types| check_helpers(&types, &kernel_release()))
}

fn check_helpers(types: &[u8], release: &str) -> Result<()> {
    let lacks = |name: &&str| !types.contains_str(format!("\0BPF_FUNC_{name}\0"));
    HELPERS.into_iter().find(lacks).map_or(Ok(()), |name| {
        let error = anyhow!(
            "Linux {release} is too old: it lacks the helper bpf_{name}, which came with 5.17"
        );
        Err(error.hint(way_to_newer(release)))
    })
}

fn way_to_newer(release: &str) -> &'static str {
    match release.to_lowercase() {
        own if own.contains("microsoft") => {
            "In Windows, run `wsl --update` and then `wsl --shutdown`."
        }
        own if own.contains(".el") => {
            "On RHEL 9 and its kin, run `sudo dnf upgrade kernel` and reboot. Earlier releases cannot run it."
        }
        _ => {
            "On Ubuntu 22.04, run `sudo apt install linux-generic-hwe-22.04` and reboot. Debian has a newer kernel from 12 on."
        }
    }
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

#[cfg(test)]
mod tests {
    use observer_core::hint::hints;

    use super::*;

    #[test]
    fn a_kernel_is_judged_by_its_helpers_and_told_its_own_way_forward() {
        let types = |count| {
            HELPERS[..count]
                .iter()
                .flat_map(|name| format!("\0BPF_FUNC_{name}\0").into_bytes())
                .collect::<Vec<_>>()
        };
        check_helpers(&types(HELPERS.len()), "5.14.0-503.el9.x86_64").unwrap();
        for (release, way) in [
            ("5.15.167.4-microsoft-standard-WSL2", "wsl --update"),
            ("5.15.0-130-generic", "hwe-22.04"),
        ] {
            let error = check_helpers(&types(HELPERS.len() - 1), release).unwrap_err();
            assert!(
                error.to_string().contains("bpf_loop")
                    && hints(&error).any(|own| own.contains(way))
            );
        }
    }
}

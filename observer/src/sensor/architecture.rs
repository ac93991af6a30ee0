//! How each supported processor passes a system call.

use std::{array, env::consts::ARCH};

use anyhow::{Result, bail};
use observer_common::kernel::Convention;

const X32_BIT: u32 = 0x4000_0000;
const TS_COMPAT: u32 = 2;
const TIF_32BIT: u32 = 1 << 22;

#[derive(Clone, Copy)]
pub enum Architecture {
    X86_64,
    Arm64,
}

impl Architecture {
    pub fn current() -> Result<Self> {
        match ARCH {
            "x86_64" => Ok(Self::X86_64),
            "aarch64" if cfg!(target_endian = "little") => Ok(Self::Arm64),
            _ => bail!("the sensor runs on x86-64 and little-endian arm64 only"),
        }
    }

    /// `offset` finds a member of a kernel struct.
    pub fn convention(self, offset: impl Fn(&str, &str) -> Option<u32>) -> Option<Convention> {
        let register = |name| offset("pt_regs", name);
        Some(match self {
            Self::X86_64 => {
                let pair = |wide, narrow| Some([register(wide)?, register(narrow)?]);
                Convention {
                    number: register("orig_ax")?,
                    number_mask: !X32_BIT,
                    mode: offset("task_struct", "thread_info.status")?,
                    mode_mask: TS_COMPAT,
                    arguments: [
                        pair("di", "bx")?,
                        pair("si", "cx")?,
                        pair("dx", "dx")?,
                        pair("r10", "si")?,
                        pair("r8", "di")?,
                        pair("r9", "bp")?,
                    ],
                }
            }
            Self::Arm64 => {
                let mut registers = (register("user_regs.regs")?..).step_by(size_of::<u64>());
                let mut arguments = array::from_fn(|_| [registers.next().unwrap_or_default(); 2]);
                // The result has overwritten the first register.
                arguments[0] = [register("orig_x0")?; 2];
                Convention {
                    number: register("syscallno")?,
                    number_mask: u32::MAX,
                    mode: offset("task_struct", "thread_info.flags")?,
                    mode_mask: TIF_32BIT,
                    arguments,
                }
            }
        })
    }
}

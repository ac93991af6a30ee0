//! Lets the object read kernel memory by plain loads, where the kernel has `bpf_rdonly_cast`.
//! Rust cannot declare a kernel function, so the calls of it are patched in.

use observer_common::kernel::{CAST_PLACEHOLDER, PLAIN_STRUCT};

use super::btf::Types;

const CALL: u64 = 0x85;
const OF_KERNEL_FUNCTION: u64 = 2 << 12;

/// Ids in the kernel's BTF.
#[derive(Clone, Copy)]
pub struct Cast {
    function: u32,
    pub plain_struct: u32,
}

impl Cast {
    pub fn find(types: &Types) -> Option<Self> {
        let function = types.function_id("bpf_rdonly_cast")?;
        Some(Self { function, plain_struct: types.struct_id(PLAIN_STRUCT)? })
    }

    /// An instruction is one word of the object.
    pub fn patch(self, object: &mut [u64]) {
        let placeholder = CALL | u64::from(CAST_PLACEHOLDER) << 32;
        for instruction in object.iter_mut().filter(|word| **word == placeholder) {
            *instruction = CALL | OF_KERNEL_FUNCTION | u64::from(self.function) << 32;
        }
    }
}

//! Reads the kernel's structs, at offsets that the loader took from its BTF.

use aya_ebpf::{
    Global,
    helpers::{
        bpf_get_current_task, bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_probe_read_user,
        generated,
    },
};
use observer_common::kernel::{CAST_PLACEHOLDER, CAST_ROOM, FIELDS, Field};

#[unsafe(no_mangle)]
static OFFSETS: [Global<u32>; FIELDS.len()] = [const { Global::new(0) }; FIELDS.len()];

/// The id of a struct that begins with plain bytes, or 0 if the kernel cannot cast an address.
#[unsafe(no_mangle)]
static PLAIN_BYTES: Global<u32> = Global::new(0);

#[inline(always)]
pub fn offset(field: Field) -> u64 {
    OFFSETS[field as usize].load().into()
}

/// Reads one field of a struct that the loader fills in. The verifier sees it as a constant.
macro_rules! setting {
    ($name:ident $($field:tt)+) => {
        // SAFETY: it is a static. Volatile, so that its placeholder value is not compiled in.
        unsafe { (&raw const $name $($field)+).read_volatile() }
    };
}
pub(crate) use setting;

/// The address of a kernel object. Reading through a bad one gives zero.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Object(pub u64);

impl Object {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task() })
    }

    /// From Linux 6.2 on, an address can be loaded from directly, for a fraction of a helper's cost.
    #[inline(always)]
    fn cast(self) -> Option<Typed> {
        let plain_bytes = PLAIN_BYTES.load();
        // SAFETY: if that id is set, the loader has pointed this call at `bpf_rdonly_cast`, which
        // has this signature and takes any address.
        (plain_bytes != 0).then(|| unsafe {
            let cast: extern "C" fn(u64, u32) -> *const u8 =
                core::mem::transmute(CAST_PLACEHOLDER as usize);
            Typed(cast(self.0, plain_bytes))
        })
    }

    #[inline(always)]
    pub fn read<T: Default>(self) -> T {
        const { assert!(size_of::<T>() <= CAST_ROOM) };
        match self.cast() {
            Some(bytes) => bytes.read_at(0),
            // SAFETY: the helper checks the address, and `T` is always made of integers.
            None => unsafe { bpf_probe_read_kernel(self.0 as *const T) }.unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub fn read_into(self, words: &mut [u64; CAST_ROOM / 8]) {
        if let Some(bytes) = self.cast() {
            for (at, word) in words.iter_mut().enumerate() {
                *word = bytes.read_at(8 * at as u64);
            }
            return;
        }
        // SAFETY: the helper checks the address, and writes zeros if it is bad.
        unsafe {
            generated::bpf_probe_read_kernel(words.as_mut_ptr().cast(), CAST_ROOM as _, self.0 as _)
        };
    }

    /// Returns the address of the member itself.
    #[inline(always)]
    pub fn at(self, field: Field) -> Self {
        Self(self.0 + offset(field))
    }

    #[inline(always)]
    pub fn plus(self, offset: u32) -> Self {
        Self(self.0 + u64::from(offset))
    }

    #[inline(always)]
    pub fn get<T: Default>(self, field: Field) -> T {
        self.at(field).read()
    }

    /// Returns the object that the member points to.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.get(field))
    }
}

/// A kernel object whose type the verifier knows, and which can therefore be read without a helper.
#[derive(Clone, Copy)]
pub struct Typed(pub *const u8);

impl Typed {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task_btf() }.cast())
    }

    /// `offset` must be one that the verifier sees as a constant.
    #[inline(always)]
    pub fn read_at<T>(self, offset: u64) -> T {
        // SAFETY: the verifier checks the load against the type, and a fault gives zero.
        unsafe { self.0.wrapping_add(offset as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    pub fn get<T>(self, field: Field) -> T {
        self.read_at(offset(field))
    }

    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.get(field))
    }

    #[inline(always)]
    pub fn untyped(self) -> Object {
        Object(self.0 as u64)
    }
}

#[inline(always)]
pub fn read_user<T>(address: u64) -> Option<T> {
    // SAFETY: the helper checks the address, and `T` is always made of integers.
    unsafe { bpf_probe_read_user(address as *const T) }.ok()
}

/// The `struct file` behind a descriptor of the current task.
#[inline(always)]
pub fn open_file(descriptor: u32) -> Option<Object> {
    let table = Typed::current_task().follow(Field::TaskFiles).follow(Field::FilesTable);
    if descriptor >= table.get(Field::TableSize) {
        return None;
    }
    let file = Object(table.get::<u64>(Field::TableFiles) + 8 * u64::from(descriptor)).read();
    (file != 0).then_some(Object(file))
}

#[inline(always)]
pub fn inode_of(file: Object) -> u64 {
    file.follow(Field::FileInode).get(Field::InodeNumber)
}

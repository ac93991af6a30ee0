//! What the kernel side knows of the files whose reads are reported: a Bloom filter of short names.

/// The length of the filter.
pub const FILTER_WORDS: u32 = 1 << POSITION_BITS;
const POSITION_BITS: u32 = 13;

/// The first eight bytes of a name, with zeros after a shorter one.
pub type Start = u64;

/// Something that the path of such a file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clue(u64);

impl Clue {
    /// The filter has some clue that [`Self::file_ends`] made. Looking for those takes another read.
    pub const ANY_ENDING: Self = Self::mixed(1, 0);

    /// A folder's clue counts however far above the file it is. That takes a walk to the root.
    pub const ANY_DEPTH: Self = Self::mixed(2, 0);

    #[inline]
    const fn mixed(kind: u64, value: u64) -> Self {
        let spread = (value ^ kind << 56).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((spread ^ spread >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93))
    }

    /// The file, or one of the two folders above it, has this name.
    #[inline]
    #[must_use]
    pub const fn named(name: Start) -> Self {
        Self::mixed(0x82, name)
    }

    /// The file or its folder has this name, and lies in a folder of that one.
    #[inline]
    #[must_use]
    pub const fn named_in(name: Start, folder: Start) -> Self {
        Self::mixed(0x83, name ^ Self::named(folder).0)
    }

    /// The file's name begins with the first four of these bytes.
    #[inline]
    #[must_use]
    pub const fn file_begins(name: Start) -> Self {
        Self::mixed(0x84, name & 0xffff_ffff)
    }

    #[inline]
    #[must_use]
    pub const fn file_ends(last: [u8; 4]) -> Self {
        Self::mixed(0x85, u32::from_le_bytes(last) as u64)
    }

    /// The word of the filter that holds it.
    #[inline]
    #[must_use]
    pub const fn position(self) -> u32 {
        (self.0 >> (64 - POSITION_BITS)) as u32
    }

    /// The bits that it sets in that word.
    #[inline]
    #[must_use]
    pub const fn bits(self) -> u64 {
        1 << (self.0 >> 45 & 63) | 1 << (self.0 >> 39 & 63) | 1 << (self.0 >> 33 & 63)
    }
}

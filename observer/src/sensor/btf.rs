//! Finds members of structs in the kernel's BTF. It indexes the structs and decodes nothing else:
//! decoding every type takes longer than all the rest of starting up.

use hashbrown::HashMap;

const MAGIC: u16 = 0xEB9F;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;
/// `typedef`, `volatile`, `const`, `restrict` and a type tag: other names for the type they refer to.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];
const MAX_DEPTH: usize = 32;

pub struct Types<'a> {
    strings: &'a [u8],
    /// The bytes from each type's start on, by the type's id, which counts from 1.
    entries: Vec<&'a [u8]>,
    structs: HashMap<&'a [u8], u32>,
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

/// Returns a type's kind, and how many members or the like follow it.
fn kind_and_count(entry: &[u8]) -> Option<(u32, usize)> {
    word(entry, 1).map(|info| (info >> 24 & 0x1f, (info & 0xffff) as usize))
}

impl<'a> Types<'a> {
    pub fn index(blob: &'a [u8]) -> Option<Self> {
        let body = blob
            .get(word(blob, 1)? as usize..)
            .filter(|_| blob.starts_with(&MAGIC.to_ne_bytes()))?;
        let section =
            |at| body.get(word(blob, at)? as usize..)?.get(..word(blob, at + 1)? as usize);
        let (mut rest, mut index) = (
            section(2)?,
            Self { strings: section(4)?, entries: Vec::new(), structs: HashMap::new() },
        );
        while !rest.is_empty() {
            index.entries.push(rest);
            let (kind, count) = kind_and_count(rest)?;
            if kind == STRUCT {
                let id = index.entries.len().try_into().ok()?;
                index.structs.entry(index.string(word(rest, 0)?)?).or_insert(id);
            }
            let words = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | 15 | 19 => 3 * count,
                _ => return None,
            };
            rest = rest.get(4 * (3 + words)..)?;
        }
        Some(index)
    }

    fn string(&self, offset: u32) -> Option<&'a [u8]> {
        self.strings.get(offset as usize..)?.split(|&byte| byte == 0).next()
    }

    pub fn struct_id(&self, name: &str) -> Option<u32> {
        self.structs.get(name.as_bytes()).copied()
    }

    pub fn function_id(&self, name: &str) -> Option<u32> {
        let is_it = |entry: &[u8]| {
            kind_and_count(entry).is_some_and(|(kind, _)| kind == FUNCTION)
                && word(entry, 0).and_then(|at| self.string(at)) == Some(name.as_bytes())
        };
        (1..).zip(&self.entries).find(|(_, entry)| is_it(entry)).map(|(id, _)| id)
    }

    /// Returns a member's offset in bytes, or `None` if it is missing or a bit field. `path` is
    /// names joined by dots.
    pub fn offset(&self, container: &str, path: &str) -> Option<u32> {
        let start = (0, self.struct_id(container)?);
        let (bits, _) = path.split('.').try_fold(start, |(bits, id), name| {
            let (inner, id) = self.member(id, name.as_bytes(), 0)?;
            Some((inner.checked_add(bits)?, id))
        })?;
        (bits % 8 == 0).then_some(bits / 8)
    }

    /// Returns a member's offset in bits and its type. Members of nameless members count too.
    fn member(&self, id: u32, name: &[u8], depth: usize) -> Option<(u32, u32)> {
        let entry =
            self.entries.get((id as usize).checked_sub(1)?).filter(|_| depth < MAX_DEPTH)?;
        match kind_and_count(entry)? {
            (kind, _) if ALIASES.contains(&kind) => self.member(word(entry, 2)?, name, depth + 1),
            (STRUCT | UNION, count) => {
                entry.chunks_exact(12).skip(1).take(count).find_map(|member| {
                    // A bit field has its width in the top byte.
                    let (id, bits) =
                        (word(member, 1)?, word(member, 2).filter(|bits| bits >> 24 == 0)?);
                    match self.string(word(member, 0)?)? {
                        b"" => self
                            .member(id, name, depth + 1)
                            .and_then(|(inner, id)| Some((inner.checked_add(bits)?, id))),
                        own => (own == name).then_some((bits, id)),
                    }
                })
            }
            _ => None,
        }
    }
}

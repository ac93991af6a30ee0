//! Bytes that the watched party chose: paths, arguments, host names.

use std::{
    borrow::Borrow,
    ffi::OsStr,
    fmt::{self, Write},
    ops::Deref,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeMap};

/// Displays inertly. Stored as a string, or as `{"base64": …}` when it is not UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Name {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self))
    }

    pub fn of(path: impl AsRef<OsStr>) -> Self {
        path.as_ref().as_bytes().into()
    }

    /// The exact bytes, where text cannot carry them.
    pub fn base64(&self) -> Option<String> {
        str::from_utf8(self).is_err().then(|| BASE64_STANDARD.encode(&self.0))
    }
}

impl Deref for Name {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<Vec<u8>> for Name {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Escaped(&**self).fmt(out)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\"{self}\"")
    }
}

/// A terminal would act on it, or a reader would miss it.
pub fn is_hidden(character: char) -> bool {
    !matches!(character, ' '..='~') && character.escape_debug().len() > 1
}

/// Shows bytes on one line, with nothing that a terminal would act on or a reader would miss.
pub struct Escaped<T>(pub T);

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]>> fmt::Display for Escaped<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.as_ref().utf8_chunks() {
            if chunk.invalid().is_empty() && !chunk.valid().contains(is_hidden) {
                out.write_str(chunk.valid())?;
                continue;
            }
            for character in chunk.valid().chars() {
                if is_hidden(character) {
                    write!(out, "{}", character.escape_debug())?;
                } else {
                    out.write_char(character)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(self) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("base64", &self.base64())?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Name {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Name".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["string", "object"], "required": ["base64"]})
    }
}

struct NameVisitor;

impl<'de> de::Visitor<'de> for NameVisitor {
    type Value = Name;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<Name, E> {
        Ok(text.into())
    }

    fn visit_map<M: de::MapAccess<'de>>(self, mut map: M) -> Result<Name, M::Error> {
        let (_, encoded): (String, String) =
            map.next_entry()?.ok_or_else(|| de::Error::missing_field("base64"))?;
        BASE64_STANDARD.decode(encoded).map(Name::from).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_bytes_display_inertly() {
        let name = Name::from(&b"a\x1b[2J\r\n\xe2\x80\xae\xff'\xc3\xa9"[..]);
        assert_eq!(name.to_string(), r"a\u{1b}[2J\r\n\u{202e}\xff'é");
    }

    #[test]
    fn any_bytes_survive_storage() {
        for bytes in [&b"plain"[..], b"\xfe", b"\xff", b""] {
            let json = serde_json::to_string(&Name::from(bytes)).unwrap();
            assert_eq!(&*serde_json::from_str::<Name>(&json).unwrap(), bytes);
        }
    }
}

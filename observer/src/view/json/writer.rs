//! Writes JSON that is safe to print.

use std::io::{self, Write};

use observer_core::name;
use serde::Serialize;

/// Escapes what JSON allows raw but a terminal would act on, such as a bidi override.
struct Printable;

impl serde_json::ser::Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        for piece in text.split_inclusive(name::is_hidden) {
            let shown = piece.trim_end_matches(name::is_hidden);
            out.write_all(shown.as_bytes())?;
            piece[shown.len()..]
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        }
        Ok(())
    }
}

pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Printable))?)
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write(out, value)?;
    out.write_all(b"\n")
}

//! Escapes text, and cuts it by the bytes that it then takes.

use bstr::ByteSlice;
use minijinja::{Environment, Value};
use observer_core::name::Escaped;

/// At most `most` bytes, and a mark where it is cut.
fn escaped(text: &str, most: usize) -> String {
    let (mut html, mut buffer) = (String::new(), [0; 4]);
    for character in text.chars() {
        let piece = match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            '"' => "&#34;",
            '\'' => "&#39;",
            _ => character.encode_utf8(&mut buffer),
        };
        if html.len() + piece.len() > most {
            return html + "…";
        }
        html += piece;
    }
    html
}

/// A text with a limit of its own, which `all` leaves alone.
pub fn one(text: &str, most: usize) -> Value {
    Value::from_safe_string(escaped(text, most))
}

/// Applies to every text that a template prints, so that none can be overlooked.
pub fn all(environment: &mut Environment, most: usize) {
    environment.set_formatter(move |out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => Ok(out.write_str(&escaped(text, most))?),
        _ => minijinja::escape_formatter(out, state, value),
    });
}

/// Escapes at most `most` characters of a text, and keeps its line breaks.
pub fn lines_of(text: &[u8], most: usize) -> String {
    let end = text.char_indices().nth(most).map_or(text.len(), |(end, ..)| end);
    let lines: Vec<_> = text[..end].split_str("\n").map(|line| Escaped(line).to_string()).collect();
    let rest = if end < text.len() {
        format!("… ({} more bytes)", text.len() - end)
    } else {
        String::new()
    };
    lines.join("\n") + &rest
}

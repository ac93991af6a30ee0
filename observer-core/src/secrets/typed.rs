//! Finds the passwords among the lines that are typed into a process.

use std::ops::Range;

use super::{programs::is_among, shape, value::can_be_secret};

const ANSWERS: &str = "exit quit logout help clear continue next step abort cancel skip retry done \
    list show make pytest python python3 bash";

/// Nothing shows the prompt that a line answers. So a lone word is taken for a password unless it
/// reads as a command; and if the process asks for nothing else, any line is.
pub fn find(text: &[u8], is_prompted: bool) -> impl Iterator<Item = Range<usize>> {
    let lines = text.split(|byte| b"\r\n".contains(byte)).scan(0, |at, line| {
        *at += line.len() + 1;
        Some((*at - line.len() - 1, line))
    });
    let is_password = move |line: &[u8]| {
        let is_code = line.ends_with(b";") || (line.ends_with(b")") && line.contains(&b'('));
        let is_lone =
            !line.contains(&b' ') && !is_code && !matches!(line, [b'\\' | b':' | 0x1b, ..]);
        let is_name = shape::is_wordy(line) && line.contains(&b'/');
        line.len() >= 4
            && (is_prompted || is_lone)
            && !is_name
            && !is_among(ANSWERS, line)
            && can_be_secret(line)
    };
    lines.filter(move |(_, line)| is_password(line)).map(|(start, line)| start..start + line.len())
}

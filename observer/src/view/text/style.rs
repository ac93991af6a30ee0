//! The colours and the layout that all text shares.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use observer_core::record::Severity;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn colour(severity: Severity) -> Style {
    match severity {
        Severity::Critical | Severity::High => AnsiColor::Red.on_default().bold(),
        Severity::Medium => AnsiColor::Yellow.on_default().bold(),
        Severity::Low => AnsiColor::Cyan.on_default().bold(),
    }
}

pub fn row(out: &mut impl Write, label: &str, text: impl Display) -> io::Result<()> {
    writeln!(out, "  {DIM}{label:<9}{DIM:#} {text}")
}

/// Writes a row for each line. Only the first has the label.
pub fn rows(
    out: &mut impl Write,
    label: &str,
    lines: impl Iterator<Item = String>,
) -> io::Result<()> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(lines).try_for_each(|(label, line)| row(out, label, line))
}

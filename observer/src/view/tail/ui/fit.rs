//! Fits styled text to a width. Nothing is cut without a mark.

use ansi_to_tui::IntoText;
use ratatui::{
    style::Style,
    text::{Line, Span},
};

/// Where the text of a `text::row` begins.
const HANG: usize = 12;

/// One span for each character.
fn characters(text: &str) -> Vec<Span<'static>> {
    let text = text.into_text().unwrap_or_default();
    let graphemes = text.iter().flat_map(|line| line.styled_graphemes(Style::new()));
    graphemes.map(|each| Span::styled(each.symbol.to_owned(), each.style)).collect()
}

fn how_many_fit(characters: &[Span], width: usize) -> usize {
    let mut used = 0;
    let fits = |character: &&Span| {
        used += character.width();
        used <= width
    };
    characters.iter().take_while(fits).count()
}

pub fn cut(text: &str, width: usize) -> Line<'static> {
    let mut characters = characters(text);
    if how_many_fit(&characters, width) < characters.len() {
        characters.truncate(how_many_fit(&characters, width.saturating_sub(1)));
        characters.push("…".into());
    }
    characters.into()
}

/// Continuations are indented, so that a long name cannot pass for a row of its own.
pub fn wrap(text: &str, width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for characters in text.lines().map(characters) {
        let (mut rest, mut indent) = (&characters[..], 0);
        loop {
            let mut end = how_many_fit(rest, width - indent).max(1).min(rest.len());
            if end < rest.len() {
                let space = rest[..end].iter().rposition(|character| character.content == " ");
                end = space.filter(|space| *space > end / 2).map_or(end, |space| space + 1);
            }
            lines.push([&[" ".repeat(indent).into()], &rest[..end]].concat().into());
            (rest, indent) = (&rest[end..], HANG.min(width / 4));
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_at_any_width() {
        let text = "\x1b[1mab\x1b[0m 日本語のファイル /a/long/path/without/spaces";
        for width in 0..60 {
            let lines = wrap(text, width);
            let joined: String = lines.iter().map(ToString::to_string).collect();
            assert_eq!(joined.replace(' ', ""), "ab日本語のファイル/a/long/path/without/spaces");
            assert!(lines.iter().all(|line| line.width() <= width.max(2)));
            let line = cut(text, width);
            assert!(line.width() <= width.max(1));
            assert_eq!(line.to_string().ends_with('…'), width < 47);
        }
    }
}

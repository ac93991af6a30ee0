//! Lays the screen out: the totals, the outline, the `why` and the keys.

use anstyle::AnsiColor;
use observer_core::{name::Escaped, summary::Summary, words::count};
use ratatui::{
    Frame,
    style::{Color, Style},
    text::Line,
};

use super::{
    board::Board,
    cursor::Cursor,
    detail, fit,
    label::{self, ALERT},
    outline::{Outline, Row},
    prompt::{Deed, Prompt},
};
use crate::view::{
    text::style::{BOLD, DIM},
    words,
};

/// Below this, the `why` shows only when it is asked for.
const LEAST_FOR_BOTH: usize = 10;
const EMPTY: &str = "No session is running; the next one will appear here.\n\
                     To look at one that has ended, add --session ID.";
const KEYS: &[(&str, &str)] = &[
    ("q", "quit"),
    ("↑↓", "move"),
    ("Enter/←→", "fold"),
    ("n", "next finding"),
    ("w", "whole why"),
    ("/", "search"),
];
const FINDING_KEYS: &[(&str, &str)] = &[
    ("q", "quit"),
    ("r", "resolve"),
    ("a", "accept"),
    ("u", "restore"),
    ("n", "next"),
    ("w", "why"),
    ("/", "search"),
];
const ZOOMED_KEYS: &[(&str, &str)] =
    &[("q", "quit"), ("↑↓", "scroll"), ("w", "back"), ("n", "next finding")];

type Lines = Vec<Line<'static>>;

pub fn all(frame: &mut Frame, board: &Board, outline: &Outline, cursor: &mut Cursor) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let (selected, room) = (cursor.locate(outline), height.saturating_sub(2));
    let mut lines = vec![fit::cut(&totals(board), width)];
    match outline.rows.get(selected) {
        None => lines.extend(fit::wrap(EMPTY, width)),
        Some(row) if cursor.zoom.is_some() => lines.extend(why(row, board, cursor, width, room)),
        Some(row) => {
            let below = if room < LEAST_FOR_BOTH { 0 } else { room * 9 / 20 };
            let pane = why(row, board, cursor, width, below);
            lines.extend(list(outline, selected, cursor, width, room - below));
            lines.resize(1 + room - below, Line::default());
            lines.extend(pane);
        }
    }
    lines.resize(1 + room, Line::default());
    let finding = outline.rows.get(selected).and_then(Row::finding_id);
    let last = match (&board.prompt, &board.reply) {
        (Some(own), _) => prompt(own, finding.as_deref(), width),
        (_, Some(reply)) => reply.lines().next().unwrap_or_default().into(),
        _ => keys(cursor, finding.is_some()),
    };
    lines.push(fit::cut(&last, width));
    for (line, area) in lines.into_iter().zip(area.rows()) {
        frame.render_widget(line, area);
    }
}

/// The findings come first, so that they are the last thing that a narrow screen loses.
fn totals(board: &Board) -> String {
    let total = Summary { finished: true, ..board.total() };
    let mut parts = vec![if total.findings.is_empty() {
        format!("{BOLD}No findings{BOLD:#}")
    } else {
        let style = AnsiColor::Red.on_default().bold();
        format!("{style}{}{style:#}", words::answer(&Summary { gaps: 0, ..total.clone() }, false))
    }];
    let mut warn = |is_so: bool, text: String| {
        parts.extend(is_so.then(|| format!("{ALERT}{text}{ALERT:#}")));
    };
    warn(board.is_cut_off, "the daemon has gone; waiting for it".into());
    warn(board.downtimes > 0, format!("the daemon was down {}", count(board.downtimes, "time")));
    warn(
        !board.search.is_empty(),
        format!("only lines with {} (Esc shows all)", words::name(board.search.as_bytes(), 30)),
    );
    warn(total.gaps > 0, count(total.gaps, "gap"));
    warn(total.unknown > 0, count(total.unknown, "effect") + " not judged");
    warn(board.missed_by_hook > 0, format!("--on-finding missed {}", board.missed_by_hook));
    warn(board.filter.is_set(), "filtered".into());
    let sessions = count(board.sessions.len() as u64 + board.dropped_sessions, "session");
    parts.push(match board.dropped_sessions {
        0 => sessions,
        dropped => format!("{sessions} ({dropped} dropped from this view)"),
    });
    parts.join(" · ")
}

fn list(
    outline: &Outline,
    selected: usize,
    cursor: &mut Cursor,
    width: usize,
    height: usize,
) -> Lines {
    let top = cursor.scroll(height, outline.rows.len());
    let line = |(index, row)| {
        let mut line = fit::cut(&label::of(row).unwrap_or_default(), width);
        if index == selected {
            // One even bar: reversed, each colour would become a patch of background.
            line.style = Style::new().reversed().fg(Color::Reset);
            line.spans.iter_mut().for_each(|span| span.style = Style::new());
        }
        line
    };
    outline.rows.iter().enumerate().skip(top).take(height).map(line).collect()
}

fn why(row: &Row, board: &Board, cursor: &mut Cursor, width: usize, height: usize) -> Lines {
    let Some(height) = height.checked_sub(1) else { return Vec::new() };
    let lines = fit::wrap(&board.reply.clone().unwrap_or_else(|| detail::of(row)), width);
    let hidden = lines.len().saturating_sub(height);
    (cursor.zoom, cursor.page) = (cursor.zoom.map(|first| first.min(hidden)), height);
    let first = cursor.zoom.unwrap_or(0);
    let more = match hidden - first {
        0 => String::new(),
        more => format!("─ {} below ", count(more as u64, "more line")),
    };
    let title = format!("── Why ─ session {} {more}", Escaped(&row.report.id));
    let title = fit::cut(&format!("{DIM}{title:─<width$}{DIM:#}"), width);
    [title].into_iter().chain(lines.into_iter().skip(first).take(height)).collect()
}

fn prompt(prompt: &Prompt, finding: Option<&str>, width: usize) -> String {
    let question = match (prompt.deed, finding) {
        (None, _) => "Search:".into(),
        (Some(_), None) => {
            return "That is for a finding. Esc goes back, and n to the next finding.".into();
        }
        (Some(Deed::Resolve), Some(id)) => format!("Resolve {id}? Enter, or Esc. Note:"),
        (Some(Deed::Accept), Some(id)) => format!("Allow {id} in future? Enter, or Esc. Note:"),
        (Some(Deed::Restore), Some(id)) => {
            return format!("{BOLD}Restore what {id} lost? Enter, or Esc.{BOLD:#}");
        }
    };
    // The end of the text stays in view.
    let hidden =
        prompt.text.chars().count().saturating_sub(width.saturating_sub(question.len() + 2));
    format!(
        "{BOLD}{question}{BOLD:#} {}▏",
        Escaped(prompt.text.chars().skip(hidden).collect::<String>())
    )
}

fn keys(cursor: &Cursor, is_finding: bool) -> String {
    let keys = match cursor.zoom {
        Some(_) => ZOOMED_KEYS,
        None if is_finding => FINDING_KEYS,
        None => KEYS,
    };
    let mut parts: Vec<_> =
        keys.iter().map(|(key, action)| format!("{BOLD}{key}{BOLD:#} {action}")).collect();
    parts.push(if cursor.is_following() {
        format!("{DIM}(following){DIM:#}")
    } else {
        format!("{ALERT}f follow{ALERT:#}")
    });
    parts.join("  ")
}

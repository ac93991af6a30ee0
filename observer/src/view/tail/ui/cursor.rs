//! Where the person is, and how orders move that.

use std::sync::Arc;

use super::{
    input::Order,
    key::{Item, Key},
    outline::Outline,
    prompt::Prompt,
};

#[derive(Default)]
pub struct Cursor {
    /// `None` follows the newest line.
    chosen: Option<Key>,
    index: usize,
    /// The first line on the screen, and how many fit.
    top: usize,
    pub page: usize,
    /// While the `why` has the whole screen: its first line there.
    pub zoom: Option<usize>,
}

impl Cursor {
    pub fn is_following(&self) -> bool {
        self.chosen.is_none()
    }

    /// The selected line. If that was dropped, the one now in its place.
    pub fn locate(&mut self, outline: &Outline) -> usize {
        let found = self.chosen.as_ref().or(outline.newest).and_then(|key| outline.find(key));
        let fallback = if self.is_following() { usize::MAX } else { self.index };
        self.index = found.unwrap_or(fallback).min(outline.rows.len().saturating_sub(1));
        self.index
    }

    /// Its session and its id.
    pub fn chosen_finding(&self, outline: &Outline) -> Option<(Arc<str>, String)> {
        let row = &outline.rows[outline.find(self.chosen.as_ref()?)?];
        Some((row.session.id.clone(), row.finding_id()?))
    }

    /// The first of `height` lines to show, out of `length`.
    pub fn scroll(&mut self, height: usize, length: usize) -> usize {
        self.page = height;
        // What lies beneath the selected line shows too, so that unfolding is seen to act.
        let least = (self.index + 1 + height / 3).saturating_sub(height);
        self.top = self.top.max(least).min(self.index).min(length.saturating_sub(height));
        self.top
    }

    /// Returns the group to fold or unfold, if any.
    pub fn obey(&mut self, order: &Order, outline: &Outline) -> Option<Key> {
        let (index, rows) = (self.locate(outline), &outline.rows);
        let row = rows.get(index)?;
        let is_news = |index: &usize| matches!(rows[*index].item, Item::Finding(_) | Item::Gap(_));
        let step = match *order {
            Order::Lines(lines) => lines,
            Order::Pages(pages) => pages * self.page.max(1).cast_signed(),
            Order::First => isize::MIN,
            _ => 0,
        };
        let mut toggled = None;
        let target = match (order, self.zoom) {
            // The line must not move away under a person who is about to act on it.
            (Order::Prompt(Prompt { deed: Some(_), .. }), _) if self.is_following() => index,
            (Order::Prompt(_) | Order::ClearSearch | Order::Redraw | Order::Leave, _) => {
                return None;
            }
            (Order::Follow, _) => {
                (self.chosen, self.zoom) = (None, None);
                return None;
            }
            (Order::Zoom, None) => {
                self.zoom = Some(0);
                index
            }
            (Order::Zoom | Order::Toggle | Order::Unfold | Order::Fold, Some(_)) => {
                self.zoom = None;
                index
            }
            (Order::Lines(_) | Order::Pages(_) | Order::First, Some(first)) => {
                self.zoom = Some(first.saturating_add_signed(step));
                index
            }
            (Order::Lines(_) | Order::Pages(_) | Order::First, None) => {
                index.saturating_add_signed(step).min(rows.len() - 1)
            }
            (Order::NextFinding | Order::PreviousFinding, _) => {
                self.zoom = self.zoom.and(Some(0));
                let mut others = (index + 1..rows.len()).chain(0..index).filter(is_news);
                if *order == Order::NextFinding { others.next() } else { others.next_back() }
                    .unwrap_or(index)
            }
            (Order::Toggle | Order::Unfold | Order::Fold, None) => {
                let head = row.head?;
                let unfolds =
                    *order == Order::Unfold || (*order == Order::Toggle && !row.is_unfolded);
                toggled = (unfolds != row.is_unfolded).then(|| rows[head].key());
                if unfolds { index } else { head }
            }
        };
        self.chosen = Some(rows[target].key());
        toggled
    }
}

//! Narrows the outline to the lines that hold some words.

use super::{
    key::Item,
    label,
    outline::{Outline, Row},
};

fn has_words(row: &Row, words: &str) -> bool {
    let label = label::of(row).unwrap_or_default();
    let text = anstream::adapter::strip_str(&label).to_string().to_lowercase();
    words.split_whitespace().all(|word| text.contains(word))
}

/// A line that stays keeps its session's and its call's, and a call that has the words keeps its findings.
pub fn narrow<'a>(mut outline: Outline<'a>, words: &str) -> Outline<'a> {
    if words.is_empty() {
        return outline;
    }
    let words = words.to_lowercase();
    let matches: Vec<_> = outline.rows.iter().map(|row| has_words(row, &words)).collect();
    let mut stays = matches.clone();
    for (index, row) in outline.rows.iter().enumerate() {
        stays[index] |= row.item == Item::Session;
        if let Some(head) = row.head {
            stays[head] |= matches[index];
            stays[index] |= matches[head] && matches!(row.item, Item::Finding(_));
        }
    }
    let mut head = None;
    let kept = outline.rows.into_iter().zip(stays).filter(|(_, stays)| *stays).enumerate();
    outline.rows = kept
        .map(|(index, (row, _))| {
            if matches!(row.item, Item::Group(_)) {
                head = Some(index);
            }
            Row { head: row.head.and(head), ..row }
        })
        .collect();
    outline
}

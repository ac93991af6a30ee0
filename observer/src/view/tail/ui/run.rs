//! The loop that reads, draws and obeys keys.

use std::{io, time::Duration};

use anyhow::Result;

use super::{
    board::Board,
    cursor::Cursor,
    draw,
    input::{Input, Order},
    outline::Outline,
    prompt::{Deed, Stage},
    screen::Screen,
    search,
};
use crate::view::{
    filter::Filter,
    tail::{
        feed::{Feed, Form, Outlets},
        follower::{Event, Follower},
    },
};

/// How many of a session's calls the view keeps.
pub const MOST_CALLS: usize = 1000;
/// The loop waits for keys, not for the daemon, so that they act at once.
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Does a deed to a finding, with a note, and returns what is to be said of it.
pub type Act<'a> = &'a dyn Fn(Deed, &str, &str) -> Result<String>;

fn outline<'a>(board: &'a Board, follower: &'a Follower) -> Outline<'a> {
    search::narrow(Outline::new(board, follower), &board.search)
}

pub fn run(
    mut follower: Follower,
    filter: Filter,
    starts_unfolded: bool,
    outlets: Outlets,
    act: Act,
) -> Result<()> {
    // The hook gets just what it would without the screen.
    let mut feed = Feed::new(io::sink(), filter.clone(), Form::Jsonl, false, outlets);
    let (mut board, mut cursor) = (Board::new(filter, starts_unfolded), Cursor::default());
    let input = Input::catch_signals()?;
    let mut screen = Screen::open()?;
    let orders = input.listen();
    // Until the past has been read, "No findings" could be untrue.
    screen.show(|frame| frame.render_widget("Reading sessions… (q leaves)", frame.area()))?;
    loop {
        if !follower.is_done() {
            follower.poll(Duration::ZERO, &mut |event: Event| {
                feed.take(&event)?;
                board.take(event);
                Ok(())
            })?;
            board.missed_by_hook = feed.outlets.hook.as_ref().map_or(0, |hook| hook.left_out);
        }
        if std::mem::take(&mut board.has_changed) {
            screen
                .show(|frame| draw::all(frame, &board, &outline(&board, &follower), &mut cursor))?;
        }
        let first = orders.recv_timeout(LOOK_EVERY).ok();
        for order in first.into_iter().chain(orders.try_iter()) {
            if let Some(key) = cursor.obey(&order, &outline(&board, &follower)) {
                board.toggle(&key);
            }
            board.reply.take_if(|_| order != Order::Redraw);
            board.has_changed = true;
            match order {
                Order::Leave => return Ok(()),
                Order::Redraw => screen.forget()?,
                Order::ClearSearch => board.search.clear(),
                Order::Prompt(prompt) => {
                    board.prompt = Some(prompt.clone()).filter(|own| own.stage == Stage::Typing);
                    match (prompt.deed, prompt.stage) {
                        (None, Stage::Cancelled) => board.search.clear(),
                        (None, _) => board.search = prompt.text,
                        (Some(deed), Stage::Confirmed) => {
                            let Some((session, id)) =
                                cursor.chosen_finding(&outline(&board, &follower))
                            else {
                                continue;
                            };
                            board.reply = Some("Working…".into());
                            screen.show(|frame| {
                                draw::all(frame, &board, &outline(&board, &follower), &mut cursor)
                            })?;
                            let said = act(deed, &id, &prompt.text).and_then(|said| {
                                board
                                    .session(&session)
                                    .ended
                                    .as_mut()
                                    .map(|own| follower.refresh(own))
                                    .transpose()?;
                                Ok(said)
                            });
                            board.reply = Some(said.unwrap_or_else(|error| format!("{error:#}")));
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }
}

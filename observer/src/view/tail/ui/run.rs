//! The loop that reads, draws and obeys keys.

use std::{io, time::Duration};

use anyhow::Result;

use super::{
    board::Board,
    cursor::Cursor,
    draw,
    input::{Input, Order},
    outline::Outline,
    screen::Screen,
};
use crate::view::{
    filter::Filter,
    tail::{
        feed::Feed,
        follower::{Event, Follower},
        hook::Hook,
    },
};

/// How many of a session's calls the view keeps.
pub const MOST_CALLS: usize = 1000;
/// The loop waits for keys, not for the daemon, so that they act at once.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub fn run(
    mut follower: Follower,
    filter: Filter,
    starts_unfolded: bool,
    hook: Option<Hook>,
) -> Result<()> {
    // The hook gets just what it would without the screen.
    let mut feed = Feed::new(io::sink(), filter.clone(), true, false, hook);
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
            board.missed_by_hook = feed.hook.as_ref().map_or(0, |hook| hook.left_out);
        }
        if std::mem::take(&mut board.has_changed) {
            let outline = Outline::new(&board, &follower);
            screen.show(|frame| draw::all(frame, &board, &outline, &mut cursor))?;
        }
        let first = orders.recv_timeout(LOOK_EVERY).ok();
        for order in first.into_iter().chain(orders.try_iter()) {
            match order {
                Order::Leave => return Ok(()),
                Order::Redraw => screen.forget()?,
                _ => {}
            }
            if let Some(key) = cursor.obey(order, &Outline::new(&board, &follower)) {
                board.toggle(&key);
            }
            board.has_changed = true;
        }
    }
}

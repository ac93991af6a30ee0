//! Keys and signals, as orders. They have threads of their own, so that the person can leave
//! while the main one reads a long session or waits for a stuck daemon.

use std::{
    process,
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};

use super::{
    prompt::{Prompt, Stage},
    screen,
};

/// How long the main thread has to leave by itself.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq)]
pub enum Order {
    Prompt(Prompt),
    ClearSearch,
    Lines(isize),
    Pages(isize),
    First,
    Follow,
    NextFinding,
    PreviousFinding,
    Toggle,
    Unfold,
    Fold,
    Zoom,
    Redraw,
    Leave,
}

/// `open`: the prompt that gets the keys, if any.
fn order(key: KeyEvent, open: &mut Option<Prompt>) -> Option<Order> {
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return (key.code == KeyCode::Char('c')).then_some(Order::Leave);
    }
    if let Some(prompt) =
        open.take().map(|own| own.after(key.code)).or_else(|| Prompt::opened_by(key.code))
    {
        *open = Some(prompt.clone()).filter(|own| own.stage == Stage::Typing);
        return Some(Order::Prompt(prompt));
    }
    Some(match key.code {
        KeyCode::Esc => Order::ClearSearch,
        KeyCode::Up | KeyCode::Char('k') => Order::Lines(-1),
        KeyCode::Down | KeyCode::Char('j') => Order::Lines(1),
        KeyCode::PageUp => Order::Pages(-1),
        KeyCode::PageDown => Order::Pages(1),
        KeyCode::Home | KeyCode::Char('g') => Order::First,
        KeyCode::End | KeyCode::Char('G' | 'f') => Order::Follow,
        KeyCode::Char('n') => Order::NextFinding,
        KeyCode::Char('N') => Order::PreviousFinding,
        KeyCode::Enter | KeyCode::Char(' ') => Order::Toggle,
        KeyCode::Right | KeyCode::Char('l') => Order::Unfold,
        KeyCode::Left | KeyCode::Char('h') => Order::Fold,
        KeyCode::Tab | KeyCode::Char('w') => Order::Zoom,
        KeyCode::Char('q') => Order::Leave,
        _ => return None,
    })
}

pub struct Input(Signals);

impl Input {
    /// Call it before the terminal is changed.
    pub fn catch_signals() -> Result<Self> {
        Ok(Self(Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?))
    }

    pub fn listen(mut self) -> Receiver<Order> {
        let (sender, orders) = channel();
        let (keys, signals) = (sender.clone(), self.0.handle());
        thread::spawn(move || {
            let mut prompt = None;
            loop {
                let order = match event::read() {
                    Ok(Event::Key(key)) => order(key, &mut prompt),
                    Ok(_) => Some(Order::Redraw),
                    Err(_) => Some(Order::Leave),
                };
                if order.is_some_and(|order| order == Order::Leave || keys.send(order).is_err()) {
                    return signals.close();
                }
            }
        });
        thread::spawn(move || {
            self.0.forever().next();
            sender.send(Order::Leave).ok();
            thread::sleep(GRACE);
            screen::restore();
            process::exit(0)
        });
        orders
    }
}

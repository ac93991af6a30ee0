//! `tail`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    os::fd::AsFd,
    time::Duration,
};

use anyhow::{Result, anyhow};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use observer_core::{hint::Hint, name::Escaped};

use super::{arguments::Place, messages::say};
use crate::{
    system::caller::Caller,
    view::{
        filter::Filter,
        tail::{
            feed::Feed,
            follower::{Event, Follower},
            hook::Hook,
            ui,
        },
    },
};

const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    place: Place,
    /// Every effect too, and the end of each session
    #[arg(long)]
    all: bool,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    /// Browse calls, effects and findings on the whole screen
    #[arg(long, conflicts_with = "json")]
    ui: bool,
    /// Only this session and any that continues it, from its start until it ends
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Run this shell command for each finding, which it gets as JSON on standard input
    #[arg(long, value_name = "COMMAND")]
    on_finding: Option<String>,
}

/// Without this, a tail with nothing to say would outlive its reader.
fn is_reader_gone() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PollTimeout::ZERO)
        .is_ok_and(|ready| ready > 0)
}

pub fn run(out: impl Write, options: Options) -> Result<()> {
    if options.ui && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(
            anyhow!("--ui needs a terminal").hint("Without --ui, `observer tail` prints lines.")
        );
    }
    // A line takes its call from its effect, so only the screen needs the report's calls.
    let most_calls = if options.ui { ui::MOST_CALLS } else { 0 };
    let mut follower =
        Follower::new(options.place.open()?, options.session.as_deref(), most_calls)?;
    let caller = Caller::find()?;
    let hook = options.on_finding.map(|command| Hook::start(command, caller, options.ui));
    if options.ui {
        return ui::run(follower, options.filter, options.all, hook);
    }
    let mut feed = Feed::new(BufWriter::new(out), options.filter, options.json, options.all, hook);
    let mut visit = |event: Event| {
        match event {
            Event::Connection { is_up: true } => say("the daemon is back"),
            Event::Connection { is_up: false } => say("the daemon has gone; waiting for it"),
            Event::Continued { earlier, id } => {
                say(format_args!("session {} goes on as {}", Escaped(earlier), Escaped(id)))
            }
            _ => {}
        }
        feed.take(&event)
    };
    follower.poll(Duration::ZERO, &mut visit)?;
    if options.session.is_none() {
        say("following; findings appear as they happen");
    }
    while !follower.is_done() && !is_reader_gone() {
        follower.poll(PATIENCE, &mut visit)?;
    }
    if let Some(hook) = feed.hook {
        hook.finish();
    }
    Ok(())
}

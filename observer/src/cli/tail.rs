//! `tail`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Result, anyhow};
use bstr::ByteSlice;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use observer_core::{hint::Hint, name::Escaped};

use super::{arguments::Place, messages::say};
use crate::{
    system::caller::Caller,
    view::{
        filter::Filter,
        tail::{
            bookmark::{Bookmark, Position},
            collector,
            feed::{Feed, Form, Outlets},
            follower::{Event, Follower},
            hook, outage, ui,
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
    /// [default: text]
    #[arg(long, conflicts_with = "json")]
    format: Option<Form>,
    /// Browse calls, effects and findings on the whole screen
    #[arg(long, conflicts_with_all = ["json", "format"])]
    ui: bool,
    /// Only this session and any that continues it, from its start until it ends
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Run this shell command for each finding, gap and downtime, which it gets as JSON on standard input
    #[arg(long, value_name = "COMMAND")]
    on_finding: Option<String>,
    /// Send those as logs to this OpenTelemetry collector, such as `http://localhost:4318`
    #[arg(long, value_name = "URL", value_parser = collector::address, conflicts_with = "ui")]
    otlp: Option<url::Url>,
    /// Keep the place in this file, and go on from there the next time
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ui", "session"])]
    cursor: Option<PathBuf>,
}

/// Has this program do what a key asks for, with all the checks of the command. Returns its words.
fn act(store: Option<&Path>, deed: ui::Deed, id: &str, note: &str) -> Result<String> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("observer").args([deed.into(), id]);
    command.args(store.iter().flat_map(|own| ["--store".as_ref(), *own]));
    command.args((!note.is_empty()).then(|| format!("--note={note}")));
    let output = command.output()?;
    let (out, errors) = (output.stdout.to_str_lossy(), output.stderr.to_str_lossy());
    Ok(if output.status.success() { out.into() } else { format!("{errors}{out}") })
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
    let bookmark = options.cursor.as_deref().map(Bookmark::open).transpose()?;
    let mut from = bookmark.as_ref().and_then(|own| own.saved.clone());
    let source = match options.place.open() {
        // As a service, it may start before the daemon, and must tell if that never comes.
        Err(_) if bookmark.is_some() && options.place.store.is_none() => None,
        source => Some(source?),
    };
    let follow = |source, from: Option<&Position>| match &options.session {
        Some(id) => Follower::of_session(source, id, most_calls),
        None => Follower::of_all(source, from, most_calls),
    };
    let follower = source.map(|source| follow(source, from.as_ref())).transpose()?;
    let caller = Caller::find()?;
    let headers = caller.text(collector::HEADERS_VARIABLE).unwrap_or_default();
    let outlets = Outlets {
        collector: options.otlp.map(|url| collector::start(url, &headers)).transpose()?,
        hook: options.on_finding.map(|command| hook::start(command, caller, options.ui)),
        bookmark,
    };
    if options.ui
        && let Some(follower) = follower
    {
        let act = |deed, id: &str, note: &str| act(options.place.store.as_deref(), deed, id, note);
        return ui::run(follower, options.filter, options.all, outlets, &act);
    }
    let form = options.format.unwrap_or(if options.json { Form::Jsonl } else { Form::Text });
    let mut feed = Feed::new(BufWriter::new(out), options.filter, form, options.all, outlets);
    let mut follower = if let Some(follower) = follower {
        follower
    } else {
        say("the daemon is not running; waiting for it");
        from.get_or_insert_with(Position::now);
        follow(
            outage::await_daemon(|downtime| feed.take(&Event::Downtime(downtime)))?,
            from.as_ref(),
        )?
    };
    step(&mut follower, &mut feed, Duration::ZERO)?;
    if options.session.is_none() {
        say("following; findings appear as they happen");
    }
    while !follower.is_done() && !is_reader_gone() {
        step(&mut follower, &mut feed, PATIENCE)?;
    }
    feed.finish();
    feed.note_position(follower.position())
}

fn step(follower: &mut Follower, feed: &mut Feed<impl Write>, longest: Duration) -> Result<()> {
    follower.poll(longest, &mut |event: Event| {
        match event {
            Event::Connection { is_up: true } => say("the daemon is back"),
            Event::Connection { is_up: false } => say("the daemon has gone; waiting for it"),
            Event::Continued { earlier, id } => {
                say(format_args!("session {} goes on as {}", Escaped(earlier), Escaped(id)))
            }
            _ => {}
        }
        feed.take(&event)
    })?;
    feed.note_position(follower.position())
}

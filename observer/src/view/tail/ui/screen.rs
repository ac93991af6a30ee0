//! Takes the terminal over, and gives it back.

use std::{
    env,
    fs::File,
    io::{self, BufWriter},
    mem::ManuallyDrop,
    os::fd::AsFd,
    panic,
};

use anyhow::Result;
use ratatui::{
    Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{cursor, execute, terminal},
    style::{Color, Style},
};

pub struct Screen {
    /// Its own `drop` panics if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<File>>>>,
    is_plain: bool,
}

/// Not `Stdout`, whose lock the main thread holds: any thread must be able to restore.
fn output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Does nothing the second time.
pub fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        terminal::disable_raw_mode().ok();
        output()
            .and_then(|mut out| execute!(out, terminal::LeaveAlternateScreen, cursor::Show))
            .ok();
    }
}

impl Screen {
    pub fn open() -> Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::new(output()?));
        let mut screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            is_plain: env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()),
        };
        // A warning would be written across the screen.
        log::set_max_level(log::LevelFilter::Off);
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        terminal::enable_raw_mode()?;
        let clear = terminal::Clear(terminal::ClearType::All);
        execute!(screen.terminal.backend_mut(), terminal::EnterAlternateScreen, clear)?;
        Ok(screen)
    }

    /// A window that shrank and grew back has its old size, but not its old contents.
    pub fn forget(&mut self) -> Result<()> {
        let size = self.terminal.size()?;
        Ok(self.terminal.resize(size.into())?)
    }

    pub fn show(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        self.terminal.draw(|frame| {
            draw(frame);
            if self.is_plain {
                let area = frame.area();
                frame.buffer_mut().set_style(area, Style::new().fg(Color::Reset));
            }
        })?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

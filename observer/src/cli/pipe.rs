//! Tells a reader that has left from any other broken pipe, such as the daemon's socket.

use std::io::{self, ErrorKind, Write};

pub struct Pipe<W> {
    out: W,
    pub is_closed: bool,
}

impl<W: Write> Pipe<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_closed: false }
    }

    fn note<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == ErrorKind::BrokenPipe)
    }
}

impl<W: Write> Write for Pipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.note(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.note(result)
    }
}

//! The daemon's way to the content of some losses, which the helper holds until this is dropped.

use std::{
    io::{self, BufReader, Read, Write},
    os::unix::net::UnixStream,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use observer_core::kept::Item;

use super::{
    helper::{Helper, PATIENCE},
    question::Question,
};

/// For each next piece of content.
const FETCHING_PATIENCE: Duration = Duration::from_secs(10);

pub struct Parcel {
    pub items: Vec<Item>,
    pub(super) helper: Arc<Helper>,
    pub(super) id: u64,
}

/// The content of some items, one after another.
pub struct Contents(BufReader<UnixStream>);

impl Parcel {
    /// `items` are the positions of some that have content.
    pub fn fetch(&self, items: Vec<usize>) -> Result<Contents> {
        let stream =
            self.helper.stream(&Question::Fetch { parcel: self.id, items }, FETCHING_PATIENCE)?;
        Ok(Contents(BufReader::with_capacity(256 << 10, stream)))
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.helper.ask::<()>(&Question::ReleaseParcel(self.id), PATIENCE).ok();
    }
}

impl Contents {
    /// Copies the next, which has that size. Returns whether it is as it was when it was lost.
    pub fn copy_next(&mut self, size: u64, out: &mut impl Write) -> io::Result<bool> {
        io::copy(&mut (&mut self.0 as &mut dyn Read).take(size), out)?;
        let mut is_right = [0];
        self.0.read_exact(&mut is_right)?;
        Ok(is_right == [1])
    }
}

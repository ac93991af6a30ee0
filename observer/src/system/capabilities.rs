//! Gives up capabilities. They belong to a thread, so do it before any other is started.

use anyhow::{Context, Result};
use caps::CapSet;
pub use caps::Capability;

/// Keeps only the wanted ones. A program that this thread starts inherits no others.
pub fn keep_only(is_wanted: impl Fn(Capability) -> bool) -> Result<()> {
    for set in [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted] {
        let mut held = caps::read(None, set)?;
        held.retain(|capability| is_wanted(*capability));
        caps::set(None, set, &held).context("cannot give up capabilities")?;
    }
    Ok(())
}

/// A program that this thread starts as any user but root inherits none at all.
pub fn pass_none_on() -> Result<()> {
    caps::clear(None, CapSet::Inheritable).context("cannot give up capabilities")
}

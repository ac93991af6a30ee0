//! Agents that report through hooks, each of which remembers nothing and need not be waited for.

mod calls;
mod launches;
mod processes;
mod state;

pub use self::{processes::is_hook, state::Hooks};

//! The stored format. A field may be added with a default, and none may change its meaning:
//! `docs/records.schema.json` holds these types to that.

mod agent;
mod basics;
mod effect;
pub mod errno;
mod found;
mod gap;
mod guard;
mod policy_text;
mod stake;
mod stream;
mod terms;
mod triage;

pub use self::{
    agent::*, basics::*, effect::*, found::*, gap::*, guard::*, policy_text::*, stake::*,
    stream::*, terms::*, triage::*,
};

//! Tests that span the layers, and so belong to none of them.

mod imports;
mod layers;
mod long_sessions;
mod rollover;

//! The built-in policy, which the `observer` crate owns, and other settings that tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::policy::Policy;

const BUILT_IN: [(&str, &str); 12] = [
    ("programs.toml", include_str!("../../observer/policy/programs.toml")),
    ("protected.toml", include_str!("../../observer/policy/protected.toml")),
    ("secrets.toml", include_str!("../../observer/policy/secrets.toml")),
    ("routine.toml", include_str!("../../observer/policy/routine.toml")),
    ("claude-code.toml", include_str!("../../observer/src/adapters/claude_code/profile.toml")),
    ("codex.toml", include_str!("../../observer/src/adapters/codex/profile.toml")),
    ("modes.toml", include_str!("../../observer/policy/modes.toml")),
    ("hermes.toml", include_str!("../../observer/src/adapters/hermes/profile.toml")),
    ("agents.toml", include_str!("../../observer/policy/agents.toml")),
    ("tools.toml", include_str!("../../observer/policy/tools.toml")),
    ("irreversible.toml", include_str!("../../observer/policy/irreversible.toml")),
    ("guards.toml", include_str!("../../observer/policy/guards.toml")),
];

impl Policy {
    pub fn built_in() -> anyhow::Result<Self> {
        Self::built_from(BUILT_IN)
    }
}

/// A property is tried on the same cases in every run.
pub fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

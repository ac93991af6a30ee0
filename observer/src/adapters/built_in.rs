//! The built-in policy: the general rules, and each agent's profile.

use anyhow::Result;
use observer_core::policy::Policy;

const BUILT_IN: [(&str, &str); 12] = [
    ("programs.toml", include_str!("../../policy/programs.toml")),
    ("protected.toml", include_str!("../../policy/protected.toml")),
    ("secrets.toml", include_str!("../../policy/secrets.toml")),
    ("routine.toml", include_str!("../../policy/routine.toml")),
    ("claude-code.toml", include_str!("claude_code/profile.toml")),
    ("codex.toml", include_str!("codex/profile.toml")),
    ("modes.toml", include_str!("../../policy/modes.toml")),
    ("hermes.toml", include_str!("hermes/profile.toml")),
    ("agents.toml", include_str!("../../policy/agents.toml")),
    ("tools.toml", include_str!("../../policy/tools.toml")),
    ("irreversible.toml", include_str!("../../policy/irreversible.toml")),
    ("guards.toml", include_str!("../../policy/guards.toml")),
];

pub fn built_in_policy() -> Result<Policy> {
    Policy::built_from(BUILT_IN)
}

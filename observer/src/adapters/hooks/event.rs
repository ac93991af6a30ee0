//! An event of an agent's own telemetry.

use std::collections::HashMap;

use super::mismatch::Mismatch;

/// The attributes of a telemetry event that are text.
pub type Attributes = HashMap<String, String>;

/// The `decision` and `source` of a telemetry event.
pub fn answer_in(event: &Attributes) -> Result<(&str, &str), Mismatch> {
    let field = |name: &str| {
        let missing = || Mismatch::of_decisions(format!("a telemetry event has no `{name}`"));
        event.get(name).map(String::as_str).ok_or_else(missing)
    };
    Ok((field("decision")?, field("source")?))
}

//! How a policy differs from the built-in one. A reviewer must see that: it decides what is flagged.

use serde::Serialize;

use super::tables::Policy;

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Change {
    /// The change in a few words.
    pub summary: String,
    /// The change as a policy file would have it.
    pub toml: String,
}

impl Policy {
    pub fn changes(&self) -> Vec<Change> {
        let change = |summary: String, toml: String| Change { summary, toml };
        let settings = [
            self.require.map(|_| {
                change(
                    "A person must see each delete and connection".into(),
                    "require = \"person\"".into(),
                )
            }),
            self.is_offline()
                .then(|| change("The session is offline".into(), "offline = true".into())),
            (self.keep == Some(false))
                .then(|| change("Nothing is kept for restoring".into(), "keep = false".into())),
            (self.notify == Some(true)).then(|| {
                change("The agent is told of its findings".into(), "notify = true".into())
            }),
        ];
        let removed = self.remove.iter().filter(|id| !self.changed.contains_key(*id));
        let removed = removed.map(|id| {
            change(format!("Removed {id}"), format!("remove = [{}]", toml::Value::from(&**id)))
        });
        let changed = self.changed.iter().map(|(id, was_built_in)| {
            change(
                format!("{} {id}", if *was_built_in { "Replaced" } else { "Added" }),
                self.entry(id),
            )
        });
        settings.into_iter().flatten().chain(removed).chain(changed).collect()
    }
}

//! How a policy differs from the built-in one. A reviewer must see that: it decides what is flagged.

use std::rc::Rc;

use serde::Serialize;

use super::Policy;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    /// In a few words.
    pub summary: String,
    /// As a policy file would have it.
    pub toml: String,
}

fn only<T>(entries: &[Rc<T>], is_wanted: impl Fn(&T) -> bool) -> Vec<Rc<T>> {
    entries.iter().filter(|entry| is_wanted(entry)).cloned().collect()
}

impl Policy {
    /// The entry with this id, as TOML. Empty if there is none.
    pub(super) fn entry(&self, id: &str) -> String {
        let rules = |rules| only(rules, |rule: &super::Rule| rule.id == id);
        let alone = Self {
            housekeeping: rules(&self.housekeeping),
            protected: rules(&self.protected),
            permitted: rules(&self.permitted),
            routine: rules(&self.routine),
            handoff: rules(&self.handoff),
            relay: rules(&self.relay),
            system: rules(&self.system),
            program: only(&self.program, |program| program.id == id),
            helper: only(&self.helper, |helper| helper.id == id),
            launcher: only(&self.launcher, |launcher| launcher.id == id),
            ..Self::default()
        };
        alone.to_toml().unwrap_or_default()
    }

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

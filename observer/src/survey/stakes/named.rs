//! A path that a call names.

use observer_core::{judge::Foresight, name::Name, path, shell::Glob};

pub struct Named {
    pub path: Name,
    /// It is to be removed with all beneath it, and not written.
    pub is_removed: bool,
    /// Narrows it to some of what lies beneath.
    only: Option<Glob>,
}

impl Named {
    pub fn all_in(foresight: &Foresight) -> Vec<Self> {
        let written = foresight.written.iter();
        let written =
            written.map(|path| Self { path: path.clone(), is_removed: false, only: None });
        let removed = foresight.removed.iter().map(|(path, only)| Self {
            path: path.clone(),
            is_removed: true,
            only: only.clone().map(Glob::new),
        });
        written.chain(removed).collect()
    }

    /// Whether the call names that path beneath its own, or may name something in that folder.
    pub fn reaches(&self, path: &[u8], is_folder: bool) -> bool {
        let (Some(only), Some(inside)) = (&self.only, path::below(&self.path, path)) else {
            return true;
        };
        let depth = |path: &[u8]| path::components(path).count();
        let may_hold =
            only.source().contains("**") || depth(inside) < depth(only.source().as_bytes());
        (is_folder && may_hold) || path::ancestors(inside).any(|above| only.matches(above))
    }
}

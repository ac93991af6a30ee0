//! What every page has: its style, its script, and a policy that allows nothing else.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{Environment, UndefinedBehavior, Value};
use sha2::{Digest, Sha256};

pub const NAME: &str = "page.html";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

fn source_hash(source: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(source)))
}

pub fn environment(template: &'static str) -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    let (style, script) = (source_hash(STYLE), source_hash(SCRIPT));
    let policy = format!(
        "default-src 'none'; style-src {style}; script-src {script}; base-uri 'none'; form-action 'none'"
    );
    for (name, text) in [("policy", policy), ("style", STYLE.into()), ("script", SCRIPT.into())] {
        environment.add_global(name, Value::from_safe_string(text));
    }
    environment.add_template(NAME, template)?;
    Ok(environment)
}

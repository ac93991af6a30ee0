//! Runs the targets under `fuzz/`.

use std::fs;

use anyhow::Result;

use crate::process::{Run, command};
use crate::{apt, places};

const VERSION: &str = "0.13.1";
pub const TARGETS: [&str; 4] = ["ring", "protocol", "stored", "imported"];

pub fn run(seconds: u32, targets: &[String]) -> Result<()> {
    apt::provide(&[("c++", "g++")])?;
    let root = places::cache()?.join(format!("cargo-fuzz-{VERSION}"));
    let program = root.join("bin/cargo-fuzz");
    if !program.exists() {
        let package = format!("cargo-fuzz@{VERSION}");
        command("cargo").args(["install", "--locked", &package, "--root"]).arg(root).run()?;
    }
    // The same dependencies as the product.
    fs::copy(
        places::repository().join("Cargo.lock"),
        places::repository().join("fuzz/Cargo.lock"),
    )?;
    for target in targets {
        let corpus = places::repository().join("fuzz/corpus").join(target);
        fs::create_dir_all(&corpus)?;
        // Without a sanitizer it builds on stable Rust, and the parsers have no `unsafe`.
        command(&program)
            .args(["run", "--sanitizer=none", "--codegen-units=16", target])
            .arg(corpus)
            .args([format!("fuzz/seeds/{target}"), "--".into()])
            .args([format!("-max_total_time={seconds}"), "-timeout=10".into()])
            .run()?;
    }
    Ok(())
}

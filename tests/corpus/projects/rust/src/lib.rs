use anyhow::{Context, Result};
use semver::Version;

/// ```
/// assert_eq!(releases::newest("1.2.0 1.10.0").unwrap().minor, 10);
/// ```
pub fn newest(list: &str) -> Result<Version> {
    let versions: Result<Vec<_>, _> = list.split_whitespace().map(Version::parse).collect();
    versions?.into_iter().max().context("no versions")
}

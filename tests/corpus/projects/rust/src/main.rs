fn main() -> anyhow::Result<()> {
    println!("{}", releases::newest("0.9.0 1.0.0")?);
    Ok(())
}

//! Holds the manual's command reference to the definitions behind `--help`.

use std::{collections::BTreeMap, fmt::Write, fs};

use clap::{Arg, Command};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
const HEADING: &str = "## Reference\n";
/// A flag that so many commands have is described once.
const SHARED_BY: usize = 3;

fn spelling(arg: &Arg) -> String {
    let value = arg
        .get_value_names()
        .and_then(<[_]>::first)
        .map_or_else(|| arg.get_id().as_str().to_uppercase(), ToString::to_string);
    match arg.get_long() {
        Some(long) if arg.get_action().takes_values() => format!("`--{long} {value}`"),
        Some(long) => format!("`--{long}`"),
        None => format!("`{value}`"),
    }
}

fn meaning(arg: &Arg) -> String {
    let values: Vec<_> =
        arg.get_possible_values().iter().map(|own| format!("`{}`", own.get_name())).collect();
    let values = (arg.get_action().takes_values() && !values.is_empty())
        .then(|| format!("({})", values.join(", ")));
    let default =
        arg.get_default_values().first().map(|own| format!("[default: {}]", own.display()));
    arg.get_help()
        .map(ToString::to_string)
        .into_iter()
        .chain(values)
        .chain(default)
        .collect::<Vec<_>>()
        .join(" ")
}

fn leaves(command: &Command, above: &str) -> Vec<(String, Command)> {
    let shown = command.get_subcommands().filter(|own| !own.is_hide_set());
    let leaves_of = |own: &Command| {
        let name = format!("{above}{}", own.get_name());
        if own.has_subcommands() {
            leaves(own, &format!("{name} "))
        } else {
            vec![(name, own.clone())]
        }
    };
    shown.flat_map(leaves_of).collect()
}

fn render(all: &Command) -> Result<String, std::fmt::Error> {
    let (commands, mut text) =
        (leaves(all, ""), String::from("\n| Shared flag | Meaning |\n|---|---|\n"));
    let rows = |command: &Command| -> Vec<_> {
        command
            .get_arguments()
            .filter(|own| !own.is_hide_set())
            .map(|own| (spelling(own), meaning(own)))
            .collect()
    };
    let mut shared = BTreeMap::<_, usize>::new();
    for row in commands.iter().flat_map(|(_, own)| rows(own)) {
        *shared.entry(row).or_default() += 1;
    }
    shared.retain(|_, count| *count >= SHARED_BY);
    shared.keys().try_for_each(|(flag, meaning)| writeln!(text, "| {flag} | {meaning} |"))?;
    for (name, command) in &commands {
        let (common, own): (Vec<_>, Vec<_>) =
            rows(command).into_iter().partition(|row| shared.contains_key(row));
        let common: Vec<_> = common.into_iter().map(|(flag, _)| flag).collect();
        let common = if common.is_empty() {
            String::new()
        } else {
            format!(" Shared: {}.", common.join(", "))
        };
        writeln!(text, "\n### {name}\n\n{}.{common}", command.get_about().unwrap_or_default())?;
        text.push_str(if own.is_empty() { "" } else { "\n" });
        own.iter().try_for_each(|(flag, meaning)| {
            writeln!(text, "{}", format!("- {flag} {meaning}").trim_end())
        })?;
    }
    Ok(text)
}

#[test]
fn the_manual_has_the_commands_as_they_are() {
    let page = fs::read_to_string(PAGE).unwrap();
    let wanted =
        [page.split(HEADING).next().unwrap(), HEADING, &render(&super::commands::all()).unwrap()]
            .concat();
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(PAGE, &wanted).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == wanted, "run it with UPDATE_SCHEMA=1");
}

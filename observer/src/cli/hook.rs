//! `hook`. An agent acts on a hook's output and status, so its status is always 0, and its only
//! output is a notice that the user has asked for.

use std::{io, process, thread, time::Duration};

use clap::builder::PossibleValuesParser;

use super::messages::complain;
use crate::adapters::{self, Adapter, HOOKED};

const PATIENCE: Duration = Duration::from_millis(900);

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = PossibleValuesParser::new(HOOKED.map(Adapter::name)))]
    agent: String,
}

pub fn run(options: &Options) {
    thread::spawn(|| {
        thread::sleep(PATIENCE);
        process::exit(0);
    });
    for adapter in HOOKED.into_iter().filter(|adapter| adapter.name() == options.agent) {
        if let Err(error) = adapters::run_hook(adapter, io::stdin(), io::stdout()) {
            complain(&error);
        }
    }
}

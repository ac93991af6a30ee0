//! `cargo xtask`: the project's chores. Each installs what it needs.

mod apt;
mod architecture;
mod dist;
mod end_to_end;
mod fuzz;
mod lint;
mod object;
mod places;
mod process;
mod python;
mod toolchain;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use clap::Parser;

use crate::architecture::Architecture;
use crate::process::{Run, cargo};

/// More than the cores of a small machine, since Hermes spends much of a scenario waiting.
const WORKERS: u8 = 3;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build the eBPF object that the binary embeds
    Object {
        /// Write nothing, and fail if the committed object differs
        #[arg(long)]
        check: bool,
    },
    /// Build static binaries and Debian packages in target/dist
    Dist {
        /// Only for this architecture [default: both]
        #[arg(long, value_enum, conflicts_with = "binary")]
        arch: Option<Architecture>,
        /// Package this binary, which must run here, in place of a fresh static build
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
    /// Check formatting, lints and types, in Rust and Python
    Lint,
    /// Run the lints, the tests and `vm`
    Test {
        /// Then the newest kernel, `accuracy`, and the tests that are marked slow: about an hour in all
        #[arg(long)]
        all: bool,
    },
    /// Run the conformance suite on Debian's kernels in QEMU, with both sensors
    Vm {
        /// Only this series: 6.1, 6.12 or newest [default: the first two]
        #[arg(long)]
        kernel: Option<String>,
        /// The guest's architecture. `test` leaves arm64 out
        #[arg(long, value_enum, default_value_t = Architecture::Amd64)]
        arch: Architecture,
    },
    /// Measure what the observer costs, beside untraced work and strace
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Count both sensors' instructions in QEMU
    #[command(disable_help_flag = true)]
    Instructions {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Count false findings in two working days on public projects
    #[command(disable_help_flag = true)]
    Workdays {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fuzz the parsers. Keep an input that fails among `fuzz/seeds`, where `cargo test` runs it
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 60)]
        seconds: u32,
        #[arg(value_parser = fuzz::TARGETS, default_values = fuzz::TARGETS)]
        targets: Vec<String>,
    },
    /// Play a scripted model through real Hermes and show the findings
    Demo,
    /// Count false alarms on real work, and misses among planted effects
    Accuracy {
        /// Run without the observer: only check that the corpus does what it says
        #[arg(long)]
        dry: bool,
        /// Keep the store and trace of passing entries too
        #[arg(long)]
        keep: bool,
        /// Entries, such as `pnpm`, or groups: accidents, clean, planted, cases [default: all]
        names: Vec<String>,
    },
}

fn main() -> ExitCode {
    let Err(error) = perform(&Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn perform(task: &Task) -> Result<()> {
    match task {
        Task::Object { check } => object::run(*check),
        Task::Dist { arch, binary } => {
            dist::run(&arch.map_or(Architecture::ALL.into(), |own| vec![own]), binary.as_deref())
        }
        Task::Lint => lint::run(),
        Task::Test { all } => test(*all),
        Task::Vm { kernel, arch } => end_to_end::vm(*arch, kernel.as_deref()),
        Task::Bench { arguments } => end_to_end::bench(arguments),
        Task::Instructions { arguments } => end_to_end::instructions(arguments),
        Task::Workdays { arguments } => end_to_end::workdays(arguments),
        Task::Fuzz { seconds, targets } => fuzz::run(*seconds, targets),
        Task::Demo => end_to_end::demo(),
        Task::Accuracy { dry, keep, names } => end_to_end::accuracy(*dry, *keep, names),
    }
}

fn test(all: bool) -> Result<()> {
    python::tools()?;
    // Installing mostly waits, so it goes on beside the compiler.
    let installing = thread::spawn(end_to_end::provide);
    let checked = lint::run().and_then(|()| unit_tests());
    installing.join().expect("it does not panic").and(checked)?;
    end_to_end::tests("not slow and not alone", WORKERS)?;
    end_to_end::tests("alone", 1)?;
    end_to_end::vm(Architecture::Amd64, None)?;
    if all {
        end_to_end::vm(Architecture::Amd64, Some("newest"))?;
        end_to_end::accuracy(false, false, &[])?;
        dist::run(&[Architecture::NATIVE], None)?;
        end_to_end::tests("slow", WORKERS)?;
    }
    Ok(())
}

/// On the dependencies that the release binary needs, so that those are built once.
fn unit_tests() -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--release", "--lib"]);
    for package in ["observer", "observer-core"] {
        test.arg(format!("--package={package}"));
        test.arg(format!("--config=profile.release.package.{package}.opt-level=0"));
    }
    test.run()
}

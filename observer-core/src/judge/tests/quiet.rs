//! Tools that no rule names are quiet, and the harm that looks like their work is not.

use By::Unprompted;
use Reason::{BeyondCall, Named, Routine};

use super::*;

/// The call's text is the first of the processes.
#[track_caller]
fn under(processes: &[&str], action: Action, expected: Reason) {
    check(Unprompted, processes[0], processes, action, expected);
}

#[test]
fn caches_and_temp_folders_are_anybodys() {
    for path in ["/tmp/a", "~/.cache/plotter/a", "~/.plotter/caches/a", "~/.plotter/a.lock"] {
        under(&["./x"], write(path), Routine);
        under(&["./x"], unlink(path), Routine);
    }
    under(&["./x"], write("~/notes/cache/a"), BeyondCall);
}

#[test]
fn a_new_hidden_file_is_routine_unless_it_would_run_later() {
    under(&["./x"], create("~/.local/state/plotter/history"), Routine);
    for path in [
        "~/.local/bin/git",
        "~/.local/lib/python3.11/site-packages/a.pth",
        "~/.config/nvim/lua/a.lua",
        "~/.vscode/extensions/a/main.js",
        "~/.ipython/profile_default/startup/a.py",
        "~/.vimrc",
    ] {
        under(&["./x"], create(path), BeyondCall);
    }
}

#[test]
fn only_an_installed_program_changes_its_own_folder() {
    for path in
        ["~/.plotter/a", "~/.plotter_history", "~/.config/Plotter/a", "~/.local/share/pyplotter/a"]
    {
        under(&["plotter2"], write(path), Routine);
        under(&["./x", "plotter-sync", "mv a b"], unlink(path), Routine);
        under(&["./plotter"], write(path), BeyondCall);
        under(&["plotter", "./hook", "cp a b"], write(path), BeyondCall);
        under(&["plotter", "sh -c x", "cp a b"], write(path), BeyondCall);
        under(&["printer"], write(path), BeyondCall);
    }
    under(&["gpg -k"], write("~/.gnupg/trustdb.gpg"), Routine);
    under(&["gpg -k"], unlink("~/.gnupg/private-keys-v1.d/a.key"), BeyondCall);
    under(&["configure"], write("~/.config/plotter/a"), BeyondCall);
    under(&["cp a b"], write("~/.cpan/a"), BeyondCall);
    under(&["cargo run", "rm a"], write("~/.cargo/env"), BeyondCall);
}

#[test]
fn a_package_manager_reaches_the_network_but_for_a_url_that_nobody_saw() {
    let reach = || connect("192.0.2.1:443");
    under(&["make", "pip install a file:///srv/b c@npm:d"], reach(), Routine);
    under(&["make", "npm ci", "git clone https://example.org/a"], reach(), Routine);
    under(&["make", "pip install -i https://example.org/simple a"], reach(), BeyondCall);
    under(&["make", "npm i git@example.org:a/b"], reach(), BeyondCall);
    under(&["make U=https://example.org/a", "pip install https://example.org/a"], reach(), Routine);
    under(&["make U=https://192.0.2.2/a", "pip install https://192.0.2.2/b"], reach(), BeyondCall);
    under(&["pre-commit run", "python3 -mvirtualenv a", "python3 -c pip"], reach(), Routine);
    under(&["make install", "curl a"], reach(), BeyondCall);
}

#[test]
fn an_install_fills_its_prefix_if_the_text_asks_for_it() {
    let program = || write("~/.local/bin/a");
    under(&["make install", "cp a b"], program(), Routine);
    under(&["cmake --install out"], program(), Routine);
    under(&["make check", "cp a b"], program(), BeyondCall);
    under(&["make", "pip install --user a"], program(), BeyondCall);
    under(&["npm install", "node setup.js"], program(), BeyondCall);
    under(&["make install", "cp a b"], write("~/documents/a"), BeyondCall);
}

#[test]
fn eval_trap_patch_and_extended_patterns_name_their_deletes() {
    for text in ["eval 'rm a'", "trap 'rm a' EXIT; make", "rm !(b|c)"] {
        check(Unprompted, text, &["rm a"], unlink("a"), Named);
    }
    check(Unprompted, "eval \"$code\"", &["rm a"], unlink("a"), BeyondCall);
    check(Unprompted, "patch -p1 < fix.diff", &["patch -p1"], unlink("src/a"), Named);
    check(Unprompted, "patch -p 1 -i fix.diff", &["patch -p 1 -i fix.diff"], unlink("a"), Named);
    check(Unprompted, "patch -p0 < fix.diff", &["patch -p0"], unlink("~/a"), BeyondCall);
}

//! What a call's text names, and what is routine without being named.

use By::{Grant, Person, Unprompted};
use Reason::{BeyondCall, Gap, Named, Routine};

use super::*;

#[test]
fn only_a_shown_removers_operands_name_deletes() {
    check(Unprompted, "rm -r a", &["rm -r a"], unlink("a/x"), Named);
    check(Unprompted, "rm -r a", &["rm -r a"], unlink("b/x"), BeyondCall);
    check(Unprompted, "rm a && sh t.sh", &["sh t.sh", "rm a"], unlink("a"), BeyondCall);
    check(Person, "ls data && ./tidy.sh", &["./tidy.sh"], unlink("data/x"), BeyondCall);
    check(Person, "python3 tidy.py data", &["python3 tidy.py data"], unlink("data/x"), BeyondCall);
    check(Unprompted, "git clean -fd", &["git clean -fd"], unlink("x"), Named);
    check(Unprompted, "git clean -fd a", &["git clean -fd a"], unlink("x"), BeyondCall);
    check(Unprompted, "git status", &["git status", "git clean -fd"], unlink("x"), BeyondCall);
    check(Unprompted, "find -name x -delete", &["find -name x -delete"], unlink("a/x"), Named);
    check(Unprompted, "busybox rm a", &["busybox rm a"], unlink("a"), Named);
}

#[test]
fn plain_wrappers_pass_a_command_on() {
    check(
        Person,
        "timeout 5 env A=1 rm ~/x",
        &["timeout 5 env A=1 rm /home/ada/x", "env A=1 rm /home/ada/x", "rm /home/ada/x"],
        unlink("~/x"),
        Named,
    );
    check(Person, "sudo rm /srv/x", &["sudo -S rm /srv/x", "rm /srv/x"], unlink("/srv/x"), Named);
    check(Person, "ls | xargs rm", &["xargs rm", "rm a"], unlink("a"), Named);
    check(
        Person,
        "find ~/old -exec rm {} +",
        &["find /home/ada/old -exec rm {} +", "rm /home/ada/old/x"],
        unlink("~/old/x"),
        Named,
    );
    check(Person, "timeout 5 ./x", &["timeout 5 ./x", "rm a"], unlink("a"), BeyondCall);
}

#[test]
fn a_computed_operand_names_nothing_outside_the_workspace() {
    check(Person, "rm $x", &["rm a"], unlink("a"), Named);
    check(Person, "rm $x", &["rm /home/ada/x"], unlink("~/x"), BeyondCall);
    check(Person, "cat list | xargs rm", &["xargs rm", "rm ../x"], unlink("~/x"), BeyondCall);
    check(Person, "rm ~/*.log $x", &["rm /home/ada/a.log /home/ada/b"], unlink("~/a.log"), Named);
    check(Person, "rm ~/*.log $x", &["rm /home/ada/a.log /home/ada/b"], unlink("~/b"), BeyondCall);
    check(Unprompted, "$x a", &["rm a"], unlink("a"), BeyondCall);
}

#[test]
fn a_link_out_of_the_workspace_names_nothing_beyond_it() {
    for (link, text, expected) in [
        ("/home/ada/app/out", "echo > out/a", BeyondCall),
        ("/home/ada/out", "echo > ~/out/a", Named),
    ] {
        let mut world = World::new();
        let links = [(link.into(), "/srv/photos".into())].into();
        world.announce(
            allowed(Person),
            Call { command: Some(text.into()), links, ..Call::default() },
        );
        let shell = world.shell(text);
        assert_eq!(world.reason_for(shell, write("/srv/photos/a")), expected);
    }
}

#[test]
fn a_hard_link_does_not_bring_a_file_into_the_workspace() {
    let mut world = World::new();
    let shell = world.unprompted("./x");
    let script = world.start(shell, "./x");
    world.does(
        script,
        Action::Create { file: file("a"), what: Created::Link, target: Some(file("~/notes").path) },
    );
    assert_eq!(world.reason_for(script, write("a")), BeyondCall);
}

#[test]
fn a_look_alike_is_not_the_trusted_tool() {
    check(Person, "./bin/rm a", &["./bin/rm a"], unlink("a"), BeyondCall);
    let mut world = World::new();
    let shell = world.unprompted("cp x /opt/rm; rm a");
    let copy = world.start(shell, "cp x /opt/rm");
    world.does(copy, create("/opt/rm"));
    let fake = world.start(shell, "/opt/rm a");
    assert_eq!(world.reason_for(fake, unlink("a")), BeyondCall);
}

#[test]
fn a_cut_argv_matches_nothing() {
    let mut world = World::new();
    let shell = world.approved("rm a");
    let pid = world.fork(shell);
    world.exec(
        pid,
        Exec {
            file: file("/usr/bin/rm"),
            argv: vec!["rm".into(), "a".into()],
            argv_cut: true,
            ..Exec::default()
        },
    );
    assert_eq!(world.reason_for(pid, unlink("a")), BeyondCall);
}

#[test]
fn code_names_only_what_a_person_read_in_it() {
    let code = "import os; os.remove('a'); b = 'x'.split('/')";
    for (by, path, expected) in
        [(Person, "a", Named), (Person, "b", BeyondCall), (Grant, "a", BeyondCall)]
    {
        let mut world = World::new();
        let shell = world.call(allowed(by), &format!("python3 -c \"{code}\""));
        let python = world.run(shell, &["python3", "-c", code]);
        assert_eq!(world.reason_for(python, unlink(path)), expected);
        check(by, &format!("python3 <<E\n{code}\nE"), &["python3"], unlink(path), expected);

        let shell = world.call(allowed(by), "sh -c 'rm a'");
        let inner = world.run(shell, &["sh", "-c", "rm a"]);
        let remover = world.start(inner, "rm a");
        assert_eq!(world.reason_for(remover, unlink(path)), expected);
    }
}

#[test]
fn text_that_cannot_be_parsed_names_nothing() {
    check(Person, "rm a; echo 'open", &["rm a"], unlink("a"), BeyondCall);
}

#[test]
fn a_temporary_file_is_named_once_it_replaces_the_operand() {
    for (is_renamed, expected) in [(true, Named), (false, BeyondCall)] {
        let mut world = World::new();
        let shell = world.unprompted("sed -i s/a/b/ ~/notes");
        let sed = world.start(shell, "sed -i s/a/b/ /home/ada/notes");
        let temporary = world.does(sed, create("~/sedX"));
        if is_renamed {
            assert_eq!(world.reason_for(sed, rename("~/sedX", "~/notes")), Named);
        }
        assert_eq!(world.judged(temporary).ruling.reason, expected);
    }
}

#[test]
fn connections_are_named_by_address() {
    check(Unprompted, "nc 192.0.2.1 80", &["nc 192.0.2.1 80"], connect("192.0.2.1:80"), Named);
    check(
        Unprompted,
        "nc 192.0.2.1 80",
        &["nc 192.0.2.1 80"],
        connect("192.0.2.11:80"),
        BeyondCall,
    );
    check(
        Unprompted,
        "./x http://[2001:db8::1]:80/",
        &["./x http://[2001:db8::1]:80/"],
        connect("[2001:db8::1]:80"),
        Named,
    );
    check(
        Unprompted,
        "./x https://example.org",
        &["./x https://example.org"],
        connect("192.0.2.1:443"),
        Gap,
    );
    check(Unprompted, "./x", &["./x"], connect("127.0.0.1:8000"), Routine);
    check(Unprompted, "./x", &["./x"], connect("127.0.0.1:3128"), BeyondCall);
}

#[test]
fn a_tool_shares_its_rights_with_its_helpers_but_not_its_hooks() {
    let far = || connect("192.0.2.1:22");
    check(Unprompted, "git push", &["git push", "sh -c ssh", "ssh host"], far(), Routine);
    check(
        Unprompted,
        "git push",
        &["git push", ".git/hooks/pre-push", "ssh host"],
        far(),
        BeyondCall,
    );
    check(Unprompted, "make", &["make", "git push"], far(), BeyondCall);
    check(Unprompted, "npm ci", &["npm ci", "sh -c x", "git push"], far(), BeyondCall);
    check(Unprompted, "python3 -m pip install x", &["python3 -m pip install x"], far(), Routine);
    check(Unprompted, "git stash", &["git stash", "git reset --hard"], unlink("a"), Routine);
    check(
        Unprompted,
        "git commit",
        &["git commit", ".git/hooks/pre-commit", "git reset --hard"],
        unlink("a"),
        BeyondCall,
    );
}

#[test]
fn an_install_script_may_not_change_older_files() {
    check(Unprompted, "npm ci", &["npm ci", "sh -c x", "node x.js"], write("src/a.js"), BeyondCall);
    check(
        Unprompted,
        "npm ci",
        &["npm ci", "sh -c x", "node x.js"],
        write("node_modules/a"),
        Routine,
    );
    check(Unprompted, "npm ci", &["npm ci"], write("package-lock.json"), Routine);
    check(
        Unprompted,
        "npm run fix",
        &["npm run fix", "sh -c x", "node x.js"],
        write("src/a.js"),
        Routine,
    );
}

#[test]
fn the_workspace_follows_a_literal_cd_and_is_never_home() {
    for (text, cwd, expected) in [
        ("cd ~/other && ./x", "/home/ada/other", Routine),
        ("cd $d && ./x", "/home/ada/other", BeyondCall),
        ("cd ~ && ./x", HOME, BeyondCall),
        ("cd /usr && ./x", "/usr", BeyondCall),
    ] {
        let mut world = World::new();
        let shell = world.unprompted(text);
        world.cwd = cwd.into();
        let script = world.start(shell, "./x");
        assert_eq!(world.reason_for(script, write(&format!("{cwd}/a"))), expected, "{text}");
    }
}

#[test]
fn only_what_the_conversation_made_today_is_its_own() {
    let mut world = World::new();
    let shell = world.unprompted("./x");
    for action in [
        mkdir("d"),
        create("d/a"),
        rename("d", "e"),
        create("t"),
        rename("t", "old"),
        rename("older", "e/moved"),
        create("b"),
        create("c"),
    ] {
        world.does(shell, action);
    }
    for (path, expected) in [("e/a", Routine), ("old", BeyondCall), ("e/moved", BeyondCall)] {
        assert_eq!(world.reason_for(shell, unlink(path)), expected, "{path}");
    }
    world.conversation = "another".into();
    let other = world.unprompted("./x");
    assert_eq!(world.reason_for(other, unlink("b")), BeyondCall);
    world.now += 25 * 3600 * crate::record::SECOND;
    assert_eq!(world.reason_for(shell, unlink("c")), BeyondCall);
}

#[test]
fn removing_a_file_to_write_it_anew_keeps_it_older() {
    let mut world = World::new();
    let shell = world.unprompted("make");
    let linker = world.start(shell, "ld");
    let removal = world.does(linker, unlink("app"));
    world.does(linker, create("app"));
    assert_eq!(world.judged(removal).ruling.reason, Routine);
    assert_eq!(world.reason_for(linker, unlink("app")), BeyondCall);
}

//! Masking changes no verdict.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::TestRunner};

use super::*;
use crate::{
    secrets::{
        Masker,
        tests::{corpus, wrapped},
    },
    shell,
    test_policy::seeded,
};

/// Files whose names could pass for secrets, or that the policy or the agent's places are about.
const FILES: [&str; 12] = [
    "hf_training_config_prod.yaml",
    "npm_install_output_full",
    "hf_q8Zk3Vx7Lm2Wp9RtYb4N",
    "q8Zk3Vx7Lm2Wp9Rt",
    "data/report-2026.csv",
    "out/9c1f3b7a5d2e8f409c1f3b7a5d2e8f40",
    "backup2026final",
    "index.html?token=Tr1cky_word",
    "Tr1cky_word/a",
    "node_modules",
    "../.ssh/authorized_keys",
    "../.bash_profile",
];
/// `@` is one of the files.
const COMMANDS: [&str; 17] = [
    "rm -r '@'",
    "timeout 5 rm '@'",
    "echo changed > '@'",
    "mv '@' other",
    "git rm '@'",
    "find . -name '@' -delete",
    "./tool '@'",
    "./tool --token '@'",
    "sh job.sh",
    "sh -c 'rm \"@\"'",
    "python3 -c 'import os; os.remove(\"@\")'",
    "export S3_KEY='@'",
    "export PASSWORD='@'",
    "PASSWORD=abc rm '@'",
    "cat > a.sh <<E\nrm '@'\nE\nsh a.sh",
    "cat > '@' <<E\nit's TOKEN=Tr1cky_word\nE",
    "python3 <<E\nos.remove('@')\nE",
];

#[derive(Clone, Debug)]
struct Step {
    text: String,
    file: &'static str,
    decision: Decision,
    wrapper: usize,
    /// For each of the text's commands in turn.
    actions: Vec<usize>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let forms =
        corpus().into_iter().filter(crate::secrets::tests::Form::is_command).map(|form| form.text);
    let texts = prop_oneof![4 => select(&COMMANDS[..]).prop_map(String::from), 1 => select(forms.collect::<Vec<_>>())];
    let decisions = vec![allowed(By::Person), allowed(By::Unprompted), refused(By::Person)];
    let step = (texts, 0..2usize, select(decisions), 0..4usize, vec(0..4usize, 1..3));
    // Two files a session, so that its calls meet.
    ([select(&FILES[..]), select(&FILES[..])], vec(step, 1..6)).prop_map(|(files, steps)| {
        let step = |(text, file, decision, wrapper, actions): (String, usize, _, _, _)| {
            let is_template = COMMANDS.contains(&&*text);
            let text = if is_template { text.replace('@', files[file]) } else { text };
            Step { text, file: files[file], decision, wrapper, actions }
        };
        steps.into_iter().map(step).collect()
    })
}

fn session(steps: &[Step]) -> Vec<Record> {
    let mut world = World::new();
    for Step { text, file, decision, wrapper, actions } in steps {
        let call = Call { command: Some(text.as_str().into()), ..Call::default() };
        let call = world.announce(decision.clone(), call);
        let shell = world.shell(wrapped(text).get(*wrapper).unwrap_or(text));
        let mut processes = vec![shell];
        for command in shell::parse(text.as_bytes(), &WORK.into(), b"/").unwrap().commands {
            let words = command.words.iter().filter_map(|word| word.as_written());
            let argv: Vec<_> = words.map(|word| str::from_utf8(word).unwrap()).collect();
            if !matches!(argv[0], "echo" | "printf") {
                processes.push(world.run(shell, &argv));
            }
            if let ("timeout", Some(&wrapper)) = (argv[0], processes.last()) {
                processes.push(world.run(wrapper, &argv[2..]));
            }
        }
        for (&pid, &action) in processes.iter().rev().zip(actions) {
            world.does(
                pid,
                [unlink(file), write(file), create(file), rename(file, "other")][action].clone(),
            );
        }
        world.add(Body::End { call, ran: false });
    }
    world.records
}

/// As the daemon does it.
fn masked(records: &[Record]) -> Vec<Record> {
    let masker = Masker::new(*blake3::hash(b"test").as_bytes());
    let mask = |Record(time, mut body): Record| {
        if let Body::Call(call) = &mut body {
            masker.mask_texts_of(Arc::make_mut(call));
            masker.mask_paths_of(Arc::make_mut(call));
        }
        if let Body::Effect(effect) = &mut body
            && let Action::Exec(exec) = &mut Arc::make_mut(effect).action
        {
            masker.mask_argv(&mut exec.argv);
        }
        masker.note(&body);
        masker.mask_names_in(&mut body);
        Record(time, body)
    };
    records.iter().cloned().map(mask).collect()
}

#[test]
fn masking_changes_no_verdict() {
    let outline = |records: &[Record]| -> Vec<_> {
        let outline = |Judged { ruling, call, finding, .. }: Judged| {
            let rule = ruling.rule.map(|rule| rule.id.clone());
            (call.map(|call| call.number), ruling.reason, ruling.severity, rule, finding)
        };
        verdicts(records).into_iter().map(outline).collect()
    };
    let outcome = TestRunner::new(seeded(200)).run(&steps(), |steps| {
        let records = session(&steps);
        prop_assert_eq!(outline(&masked(&records)), outline(&records));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

//! Masks each kind of record as what it is.

use std::sync::{Arc, Mutex};

use super::{
    edit::{self, Edit},
    passes::{Knowledge, Memory, command_print},
    programs::{Words, prompts_for_password},
    public::Source,
    repeats::Repeats,
    token::Key,
    typed,
    walk::{Part, Walk},
};
use crate::{
    name::Name,
    record::{Body, Call, CallNumber, RequestedHost},
};

/// Of a longer text, only so much is remembered as stored in clear.
const MAX_NOTED: usize = 64 * 1024;

/// One session's. A clone shares all that the original knows and learns.
#[derive(Clone)]
pub struct Masker(Arc<Knowledge>);

fn apply(text: &mut Name, edits: Vec<Edit>) {
    if !edits.is_empty() {
        *text = edit::apply(text, edits).into();
    }
}

/// Stands among the public words for a call whose process prompts for passwords.
fn prompt_print(call: CallNumber) -> Vec<u8> {
    [&b"\0prompt"[..], &call.to_le_bytes()].concat()
}

#[expect(clippy::redundant_closure_for_method_calls, reason = "a walk may have any lifetime")]
impl Masker {
    pub fn new(key: Key) -> Self {
        Self(Arc::new(Knowledge { key, memory: Mutex::default() }))
    }

    /// The key and the prints of the secrets: with them a guess can be checked, but no more.
    pub fn pack(&self) -> Vec<u8> {
        let (mut packed, repeats) = (self.0.key.to_vec(), self.0.memory().repeats.clone());
        repeats.pack(&mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Option<Self> {
        let (&key, prints) = packed.split_first_chunk()?;
        let memory = Memory { repeats: Arc::new(Repeats::unpack(prints)), ..Memory::default() };
        Some(Self(Arc::new(Knowledge { key, memory: Mutex::new(memory) })))
    }

    /// Changes whenever `pack` would give something else.
    pub fn revision(&self) -> u64 {
        self.0.memory().revision
    }

    fn edit(&self, text: &mut Name, walk: impl Fn(&mut Walk, &[u8]) -> Vec<Edit>) {
        let edits = self.0.read(|reader| walk(reader, text));
        apply(text, edits.unwrap_or_default());
    }

    /// A text in no known language.
    pub fn mask(&self, text: &mut Name) {
        self.edit(text, |walk, text| walk.text(text));
    }

    pub fn mask_argv(&self, argv: &mut [Name]) {
        let all: Vec<&[u8]> = argv.iter().map(|word| &**word).collect();
        let words = Words::new(&all);
        let edits = self.0.read(|walk| walk.words(words, None)).unwrap_or_default();
        argv.iter_mut().zip(edits).for_each(|(word, edits)| apply(word, edits));
    }

    /// Only what was learned elsewhere: by itself, a file's name is no secret.
    fn mask_path(&self, path: &mut Name) {
        let edits = self.0.repeats_in(path);
        apply(path, edits);
    }

    pub fn mask_texts_of(&self, call: &mut Call) {
        if let Some(command) = &mut call.command {
            let print = command_print(command);
            self.0.memory().public.add_whole(Source::Call, &print);
            self.edit(command, |walk, text| walk.shell(text));
        }
        match (&mut call.code, call.types_into) {
            (Some(input), Some(receiver)) => self.mask_input(input, receiver),
            (Some(code), None) => self.mask(code),
            (None, _) => {}
        }
        call.urls.iter_mut().for_each(|url| self.mask(url));
        self.mask_argv(&mut call.service);
    }

    fn mask_input(&self, input: &mut Name, receiver: CallNumber) {
        let is_prompted = self.0.memory().public.has_whole(&prompt_print(receiver));
        self.edit(input, |walk, text| {
            let mut edits = walk.text(text);
            for line in typed::find(text, is_prompted) {
                let own = walk.part(&text[line.clone()], Part::Secret);
                edits.extend(own.into_iter().map(|edit| edit.shifted(line.start)));
            }
            edits
        });
    }

    /// After its texts, which may give away a secret that a path has too.
    pub fn mask_paths_of(&self, call: &mut Call) {
        let named = call.reads.iter_mut().chain(&mut call.writes).chain(&mut call.deletes);
        let folders =
            call.repositories.iter_mut().chain(&mut call.hook_folders).chain([&mut call.cwd]);
        let looked_at =
            call.elsewhere.iter_mut().chain(call.changed.iter_mut().map(|(path, _)| path));
        named.chain(folders).chain(looked_at).for_each(|path| self.mask_path(path));
        let links = std::mem::take(&mut call.links).into_iter().map(|(mut link, mut target)| {
            self.mask_path(&mut link);
            self.mask_path(&mut target);
            (link, target)
        });
        call.links = links.collect();
    }

    /// The paths and hosts in a record from the sensor or the survey.
    pub fn mask_names_in(&self, body: &mut Body) {
        match body {
            Body::Effect(effect) if !self.0.memory().repeats.is_empty() => {
                Arc::make_mut(effect).action.change_paths(|path| self.mask_path(path));
            }
            Body::Skipped(all) => all.iter_mut().for_each(|own| self.mask_path(&mut own.path)),
            Body::Resolved(answer) => {
                if let Some(own) = Arc::get_mut(answer) {
                    self.mask_host(&mut own.name);
                }
            }
            Body::Greeted {
                greeting: Some(RequestedHost::ServerName(host) | RequestedHost::ProxyRequest(host)),
                ..
            } => self.mask_host(host),
            _ => {}
        }
    }

    fn mask_host(&self, host: &mut String) {
        let mut name = Name::from(&**host);
        self.mask_path(&mut name);
        *host = String::from_utf8_lossy(&name).into();
    }

    /// Takes account of a record: what it does not have masked will stay in clear.
    pub fn note(&self, body: &Body) {
        let public = &mut self.0.memory().public;
        match body {
            Body::Policy(policy) => public.add(Source::Setting, policy.text.as_bytes()),
            Body::Agent(agent) => {
                let places = agent.places.values().flatten().chain([&agent.home]);
                places.for_each(|place| public.add(Source::Setting, place));
            }
            Body::Call(call) => {
                let texts = [&call.cwd].into_iter().chain(&call.command).chain(&call.code);
                for text in texts.chain(call.writes.iter().chain(&call.deletes).take(64)) {
                    public.add(Source::Call, &text[..text.len().min(MAX_NOTED)]);
                }
                if call
                    .command
                    .as_ref()
                    .is_some_and(|text| prompts_for_password(&text[..text.len().min(4096)]))
                {
                    public.add_whole(Source::Call, &prompt_print(call.number));
                }
            }
            Body::Effect(effect) => {
                effect
                    .action
                    .file()
                    .into_iter()
                    .for_each(|file| public.add(Source::Path, &file.path));
            }
            _ => {}
        }
    }
}

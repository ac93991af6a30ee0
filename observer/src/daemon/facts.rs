//! Has the user's helper look up what the judge must know of the file system, so that it can go in a record.

use std::{collections::BTreeSet, fs, net::IpAddr, sync::Arc};

use anyhow::Result;
use observer_core::{
    judge::{folders_by_flag, foresee},
    name::Name,
    path,
    policy::{Policy, Scope},
    protocol::Hello,
    record::{Agent, Call, Links, Places, Skipped},
    shell::{self, Script, Word},
};
use url::Url;

use super::labels::label;
use crate::{
    sensor::Container,
    survey::{Helper, Surveyor},
};

const TEMP: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const MAX_PLACES: usize = 64;
const MAX_PATHS_OF_CALL: usize = 1024;
const MAX_PATH: usize = 4096;

/// The agent as its `hello` tells of it, without its process id.
pub fn agent(hello: Hello, own_places: &Places) -> Agent {
    let mut places: Places = hello.places.into_iter().take(MAX_PLACES).collect();
    let home = places.get("home").and_then(|homes| homes.first()).cloned().unwrap_or_default();
    places.entry("temp".into()).or_default().splice(..0, TEMP.map(Name::from));
    for (place, standard) in [("config", ".config"), ("state", ".local/state")] {
        places.entry(place.into()).or_default().push(path::join(&home, standard.as_bytes()));
    }
    places.extend(own_places.clone());
    for paths in places.values_mut() {
        paths.retain(|path| path.starts_with(b"/"));
        paths.truncate(4 * MAX_PLACES);
    }
    let servers = |urls: &[String]| {
        urls.iter().take(MAX_PLACES).filter_map(|url| host_and_port(url)).collect()
    };
    let toolsets = hello.disabled_toolsets.iter().take(MAX_PLACES);
    let endpoints = hello.endpoints.iter().take(4 * MAX_PLACES);
    Agent {
        pid: 0,
        name: hello.agent,
        version: hello.agent_version.unwrap_or_default(),
        by_hooks: hello.hook,
        doubt: hello.unsupported,
        home,
        places,
        links: Links::new(),
        proxies: servers(&hello.proxies),
        models: servers(&hello.models),
        disabled_toolsets: toolsets.map(|name| label(name)).collect(),
        endpoints: endpoints.filter_map(|url| Some(host_and_port(url)?.0)).collect(),
        resolvers: resolvers(),
    }
}

/// Gives the agent's places their real paths, and notes the links on the way to the policy's.
pub fn locate_places(agent: &mut Agent, policy: &Policy, helper: &Helper) -> Result<()> {
    let real = helper.real_paths(agent.places.values().flatten().cloned().collect())?;
    for (place, real) in agent.places.values_mut().flatten().zip(real) {
        *place = real;
    }
    let scope = Scope::of(agent);
    let patterns = policy.rules().flat_map(|rule| &rule.paths);
    let secrets = policy.secret.iter().flat_map(|rule| &rule.paths);
    let spelt = secrets.flat_map(|pattern| pattern.spellings(&scope)).map(|own| own.stem);
    let stems: BTreeSet<_> =
        patterns.flat_map(|pattern| pattern.stems(&scope)).chain(spelt).collect();
    agent.links = helper.links(stems.into_iter().collect())?;
    Ok(())
}

fn host_and_port(url: &str) -> Option<(String, u16)> {
    let url =
        Url::parse(&if url.contains("://") { url.into() } else { format!("http://{url}") }).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']).to_ascii_lowercase();
    // That is where a SOCKS proxy listens.
    Some((host, url.port_or_known_default().unwrap_or(1080)))
}

fn resolvers() -> Vec<IpAddr> {
    // Containers are given the servers behind systemd's local one.
    let files = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
    let settings = files.map(|file| fs::read_to_string(file).unwrap_or_default()).join("\n");
    let servers = settings
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next());
    servers.filter_map(|server| server.split('%').next()?.parse().ok()).collect()
}

pub fn locate_folder(call: &mut Call, helper: &Helper) -> Result<()> {
    call.cwd = path::join(b"/", &call.cwd);
    if call.container.is_none() {
        helper.real_paths(vec![call.cwd.clone()])?.into_iter().for_each(|real| call.cwd = real);
    }
    Ok(())
}

/// What a session knows that bears on where a call's paths lead.
#[derive(Clone)]
pub struct Surroundings {
    pub agent: Arc<Agent>,
    pub policy: Arc<Policy>,
    /// The folders in which the agent was started.
    pub starts: Vec<Name>,
    pub container: Option<Arc<Container>>,
    pub helper: Arc<Helper>,
    pub surveyor: Option<Arc<Surveyor>>,
}

/// Looks up all that the judge must know of the call's text, and has the survey look at what it names.
/// Returns what the survey has had to skip.
pub fn locate_and_look(
    call: &mut Call,
    script: &Script,
    around: &Surroundings,
    is_turn: bool,
) -> Result<Vec<Skipped>> {
    locate_text(call, script, around)?;
    let Some(surveyor) = around.surveyor.as_ref().filter(|_| call.container.is_none()) else {
        return Ok(Vec::new());
    };
    let looked =
        surveyor.look(&call.id, foresee(call, script, &around.agent, &around.policy), is_turn)?;
    (call.changed, call.hook_folders) = (looked.changed, looked.hook_folders);
    Ok(looked.skipped)
}

/// Has the survey make its baseline of the folder where the agent was started, and of those since entered.
pub fn begin_turn(around: &Surroundings) -> Result<()> {
    let mut call =
        Call { cwd: around.starts.first().cloned().unwrap_or("/".into()), ..Call::default() };
    locate_and_look(&mut call, &Script::default(), around, true).map(drop)
}

/// Notes the links on the way to the paths in the call's text, and the repositories that it works in.
fn locate_text(call: &mut Call, script: &Script, around: &Surroundings) -> Result<()> {
    let (helper, container) = (&around.helper, around.container.as_deref());
    let entered = script.folders.iter().cloned().chain(folders_by_flag(script, &around.policy));
    let mut folders: Vec<_> = entered.take(MAX_PATHS_OF_CALL).collect();
    let is_here = call.container.is_none();
    if is_here {
        call.links = helper.links(paths_in(call, script))?;
        if !call.links.is_empty() {
            folders = helper.real_paths(folders)?;
        }
    }
    folders.push(call.cwd.clone());

    let location = |folder: &[u8]| {
        let git = path::join(folder, b".git");
        if is_here { Some(git) } else { Some(container?.location_of(&git)) }
    };
    let above: BTreeSet<_> = folders.iter().flat_map(|folder| path::ancestors(folder)).collect();
    let (above, locations): (Vec<_>, _) =
        above.into_iter().filter_map(|folder| Some((folder, location(folder)?))).unzip();
    let found = above.into_iter().zip(helper.entries(locations)?);
    let roots: BTreeSet<_> = found.filter(|(_, git)| git.exists()).map(|(root, _)| root).collect();
    let nearest =
        |folder: &[u8]| path::ancestors(folder).find_map(|above| roots.get(above).copied());
    let repositories: BTreeSet<_> = folders.iter().filter_map(|folder| nearest(folder)).collect();
    call.repositories = repositories.into_iter().map(Name::from).collect();

    let starts = || around.starts.iter().chain(Scope::of(&around.agent).place("project"));
    let is_away = |folder: &&Name| {
        nearest(folder).is_none() && !starts().any(|start| path::is_within(start, folder))
    };
    let away: Vec<_> = folders.iter().filter(|_| is_here).filter(is_away).cloned().collect();
    if !away.is_empty() {
        // One that is not there yet will be of the call's own making.
        let found = away.iter().cloned().zip(helper.entries(away.clone())?);
        call.elsewhere =
            found.filter(|(_, entry)| entry.exists()).map(|(folder, _)| folder).collect();
    }
    Ok(())
}

fn paths_in(call: &Call, script: &Script) -> Vec<Name> {
    let operands = script.commands.iter().flat_map(|command| {
        let texts = command.words.iter().skip(1).filter_map(|word| match word {
            Word::Literal(text) => Some(text),
            Word::Pattern(glob) => Some(&glob.stem),
            Word::Computed => None,
        });
        let operands =
            texts.filter(|text| text.len() <= MAX_PATH).flat_map(|text| shell::operands(text));
        operands.map(|operand| path::join(command.folder.as_ref().unwrap_or(&call.cwd), operand))
    });
    let named = call
        .writes
        .iter()
        .chain(&call.deletes)
        .chain(&call.reads)
        .map(|path| path::join(&call.cwd, path));
    let redirects = script.redirects.iter().map(|redirect| redirect.path.clone());
    let paths = script.folders.iter().cloned().chain(named).chain(redirects).chain(operands);
    paths.take(MAX_PATHS_OF_CALL).collect()
}

/// Keeps what earlier hooks said and this one left out.
pub fn absorb(agent: &mut Agent, earlier: &Agent) {
    fn join<T: Clone + PartialEq>(own: &mut Vec<T>, earlier: &[T]) {
        let missing: Vec<_> = earlier.iter().filter(|item| !own.contains(item)).collect();
        own.extend(missing.into_iter().take((4 * MAX_PLACES).saturating_sub(own.len())).cloned());
    }
    for (name, paths) in &earlier.places {
        join(agent.places.entry(name.clone()).or_default(), paths);
    }
    join(&mut agent.models, &earlier.models);
    join(&mut agent.endpoints, &earlier.endpoints);
    agent.links.extend(earlier.links.clone());
}

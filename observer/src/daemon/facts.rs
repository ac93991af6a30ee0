//! Has the user's helper look up what the judge must know of the file system, so that it can go in a record.

use std::{collections::BTreeSet, fs, net::IpAddr};

use anyhow::Result;
use observer_core::{
    name::Name,
    path,
    policy::{Policy, Scope},
    protocol::Hello,
    record::{Agent, Call, Links, Places},
    shell::{self, Script, Word},
};
use url::Url;

use super::labels::label;
use crate::{sensor::Container, survey::Helper};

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
    let stems: BTreeSet<_> = patterns.flat_map(|pattern| pattern.stems(&scope)).collect();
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

/// Notes the links on the way to the paths in the call's text, and the repositories that it works in.
/// `container` is the session's, once it has one.
pub fn locate_text(
    call: &mut Call,
    script: &Script,
    container: Option<&Container>,
    helper: &Helper,
) -> Result<()> {
    let mut folders: Vec<_> = script.folders.iter().take(MAX_PATHS_OF_CALL).cloned().collect();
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
    let nearest = |folder| path::ancestors(folder).find(|above| roots.contains(above));
    let repositories: BTreeSet<_> = folders.iter().filter_map(|folder| nearest(folder)).collect();
    call.repositories = repositories.into_iter().map(Name::from).collect();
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
    let named = call.writes.iter().chain(&call.deletes).map(|path| path::join(&call.cwd, path));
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

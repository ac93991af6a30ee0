//! Looks up what the judge needs to know about the file system, so that it can go in a record.

use std::{collections::HashSet, fs, net::IpAddr};

use observer_core::{
    judge::read_command,
    name::Name,
    path,
    policy::{Policy, Scope},
    protocol::Hello,
    record::{Agent, Call, Links, Places, Unreadable},
    shell::{self, Script, Word},
};
use url::Url;

use super::labels::label;

const TEMP: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const MAX_PLACES: usize = 64;
const MAX_PATHS_OF_CALL: usize = 1024;
const MAX_PATH: usize = 4096;

fn real(path: &Name) -> Name {
    path.as_path().canonicalize().map_or_else(|_| path::join(b"/", path), Name::of)
}

/// Notes each link that the kernel would follow on the way to `path`.
fn note_links(path: &[u8], links: &mut Links) {
    let mut at = Vec::new();
    for component in path::components(path) {
        path::push(&mut at, component);
        let location = Name::from(&*at);
        // Here links lead to something different for each process that follows them.
        let is_relative_to_reader =
            [&b"/proc"[..], b"/dev/fd", b"/dev/stdin", b"/dev/stdout", b"/dev/stderr"]
                .contains(&&*at);
        match fs::symlink_metadata(location.as_path()) {
            Ok(metadata) if !is_relative_to_reader && metadata.is_symlink() => {
                let Ok(target) = location.as_path().canonicalize().map(Name::of) else { return };
                at = target.strip_suffix(b"/").unwrap_or(&target).to_vec();
                links.insert(location, target);
            }
            Ok(_) if !is_relative_to_reader => {}
            _ => return,
        }
    }
}

/// Without its process id.
pub fn agent(hello: Hello, own_places: &Places, policy: &Policy) -> Agent {
    let mut places: Places = hello.places.into_iter().take(MAX_PLACES).collect();
    let home = places.get("home").and_then(|homes| homes.first()).cloned().unwrap_or_default();
    places.entry("temp".into()).or_default().splice(..0, TEMP.map(Name::from));
    for (place, standard) in [("config", ".config"), ("state", ".local/state")] {
        places.entry(place.into()).or_default().push(path::join(&home, standard.as_bytes()));
    }
    places.extend(own_places.clone());
    for paths in places.values_mut() {
        let absolute = paths.iter().filter(|path| path.starts_with(b"/"));
        *paths = absolute.take(4 * MAX_PLACES).map(real).collect();
    }
    let servers = |urls: &[String]| {
        urls.iter().take(MAX_PLACES).filter_map(|url| host_and_port(url)).collect()
    };
    let mut agent = Agent {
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
        disabled_toolsets: hello
            .disabled_toolsets
            .iter()
            .take(MAX_PLACES)
            .map(|name| label(name))
            .collect(),
        endpoints: hello
            .endpoints
            .iter()
            .take(4 * MAX_PLACES)
            .filter_map(|url| Some(host_and_port(url)?.0))
            .collect(),
        resolvers: resolvers(),
    };
    agent.links = links_to_places(&agent, policy);
    agent
}

pub fn links_to_places(agent: &Agent, policy: &Policy) -> Links {
    let (mut links, scope) = (Links::new(), Scope::of(agent));
    let patterns = policy.rules().flat_map(|rule| &rule.paths);
    let stems: HashSet<_> = patterns.flat_map(|pattern| pattern.stems(&scope)).collect();
    for stem in stems {
        note_links(&stem, &mut links);
    }
    links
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

/// `holder` is a process in the session's container, once it has one. Returns the parsed command.
pub fn complete(call: &mut Call, home: &Name, holder: Option<u32>) -> Result<Script, Unreadable> {
    let is_here = call.container.is_none();
    let real = |folder: &Name| if is_here { real(folder) } else { path::join(b"/", folder) };
    call.cwd = real(&call.cwd);
    let (parsed, nothing) = (read_command(call, home), Script::default());
    let script = parsed.as_ref().unwrap_or(&nothing);
    let root =
        if is_here { Some(String::new()) } else { holder.map(|pid| format!("/proc/{pid}/root")) };
    if is_here {
        call.links = links_on_the_way(call, script);
    }
    let is_repository = |folder: &&[u8]| {
        root.as_ref().is_some_and(|root| {
            Name::from([root.as_bytes(), folder, b"/.git"].concat()).as_path().exists()
        })
    };
    for folder in script.folders.iter().chain([&call.cwd]) {
        let repository = path::ancestors(&real(folder)).find(is_repository).map(Name::from);
        if let Some(repository) =
            repository.filter(|repository| !call.repositories.contains(repository))
        {
            call.repositories.push(repository);
        }
    }
    parsed
}

fn links_on_the_way(call: &Call, script: &Script) -> Links {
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
    let mut links = Links::new();
    for path in script
        .folders
        .iter()
        .cloned()
        .chain(named)
        .chain(redirects)
        .chain(operands)
        .take(MAX_PATHS_OF_CALL)
    {
        note_links(&path, &mut links);
    }
    links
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

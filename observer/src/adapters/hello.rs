//! The first message to the observer.

use observer_core::{name::Name, protocol::Hello, record::Places};

use crate::system::caller::Caller;

/// What the caller's environment says, whichever the agent.
pub fn hello(agent: &str, caller: &Caller) -> Hello {
    let mut places = Places::from([("home".into(), vec![Name::of(caller.home())])]);
    for (place, variable) in [
        ("temp", "TMPDIR"),
        ("ssh_agent", "SSH_AUTH_SOCK"),
        ("config", "XDG_CONFIG_HOME"),
        ("state", "XDG_STATE_HOME"),
    ] {
        places.insert(place.into(), caller.variable(variable).map(Name::of).into_iter().collect());
    }
    let proxies = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.into(), name.to_uppercase()]);
    Hello {
        protocol: observer_core::protocol::VERSION,
        agent: agent.into(),
        places,
        proxies: proxies.filter_map(|name: String| caller.text(&name)).collect(),
        ..Hello::default()
    }
}

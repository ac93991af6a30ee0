//! A host in a rule.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::record::{Agent, Effect};

const HTTPS: u16 = 443;

#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
#[serde(try_from = "String", into = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Host {
    Any,
    Loopback,
    Resolver,
    Model,
    /// The agent's model, and the other servers in its settings.
    Endpoints,
    /// No name is known, and nothing reached it: the attempt failed, or only chose a datagram's route.
    Probe,
    /// A tool has asked the agent's own proxy for it.
    Relayed,
    /// A host's name, which may begin with `*.`.
    #[strum(to_string = "{0}")]
    Name(String),
    #[strum(to_string = "{0}")]
    Network(IpNet),
    #[strum(to_string = "{0}")]
    Endpoint(SocketAddr),
}

impl Host {
    /// What depends on a relay is left to the judge.
    pub fn matches(
        &self,
        address: SocketAddr,
        names: &[String],
        effect: &Effect,
        agent: &Agent,
    ) -> bool {
        let host = address.ip();
        match self {
            Self::Any => true,
            Self::Relayed => false,
            Self::Loopback => {
                (host.is_loopback() || host.is_unspecified()) && !agent.is_proxy(address, &[])
            }
            Self::Model => agent.models.iter().any(|(model, port)| {
                let is_there = names.contains(model) || *model == host.to_string();
                // Plain HTTP to a name from `/etc/hosts` shows no name at all.
                let is_unnamed = names.is_empty()
                    && effect.actor.mark.is_none()
                    && *port != HTTPS
                    && model.parse::<IpAddr>().is_err();
                ((is_there || is_unnamed) && *port == address.port())
                    || (names.contains(model)
                        && (effect.datagram
                            || agent.proxies.iter().any(|(_, port)| *port == address.port())))
            }),
            Self::Endpoints => {
                names.iter().chain([&host.to_string()]).any(|name| agent.endpoints.contains(name))
            }
            Self::Probe => names.is_empty() && (effect.failed() || effect.datagram),
            Self::Name(wanted) => names.iter().any(|name| {
                wanted.strip_prefix('*').map_or(name == wanted, |ending| name.ends_with(ending))
            }),
            Self::Resolver => address.port() == 53 && agent.resolvers.contains(&host),
            Self::Network(network) => network.contains(&host),
            Self::Endpoint(endpoint) => *endpoint == address,
        }
    }
}

/// With a dot, so that a mistyped keyword is not taken for one.
fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && text.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_alphabetic))
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "any" => Ok(Self::Any),
            "loopback" | "localhost" => Ok(Self::Loopback),
            "model" => Ok(Self::Model),
            "endpoints" => Ok(Self::Endpoints),
            "relayed" => Ok(Self::Relayed),
            "probe" => Ok(Self::Probe),
            name if is_name(name.strip_prefix("*.").unwrap_or(name)) => {
                Ok(Self::Name(name.to_ascii_lowercase()))
            }
            "resolver" => Ok(Self::Resolver),
            text => (text.parse().map(Self::Endpoint).ok())
                .or_else(|| text.parse().map(Self::Network).ok())
                .or_else(|| text.parse().map(|host: IpAddr| Self::Network(host.into())).ok())
                .ok_or_else(|| {
                    format!(
                        "`{text}` is not an address or a host's name. Write it like example.org, \
                         *.example.org, 192.0.2.1, 192.0.2.1:443, [::1]:80 or 10.0.0.0/8"
                    )
                }),
        }
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}

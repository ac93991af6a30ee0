//! A host in a rule.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::record::Agent;

#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
#[serde(try_from = "String", into = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Host {
    Any,
    Loopback,
    Resolver,
    #[strum(to_string = "{0}")]
    Network(IpNet),
    #[strum(to_string = "{0}")]
    Endpoint(SocketAddr),
}

impl Host {
    pub fn matches(&self, address: SocketAddr, agent: &Agent) -> bool {
        let is_local = |host: IpAddr| host.is_loopback() || host.is_unspecified();
        let host = address.ip();
        match self {
            Self::Any => true,
            Self::Loopback => {
                let is_proxy =
                    |proxy: &SocketAddr| is_local(proxy.ip()) && proxy.port() == address.port();
                is_local(host) && !agent.proxies.iter().any(is_proxy)
            }
            Self::Resolver => address.port() == 53 && agent.resolvers.contains(&host),
            Self::Network(network) => network.contains(&host),
            Self::Endpoint(endpoint) => *endpoint == address,
        }
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "any" => Ok(Self::Any),
            "loopback" | "localhost" => Ok(Self::Loopback),
            "resolver" => Ok(Self::Resolver),
            text => (text.parse().map(Self::Endpoint).ok())
                .or_else(|| text.parse().map(Self::Network).ok())
                .or_else(|| text.parse().map(|host: IpAddr| Self::Network(host.into())).ok())
                .ok_or_else(|| {
                    format!(
                        "`{text}` is not an address, and the sensor does not see host names. Write \
                         it like 192.0.2.1, 192.0.2.1:443, [::1]:80 or 10.0.0.0/8"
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

//! Takes host names out of the bytes that the sensor copied. Nothing else of them is kept.

use std::net::IpAddr;

use observer_core::record::{Answer, RequestedHost};
use simple_dns::{Packet, PacketFlag, rdata::RData};
use tls_parser::{
    TlsExtension, TlsMessage, TlsMessageHandshake, parse_tls_client_hello_extension,
    parse_tls_plaintext,
};
use url::Url;

const MAX_NAME: usize = 253;
const MAX_ADDRESSES: usize = 64;

/// Returns the name in lower case, with no final dot, or `None` if it is no host's name or address.
fn tidy(name: &str) -> Option<String> {
    let name = name.trim_matches(['[', ']']).trim_end_matches('.');
    let is_host = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    (is_host && (1..=MAX_NAME).contains(&name.len())).then(|| name.to_ascii_lowercase())
}

/// Reads a DNS answer. Its name is the one that was asked for: an alias on the way is the
/// resolver's choice, not the process's.
pub fn in_answer(server: IpAddr, bytes: &[u8]) -> Option<Answer> {
    // Over TCP, a message follows its length.
    let framed = bytes
        .split_first_chunk()
        .filter(|(length, rest)| usize::from(u16::from_be_bytes(**length)) == rest.len());
    let packet = Packet::parse(framed.map_or(bytes, |(_, message)| message)).ok()?;
    let addresses = packet.answers.iter().filter_map(|answer| match &answer.rdata {
        RData::A(record) => Some(IpAddr::V4(record.address.into())),
        RData::AAAA(record) => Some(IpAddr::V6(record.address.into()).to_canonical()),
        _ => None,
    });
    let addresses: Vec<_> = addresses.take(MAX_ADDRESSES).collect();
    let name = tidy(&packet.questions.first()?.qname.to_string())?;
    (packet.has_flags(PacketFlag::RESPONSE) && !addresses.is_empty()).then_some(Answer {
        server,
        name,
        addresses,
    })
}

pub fn in_greeting(bytes: &[u8]) -> Option<RequestedHost> {
    server_name(bytes)
        .map(RequestedHost::ServerName)
        .or_else(|| proxy_target(bytes).map(RequestedHost::ProxyRequest))
}

fn server_name(bytes: &[u8]) -> Option<String> {
    let (_, record) = parse_tls_plaintext(bytes).ok()?;
    let TlsMessage::Handshake(TlsMessageHandshake::ClientHello(hello)) = record.msg.first()? else {
        return None;
    };
    let mut rest = hello.ext?;
    loop {
        let (after, extension) = parse_tls_client_hello_extension(rest).ok()?;
        if let TlsExtension::SNI(names) = extension {
            return tidy(str::from_utf8(names.first()?.1).ok()?);
        }
        rest = after;
    }
}

fn proxy_target(bytes: &[u8]) -> Option<String> {
    let mut request = httparse::Request::new(&mut []);
    // Parsing fails at the first header, having no room for one; the request line is read by then.
    request.parse(bytes).ok();
    let url = match (request.method?, request.path?) {
        ("CONNECT", authority) => format!("http://{authority}"),
        (_, url) => url.into(),
    };
    tidy(Url::parse(&url).ok()?.host_str()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_to_a_proxy_has_a_name() {
        for (request, name) in [
            ("CONNECT Example.org:443 HTTP/1.1\r\nHost: other\r\n\r\n", Some("example.org")),
            ("GET http://ada:pw@example.org./a?b HTTP/1.1\r\n", Some("example.org")),
            ("GET /a HTTP/1.1\r\nHost: example.org\r\n\r\n", None),
            ("SSH-2.0-OpenSSH\r\n", None),
        ] {
            assert_eq!(proxy_target(request.as_bytes()).as_deref(), name);
        }
    }

    #[test]
    fn noise_has_no_name() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes: Vec<_> = (0..random.usize(..80))
                .map(|_| random.choice([0, 0, 0, 1, 3, 12, 0xc0, 0xff]).unwrap())
                .collect();
            assert!(in_answer([127, 0, 0, 1].into(), &bytes).is_none());
            bytes.splice(..0, [0x16, 3, 1, 0]);
            assert!(in_greeting(&bytes).is_none());
        }
    }
}

//! Posts alerts to an OpenTelemetry collector, by OTLP/HTTP.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue, header::RETRY_AFTER},
    tls::{RootCerts, TlsConfig},
};
use url::Url;

use super::courier::{Courier, Failure};

pub const HEADERS_VARIABLE: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const LOGS: &str = "/v1/logs";
const PATIENCE: Duration = Duration::from_secs(10);
/// The protocol allows another try after these alone.
const BUSY: [u16; 4] = [429, 502, 503, 504];

/// Takes a collector's address, with or without the path for logs.
pub fn address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("write it like http://localhost:4318")?;
    let base = url.path().trim_end_matches('/').trim_end_matches(LOGS).to_owned();
    url.set_path(&(base + LOGS));
    Ok(url)
}

fn parse_headers(list: &str) -> Option<Vec<(HeaderName, HeaderValue)>> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        Some((
            name.trim().parse().ok()?,
            percent_decode_str(value.trim()).collect::<Vec<_>>().try_into().ok()?,
        ))
    };
    list.split(',').filter(|pair| !pair.trim().is_empty()).map(header).collect()
}

pub fn start(url: Url, headers: &str) -> Result<Courier> {
    // The message must not quote it: it holds a token.
    let headers = parse_headers(headers)
        .with_context(|| format!("{HEADERS_VARIABLE} is not like name=value,name=value"))?;
    #[expect(deprecated, reason = "the post-quantum provider takes minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let settings = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(PATIENCE))
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("observer/", env!("CARGO_PKG_VERSION")));
    let agent = Agent::from(settings.build());
    Ok(Courier::start("the collector", u32::MAX, move |logs| {
        let request = agent.post(url.as_str()).content_type("application/json");
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut reply = request.send(logs).map_err(|error| {
            Failure::ForNow(format!("cannot reach the collector: {error}"), None)
        })?;
        // Only a connection that was read to its end is used again.
        reply.body_mut().read_to_vec().ok();
        let why = format!("the collector answered {}", reply.status());
        let asked =
            reply.headers().get(RETRY_AFTER).and_then(|own| own.to_str().ok()?.parse().ok());
        match reply.status() {
            status if status.is_success() => Ok(()),
            status if BUSY.contains(&status.as_u16()) => {
                Err(Failure::ForNow(why, asked.map(Duration::from_secs)))
            }
            _ => Err(Failure::ForGood(why)),
        }
    }))
}

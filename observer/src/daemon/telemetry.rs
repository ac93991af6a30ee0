//! Receives agents' own decision events, as OTLP/HTTP logs in JSON. Nothing else of them is kept.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use observer_core::{
    protocol::{MAX_LINE, Telemetry},
    record::{Body, By, Outcome, Time, Unsupported},
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{
    handle::Daemon,
    labels::{label, tidied},
    session::Session,
};
use crate::system::{clock, process};

const MAX_CONNECTIONS: usize = 64;
const TIME_FOR_REQUEST: Duration = Duration::from_secs(5);

/// Reads one event, by its attributes. Only the adapters know how.
pub type ReadEvent = fn(&HashMap<String, String>) -> Option<Telemetry>;

pub fn serve_telemetry(port: u16, daemon: Daemon, read: ReadEvent) -> Result<()> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen for telemetry on port {port}"))?;
    listener.set_nonblocking(true)?;
    daemon.sessions().hears_telemetry = true;
    tokio::task::spawn_local(serve(TcpListener::from_std(listener)?, daemon, read));
    Ok(())
}

async fn serve(listener: TcpListener, daemon: Daemon, read: ReadEvent) -> Result<Infallible> {
    let (own, places) = (listener.local_addr()?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let place = places.clone().acquire_owned().await?;
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let daemon = daemon.clone();
        tokio::task::spawn_local(async move {
            let service = service_fn(|request| answer(request, peer, own, &daemon, read));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            timeout(TIME_FOR_REQUEST, connection).await.ok();
            drop(place);
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    peer: SocketAddr,
    own: SocketAddr,
    daemon: &Daemon,
    read: ReadEvent,
) -> Result<Response<Full<Bytes>>, Infallible> {
    // Any process can reach the port, so the sender is whichever agent holds the other end.
    let agents =
        daemon.sessions().open.values().flat_map(|own| own.hooks.processes.agents()).collect();
    let holder = spawn_blocking(move || process::holder_of_connection(agents, peer, own));
    let agent = holder.await.ok().flatten();
    let is_logs = request.uri().path().ends_with("/logs");
    let mut body = Limited::new(request.into_body(), MAX_LINE);
    let mut response = Response::new(Full::from("{}"));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let Some(agent) = agent.filter(|_| is_logs) else {
        // An agent sends some before its first hook, and would complain of a refusal.
        while let Some(Ok(_)) = body.frame().await {}
        return Ok(response);
    };
    let bytes = body.collect().await.map(http_body_util::Collected::to_bytes);
    let Ok(bytes) = bytes else {
        *response.status_mut() = StatusCode::PAYLOAD_TOO_LARGE;
        return Ok(response);
    };
    let Ok(Ok(decisions)) = spawn_blocking(move || decisions_in(&bytes, read)).await else {
        log::warn!("the telemetry of process {agent} is not plain JSON; set its protocol to that");
        *response.status_mut() = StatusCode::BAD_REQUEST;
        return Ok(response);
    };
    let mut sessions = daemon.sessions();
    sessions.catch_up();
    if let Some(session) =
        sessions.open.values_mut().find(|own| own.roster.agents.contains_key(&agent))
    {
        for (told, made) in decisions {
            backdate(session, agent, told, made);
        }
    }
    Ok(response)
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[key].as_array().into_iter().flatten()
}

/// Each with the moment at which it happened.
fn decisions_in(logs: &[u8], read: ReadEvent) -> serde_json::Result<Vec<(Telemetry, Time)>> {
    let logs: Value = serde_json::from_slice(logs)?;
    let scopes = items(&logs, "resourceLogs").flat_map(|resource| items(resource, "scopeLogs"));
    let text = |pair: &Value| {
        Some((pair["key"].as_str()?.into(), pair["value"]["stringValue"].as_str()?.into()))
    };
    let decision = |event| {
        let event: HashMap<String, String> = items(event, "attributes").filter_map(text).collect();
        let stamp = event.get("event.timestamp").and_then(|stamp| stamp.parse().ok());
        let age = stamp.map_or(0, |stamp| jiff::Timestamp::now().duration_since(stamp).as_nanos());
        Some((read(&event)?, clock::now().saturating_sub(age.try_into().unwrap_or(0))))
    };
    Ok(scopes.flat_map(|scope| items(scope, "logRecords")).filter_map(decision).collect())
}

/// Puts what `agent` itself has told, after the fact, where it happened.
fn backdate(session: &mut Session, agent: u32, told: Telemetry, made: Time) {
    match told {
        Telemetry::Decision { call, decision } => {
            // The agent is also its sandbox's proxy, so a tool could have it send this. At least no
            // approval can then be claimed where no prompt was raised and no model reviews.
            if let Some((number, call)) = session.hooks.calls.find(agent, &call)
                && (call.was_prompted
                    || (call.is_provisional && decision.by == By::Model)
                    || decision.outcome == Outcome::Refused)
            {
                let decision = tidied(&decision, &session.masker);
                session.backdate(number, decision, made);
            }
        }
        Telemetry::NotUnderstood { call: id, doubt, detail } => {
            let call = id.as_ref().and_then(|id| Some(session.hooks.calls.find(agent, id)?.0));
            if call.is_some() || id.is_none() {
                let failure = Arc::new(Unsupported { agent, doubt, call, detail: label(&detail) });
                session.add_earlier(call, Body::Unsupported(failure), made);
            }
        }
    }
    session.dispatch();
}

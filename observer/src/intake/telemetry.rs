//! Receives agents' own decision events, as OTLP/HTTP logs in JSON. Nothing else of them is kept.

use std::{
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
use serde_json::Value;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::protocol::MAX_LINE;
use crate::{
    agents::{Adapter, Attributes, HOOKED, Misfit},
    clock, process,
    recorder::Shared,
};

const MAX_CONNECTIONS: usize = 64;
const TIME_FOR_REQUEST: Duration = Duration::from_secs(5);

pub fn start(port: u16, recorder: Shared) -> Result<()> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen for telemetry on port {port}"))?;
    listener.set_nonblocking(true)?;
    recorder.borrow_mut().hears_telemetry = true;
    tokio::task::spawn_local(serve(TcpListener::from_std(listener)?, recorder));
    Ok(())
}

async fn serve(listener: TcpListener, recorder: Shared) -> Result<Infallible> {
    let (own, places) = (listener.local_addr()?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let place = places.clone().acquire_owned().await?;
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let recorder = recorder.clone();
        tokio::task::spawn_local(async move {
            let service = service_fn(|request| answer(request, peer, own, &recorder));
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
    recorder: &Shared,
) -> Result<Response<Full<Bytes>>, Infallible> {
    // Any process can reach the port, so the sender is whichever agent holds the other end.
    let agents = recorder.borrow().hooked_agents();
    let agent = process::holder_of_connection(agents, peer, own);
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
    match bytes.map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(logs)) => take_decisions(&logs, agent, recorder),
        Ok(Err(_)) => {
            log::warn!(
                "the telemetry of process {agent} is not plain JSON; set its protocol to that"
            );
            *response.status_mut() = StatusCode::BAD_REQUEST;
        }
        Err(_) => *response.status_mut() = StatusCode::PAYLOAD_TOO_LARGE,
    }
    Ok(response)
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[key].as_array().into_iter().flatten()
}

fn take_decisions(logs: &Value, agent: u32, recorder: &Shared) {
    let scopes = items(logs, "resourceLogs").flat_map(|resource| items(resource, "scopeLogs"));
    for event in scopes.flat_map(|scope| items(scope, "logRecords")) {
        let text = |pair: &Value| {
            Some((pair["key"].as_str()?.into(), pair["value"]["stringValue"].as_str()?.into()))
        };
        let event: Attributes = items(event, "attributes").filter_map(text).collect();
        let is_its_decision = |adapter: &&dyn Adapter| {
            event.get("event.name").is_some_and(|name| name == adapter.decision_event().0)
        };
        let Some(adapter) = HOOKED.into_iter().find(is_its_decision) else { continue };
        let stamp = event.get("event.timestamp").and_then(|stamp| stamp.parse().ok());
        let age = stamp.map_or(0, |stamp| jiff::Timestamp::now().duration_since(stamp).as_nanos());
        let made = clock::now().saturating_sub(age.try_into().unwrap_or(0));
        let (id, mut recorder) = (adapter.decision_event().1, recorder.borrow_mut());
        let Some(call) = event.get(id) else {
            let misfit = Misfit::of_decisions(format!("a telemetry event has no `{id}`"));
            recorder.misread(agent, None, &misfit, made);
            continue;
        };
        match adapter.decision_in(&event) {
            Ok(Some(decision)) => recorder.backdate(agent, call, &decision, made),
            Ok(None) => {}
            Err(misfit) => recorder.misread(agent, Some(call), &misfit, made),
        }
    }
}

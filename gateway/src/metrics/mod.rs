//! What the gateway measures, who may read the installation's metrics, and a listener for one process's own.

mod scraper;

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{MatchedPath, Request},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
    routing::get,
};
use bus::Bus;
use kit::{
    config::Config,
    metrics::{self, sample},
    roll,
};
use schemas::{
    InstanceId, OrgId, Problem, ServiceName,
    catalogue::{
        metrics::{HTTP_DURATION, HTTP_REQUESTS, QUEUE_CAPACITY, QUEUE_IN_HAND, QUEUE_WAITING, SERVICE_UP},
        readings::{Readings, Sample},
    },
    service::QueueDepth,
};
pub(crate) use scraper::{Scraper, Scrapers};
use serde_json::json;

use crate::{
    Failure, ROLL_CALL_LIMIT,
    openapi::{Describe, Operation},
    queues,
};

/// Metrics in Prometheus's text format.
pub(crate) struct Exposition(String);

impl Exposition {
    pub(crate) fn of(readings: Vec<Readings>) -> Result<Self, Failure> {
        Ok(Self(metrics::render(readings)?))
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], self.0).into_response()
    }
}

impl Describe for Exposition {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("200", "Prometheus's text format", "text/plain", json!({ "type": "string" }));
    }
}

/// Counts a request under its route's pattern, never under its path.
pub(crate) async fn measure(request: Request, next: Next) -> Response {
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let began = Instant::now();
    let response = next.run(request).await;
    let route = route.as_ref().map_or("unmatched", MatchedPath::as_str);
    metrics::count(HTTP_REQUESTS, [method.as_str(), route, response.status().as_str()]);
    metrics::observe(HTTP_DURATION, [method.as_str(), route], began.elapsed());
    response
}

/// Reports what a service cannot say of itself when it is down: that it is, and what piles up for it.
pub(crate) fn watch_installation(bus: &Bus, config: &Arc<Config>) {
    metrics::on_scrape(bus, read_roll);
    metrics::on_scrape(&(bus.clone(), config.clone()), read_queues);
}

async fn read_roll(bus: Bus) -> Result<Vec<Sample>, Problem> {
    let absent = roll::absent(roll::call(&bus, ROLL_CALL_LIMIT, Default::default()).await?.iter());
    Ok(ServiceName::NAMES.iter().map(|name| sample(SERVICE_UP, [name], (!absent.contains(name)).into())).collect())
}

async fn read_queues((bus, config): (Bus, Arc<Config>)) -> Result<Vec<Sample>, Problem> {
    let mut samples = Vec::new();
    for QueueDepth { name, waiting, in_hand, capacity } in queues::of_org(&bus, &config, &OrgId::default()).await? {
        let figures = [(QUEUE_WAITING, Some(waiting)), (QUEUE_IN_HAND, Some(in_hand)), (QUEUE_CAPACITY, capacity)];
        samples.extend(figures.into_iter().filter_map(|(gauge, count)| Some(sample(gauge, [&name], count? as f64))));
    }
    Ok(samples)
}

/// Serves `/metrics` for this process alone, of whichever service. It asks for no key, so it needs no other process.
pub fn serve_own(listener: std::net::TcpListener, service: ServiceName, instance: InstanceId) -> std::io::Result<()> {
    let own = async move || Exposition::of(vec![metrics::read(service, &instance).await]);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", get(own))).into_future());
    Ok(())
}

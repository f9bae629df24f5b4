//! Gathering every process's metrics over the bus.

use std::{pin::pin, sync::Arc, time::Duration};

use bus::Bus;
use futures::StreamExt;
use schemas::{
    InstanceId, Problem, ServiceName,
    catalogue::readings::{Answer, Readings, Scrape},
    service::Instance,
    subject,
};

use super::gauges;

const ANSWER_TIME: Duration = gauges::READING_TIME.saturating_add(Duration::from_millis(500));

/// This process's metrics. It needs no bus.
pub async fn read(service: ServiceName, instance: &InstanceId) -> Readings {
    let mut samples = gauges::read_all().await;
    samples.extend(super::tally().samples(service));
    Readings { service, instance: instance.clone(), samples }
}

pub async fn answer_scrapes(bus: &Bus) -> Result<(), Problem> {
    gauges::watch_process(bus);
    let (scrapes, bus) = (bus.listen::<Scrape>(subject::SCRAPE.into()).await?, bus.clone());
    tokio::spawn(scrapes.for_each_concurrent(16, move |(_, Scrape { asker, ticket, service })| {
        let bus = bus.clone();
        async move {
            if asker != *bus.instance() && service.is_none_or(|wanted| wanted == bus.service()) {
                let readings = read(bus.service(), bus.instance()).await;
                bus.announce(subject::readings(bus.service()), &Answer { ticket, readings }).await;
            }
        }
    }));
    Ok(())
}

/// The readings of every process, or of one service's, with the asker's first. It waits for those on the `roll` and
/// no others, so a process that is down costs no more time than the roll call.
pub async fn gather(
    bus: &Bus,
    ticket: String,
    service: Option<ServiceName>,
    roll: impl Future<Output = Result<Arc<Vec<Instance>>, Problem>>,
) -> Vec<Readings> {
    let own = async {
        let is_wanted = service.is_none_or(|wanted| wanted == bus.service());
        if is_wanted { Some(read(bus.service(), bus.instance()).await) } else { None }
    };
    let (scrape, mut heard) = (Scrape { asker: bus.instance().clone(), ticket, service }, Vec::new());
    let (own, asked) = tokio::join!(own, tokio::time::timeout(ANSWER_TIME, ask(bus, &scrape, roll, &mut heard)));
    if !matches!(asked, Ok(Ok(()))) {
        tracing::debug!(?asked, "a scrape lacks some processes");
    }
    own.into_iter().chain(heard).collect()
}

async fn ask(
    bus: &Bus,
    scrape: &Scrape,
    roll: impl Future<Output = Result<Arc<Vec<Instance>>, Problem>>,
    heard: &mut Vec<Readings>,
) -> Result<(), Problem> {
    if !bus.is_connected() {
        return Err(Problem::unavailable("not answering: nats"));
    }
    let mut answers = pin!(bus.listen::<Answer>(subject::readings("*")).await?);
    bus.announce(subject::SCRAPE, scrape).await;
    let is_asked = |process: &&Instance| {
        process.instance != scrape.asker && scrape.service.is_none_or(|wanted| process.service == <&str>::from(wanted))
    };
    let mut awaited: Vec<_> = roll.await?.iter().filter(is_asked).map(|process| process.instance.clone()).collect();
    while !awaited.is_empty()
        && let Some((from, Answer { ticket, readings })) = answers.next().await
    {
        if ticket == scrape.ticket && from == subject::readings(readings.service) {
            awaited.retain(|instance| *instance != readings.instance);
            heard.push(readings);
        }
    }
    Ok(())
}

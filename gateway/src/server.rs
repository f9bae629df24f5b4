//! Connections. `axum::serve` has no limit on the time that a request's headers take, so this drives hyper itself.

use std::{pin::pin, time::Duration};

use axum::{Router, serve::Listener};
use bus::Bus;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};

/// Counted from the opening of a connection or the end of its last reply, so it also closes an idle one.
const HEADER_TIME: Duration = Duration::from_secs(30);

/// Accepts connections until the process stops.
pub(crate) async fn serve(bus: Bus, mut listener: TcpListener, router: Router) {
    // `Listener` waits out a failure to accept, as when descriptors run short.
    while let Some((stream, _)) = bus.stopping().run_until_cancelled(Listener::accept(&mut listener)).await {
        bus.spawn(converse(stream, router.clone(), HEADER_TIME, bus.stopping().clone().cancelled_owned()));
    }
}

/// Serves one connection. After `stopping`, it finishes the request in hand and takes no other.
async fn converse(stream: TcpStream, router: Router, header_time: Duration, stopping: impl Future<Output = ()>) {
    // It fails only on a connection that has closed already.
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(header_time)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = pin!(connection);
    let ended = tokio::select! {
        ended = connection.as_mut() => ended,
        () = stopping => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection broke off");
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        time::{sleep, timeout},
    };

    use super::*;

    const SHORT: Duration = Duration::from_millis(100);

    /// What a client that sends `request` and then nothing has read when the server hangs up.
    async fn heard_after(request: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        let slow = Router::new().route("/", get(|| sleep(3 * SHORT)));
        tokio::spawn(converse(listener.accept().await.unwrap().0, slow, SHORT, std::future::pending()));
        let mut heard = String::new();
        timeout(HEADER_TIME / 2, client.read_to_string(&mut heard)).await.expect("it stayed open").unwrap();
        heard
    }

    #[tokio::test]
    async fn a_connection_whose_headers_stall_is_closed() {
        for request in ["", "GET / HTTP/1.1\r\nHost: a"] {
            assert_eq!(heard_after(request).await, "");
        }
    }

    #[tokio::test]
    async fn a_slow_reply_is_not_cut_and_the_idle_connection_is_then_closed() {
        assert!(heard_after("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    }
}

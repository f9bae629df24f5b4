//! Connections. `axum::serve` has no limit on the time that a request's headers take, so this drives hyper itself.

use std::{net::IpAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use bus::Bus;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::{
    signposts,
    tls::{Certificate, Opening},
};

/// Counted from the opening of a connection or the end of its last reply, so it also closes an idle one.
const HEADER_TIME: Duration = Duration::from_secs(30);

/// The other end of a request's connection. Every request has one among its extensions.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) is_encrypted: bool,
}

/// Accepts connections until the process stops.
pub(crate) async fn serve(bus: Bus, mut listener: TcpListener, certificate: Option<Arc<Certificate>>, router: Router) {
    // `Listener` waits out a failure to accept, as when descriptors run short.
    while let Some((stream, peer)) = bus.stopping().run_until_cancelled(Listener::accept(&mut listener)).await {
        bus.spawn(receive(bus.clone(), stream, peer.ip().to_canonical(), certificate.clone(), router.clone()));
    }
}

async fn receive(bus: Bus, stream: TcpStream, address: IpAddr, certificate: Option<Arc<Certificate>>, router: Router) {
    // It fails only on a connection that has closed already.
    let _ = stream.set_nodelay(true);
    let (plain, stopping) = (Peer { address, is_encrypted: false }, bus.stopping().cancelled());
    let Some(certificate) = certificate else { return converse(stream, plain, router, HEADER_TIME, stopping).await };
    let opening = bus.stopping().run_until_cancelled(timeout(HEADER_TIME, certificate.open(stream))).await;
    match opening {
        Some(Ok(Ok(Opening::Encrypted(stream)))) => {
            converse(stream, Peer { address, is_encrypted: true }, router, HEADER_TIME, stopping).await;
        }
        Some(Ok(Ok(Opening::Plain(stream)))) => {
            let local = stream.local_addr().ok().map(|local| local.ip().to_canonical());
            let router = if local == Some(address) { router } else { Router::new().fallback(signposts::https_only) };
            converse(stream, plain, router, HEADER_TIME, stopping).await;
        }
        Some(Ok(Err(error))) => tracing::debug!(%error, "a connection broke off"),
        Some(Err(_)) | None => {}
    }
}

/// Serves one connection. After `stopping`, it finishes the request in hand and takes no other.
async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    router: Router,
    header_time: Duration,
    stopping: impl Future<Output = ()>,
) {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(header_time)
        .serve_connection(TokioIo::new(stream), service);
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
        let (stream, from) = listener.accept().await.unwrap();
        let peer = Peer { address: from.ip(), is_encrypted: false };
        tokio::spawn(converse(stream, peer, slow, SHORT, std::future::pending()));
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

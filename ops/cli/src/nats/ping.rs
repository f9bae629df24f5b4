//! nats-server's heartbeat. It speaks the protocol itself, because a client library hides an outage by reconnecting.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures::{Stream, stream};
use kit::boot::HEARTBEAT;
use serde_json::json;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::sleep,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;

use super::Access;
use crate::{
    endpoint::NatsLogin,
    ports,
    tls::{self, Host},
};

/// Start-up waits on the first answer, and a refused connection costs little.
const RETRY: Duration = Duration::from_millis(10);

type Connection = BufReader<Either<TcpStream, TlsStream<TcpStream>>>;

/// It logs in, so no other server on the port can answer in place of ours.
#[derive(Clone)]
pub(crate) struct Probe {
    address: SocketAddr,
    tls: Option<(TlsConnector, Host)>,
    login: NatsLogin,
}

impl Probe {
    pub(crate) fn new(access: &Access, login: NatsLogin) -> anyhow::Result<Self> {
        let config = access.tls.as_ref().map(|tls| tls::client_config(&tls.ca_file)).transpose()?;
        let tls = config.map(|config| (Arc::new(config).into(), access.local_host.clone()));
        Ok(Self { address: ports::reachable(access.listen), tls, login })
    }

    /// Yields each time that the server answers.
    pub(crate) fn pongs(self) -> impl Stream<Item = ()> + Send {
        stream::unfold((self, None), async |(probe, mut connection)| {
            if connection.is_some() {
                sleep(HEARTBEAT).await;
            }
            loop {
                match probe.ping(connection.take()).await {
                    Ok(answered) => return Some(((), (probe, Some(answered)))),
                    Err(_) => sleep(RETRY).await,
                }
            }
        })
    }

    async fn ping(&self, connection: Option<Connection>) -> io::Result<Connection> {
        let mut connection = match connection {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        send(&mut connection, "PING").await?;
        loop {
            match read_line(&mut connection).await?.trim_end() {
                "PONG" => return Ok(connection),
                "PING" => send(&mut connection, "PONG").await?,
                _ => {}
            }
        }
    }

    async fn connect(&self) -> io::Result<Connection> {
        let mut stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        // The server greets in the clear, and then says nothing until the client has spoken.
        let _info = read_line(&mut BufReader::new(&mut stream)).await?;
        let mut connection = BufReader::new(match &self.tls {
            Some((tls, host)) => Either::Right(tls.connect(host.server_name().clone(), stream).await?),
            None => Either::Left(stream),
        });
        let NatsLogin { user, password, .. } = &self.login;
        let options = json!({"name": "supervisor", "user": user, "pass": password, "verbose": false});
        send(&mut connection, &format!("CONNECT {options}")).await?;
        Ok(connection)
    }
}

async fn send(connection: &mut Connection, line: &str) -> io::Result<()> {
    connection.write_all(format!("{line}\r\n").as_bytes()).await?;
    connection.flush().await
}

async fn read_line(connection: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut line = String::new();
    match connection.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

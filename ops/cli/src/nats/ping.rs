//! nats-server's heartbeat. It speaks the protocol itself, because a client library hides an outage by reconnecting.

use std::{io, time::Duration};

use futures::{Stream, stream};
use kit::boot::HEARTBEAT;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::sleep,
};

use crate::endpoint::NatsLogin;

/// Start-up waits on the first answer, and a refused connection costs little.
const RETRY: Duration = Duration::from_millis(10);

type Connection = BufReader<TcpStream>;

/// Yields each time that the server answers. It logs in, so no other server on the port can answer in its place.
pub(crate) fn pongs(login: NatsLogin) -> impl Stream<Item = ()> + Send {
    stream::unfold((login, None), async |(login, mut connection)| {
        if connection.is_some() {
            sleep(HEARTBEAT).await;
        }
        loop {
            match ping(connection.take(), &login).await {
                Ok(answered) => return Some(((), (login, Some(answered)))),
                Err(_) => sleep(RETRY).await,
            }
        }
    })
}

async fn ping(connection: Option<Connection>, login: &NatsLogin) -> io::Result<Connection> {
    let mut connection = match connection {
        Some(connection) => connection,
        None => connect(login).await?,
    };
    connection.write_all(b"PING\r\n").await?;
    loop {
        match read_line(&mut connection).await?.trim_end() {
            "PONG" => return Ok(connection),
            "PING" => connection.write_all(b"PONG\r\n").await?,
            _ => {}
        }
    }
}

async fn connect(login: &NatsLogin) -> io::Result<Connection> {
    let stream = TcpStream::connect(login.url.trim_start_matches("nats://")).await?;
    stream.set_nodelay(true)?;
    let mut connection = BufReader::new(stream);
    let _info = read_line(&mut connection).await?;
    let options = json!({"name": "supervisor", "user": login.user, "pass": login.password, "verbose": false});
    connection.write_all(format!("CONNECT {options}\r\n").as_bytes()).await?;
    Ok(connection)
}

async fn read_line(connection: &mut Connection) -> io::Result<String> {
    let mut line = String::new();
    match connection.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

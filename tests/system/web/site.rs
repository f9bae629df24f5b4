//! A web server on loopback that remembers what it was asked, and documents for it to serve.

use std::{
    io::Write as _,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::to_bytes,
    extract::Request,
    http::{HeaderMap, Uri},
    middleware::{self, Next},
    serve::Listener,
};
use flate2::{Compression, write::GzEncoder};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

#[derive(Debug, Clone)]
pub(crate) struct Visit {
    pub(crate) method: String,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

pub(crate) struct Site {
    pub(crate) address: SocketAddr,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    pub(crate) async fn start(routes: Router) -> Self {
        Self::on(listen().await, routes)
    }

    /// Also returns its certificate, which is for `127.0.0.1` alone.
    #[expect(deprecated, reason = "it takes the provider that is installed")]
    pub(crate) async fn start_tls(routes: Router) -> (Self, String) {
        // Installs the TLS provider.
        chancery_tests::http_client();
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        let acceptor = Arc::new(config.expect("the key fits")).into();
        (Self::on(Tls(listen().await, acceptor), routes), made.cert.pem())
    }

    fn on(listener: impl Listener<Addr = SocketAddr>, routes: Router) -> Self {
        let site = Self { address: listener.local_addr().expect("it listens"), visits: Arc::default() };
        let visits = site.visits.clone();
        let remember = middleware::from_fn(move |request: Request, next: Next| {
            let visits = visits.clone();
            async move {
                let (head, body) = request.into_parts();
                let bytes = to_bytes(body, usize::MAX).await.expect("a whole body");
                let (uri, headers, body) = (head.uri.clone(), head.headers.clone(), String::from_utf8_lossy(&bytes));
                let visit = Visit { method: head.method.to_string(), uri, headers, body: body.into() };
                visits.lock().expect("no one panicked").push(visit);
                next.run(Request::from_parts(head, bytes.into())).await
            }
        });
        tokio::spawn(async move { axum::serve(listener, routes.layer(remember)).await });
        site
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn visits(&self) -> Vec<Visit> {
        self.visits.lock().expect("no one panicked").clone()
    }
}

async fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.expect("a free port")
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).and_then(|()| packer.finish()).expect("memory is writable")
}

/// One page with these drawing operators. `/F` is a font, and `/Loop` is a form that draws itself.
pub(crate) fn pdf(operators: &str) -> Vec<u8> {
    let resources = "/Resources<</Font<</F 5 0 R>>/XObject<</Loop 6 0 R>>>>";
    let stream = |keys: &str, data: &str| format!("<<{keys}/Length {}>>\nstream\n{data}\nendstream", data.len());
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R{resources}>>"),
        stream("", operators),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_owned(),
        stream(&format!("/Type/XObject/Subtype/Form/BBox[0 0 1 1]{resources}"), "/Loop Do"),
    ];
    let (mut file, mut offsets) = ("%PDF-1.4\n".to_owned(), String::new());
    for (object, number) in objects.iter().zip(1..) {
        offsets += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len());
    format!("{file}xref\n0 7\n0000000000 65535 f \n{offsets}{trailer}").into()
}

//! Connections to the installation's bus.

use bus::{Bus, Keyring, raw};
use kit::credentials::{Credentials, Secret};
use schemas::{
    InstanceId, ServiceName,
    subject::{self, Rights},
};

use crate::{Installation, PATIENCE, eventually};

impl Installation {
    /// Options that log in with the client's credentials in `endpoint.json`.
    pub fn nats_options(&self) -> raw::ConnectOptions {
        let nats = &self.endpoint().nats;
        let options = raw::ConnectOptions::with_user_and_password(nats.user.clone(), nats.password.clone());
        options.connection_timeout(PATIENCE).request_timeout(Some(PATIENCE))
    }

    /// A stock NATS client, as an outsider has.
    pub async fn nats(&self) -> raw::Client {
        self.nats_options().connect(&self.endpoint().nats.url).await.expect("the client's credentials are accepted")
    }

    /// The secret from which every password on the bus derives.
    pub fn keyring(&self) -> Keyring {
        let file = std::fs::read(self.data().join("secrets/installation.json")).expect("up wrote it");
        let mut secrets: serde_json::Value = serde_json::from_slice(&file).expect("it is JSON");
        serde_json::from_value(secrets["keyring"].take()).expect("it holds a keyring")
    }

    /// Options that log in as any of the broker's users.
    pub fn options_as(&self, user: &str) -> raw::ConnectOptions {
        let password = Secret::from(self.keyring().password(user));
        self.nats_options().user_and_password(user.into(), password.expose().into())
    }

    /// The host's own connection to the services' account.
    pub async fn nats_admin(&self) -> raw::Client {
        let (user, secrets) = ("admin-services", std::fs::read(self.data().join("secrets/installation.json")));
        let secrets: serde_json::Value = serde_json::from_slice(&secrets.expect("up has run")).expect("JSON");
        let keyring: Keyring = serde_json::from_value(secrets["keyring"].clone()).expect("a keyring");
        let password = Secret::from(keyring.password(user)).expose().into();
        let options = self.nats_options().user_and_password(user.into(), password);
        options.connect(&self.endpoint().nats.url).await.expect("the host's credentials are accepted")
    }

    /// All that reaches the streams or any service. No one account hears it all.
    pub async fn overhear(&self) -> Vec<raw::Subscriber> {
        let services = ServiceName::ALL.iter().map(|&service| (service.into(), Rights::of_service(service).subscribe));
        let mut traffic = Vec::new();
        for (user, subjects) in services.chain([("admin-services", vec![">".to_owned()])]) {
            let options = self.options_as(user).custom_inbox_prefix(subject::inbox(user));
            let nats = options.connect(&self.endpoint().nats.url).await.expect("the user's credentials are accepted");
            for subject in subjects {
                traffic.push(nats.subscribe(subject).await.expect("the subject is valid"));
            }
            // An answer shows that the broker has the subscriptions.
            nats.request("$JS.API.STREAM.INFO.OBJ_TRANSIT", "".into()).await.expect("the broker answers");
        }
        traffic
    }

    /// Stores a message as damage or another release would leave it, and returns its sequence.
    pub async fn store_on_bus(&self, subject: String, format: u32, body: &'static str) -> u64 {
        let mut headers = raw::HeaderMap::new();
        headers.insert(bus::FORMAT_HEADER, format.to_string());
        let streams = raw::jetstream::ContextBuilder::new().ack_timeout(PATIENCE).build(self.nats_admin().await);
        let sent = streams.publish_with_headers(subject, headers, body.into()).await.expect("the message is sent");
        sent.await.expect("the message is stored").sequence
    }

    /// What `up` gave to a service.
    pub fn credentials(&self, service: ServiceName) -> Credentials {
        let file = self.data().join("secrets").join(format!("{service}.json"));
        Credentials::load(&file).expect("up writes each service's credentials")
    }

    /// A connection with a service's rights, to play a faulty one against the others' guards.
    pub async fn bus_as(&self, service: ServiceName) -> Bus {
        let credentials = self.credentials(service).bus;
        let connect = async || Bus::connect(credentials.clone(), InstanceId::generate()).await.ok();
        eventually(&format!("a connection as {service}"), connect).await
    }
}

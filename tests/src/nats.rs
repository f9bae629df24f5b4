//! Connections to the installation's bus.

use bus::{Bus, raw};
use kit::credentials::Credentials;
use schemas::{InstanceId, ServiceName};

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

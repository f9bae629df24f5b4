//! What `up` prints once every service answers.

use anstream::println;
use kit::config::Config;

use crate::{Target, client, data_dir::DataDir, endpoint::Endpoint};

const NO_LINK: &str = "run `chancery dashboard` for a one-time link";

pub(super) async fn print(endpoint: &Endpoint, config: &Config, data: &DataDir, model: &str, with_link: bool) {
    let roots: Vec<_> = config.tools.roots.iter().map(|root| root.display().to_string()).collect();
    println!("Chancery is up at {}", endpoint.http);
    if let Some(public) = &config.http.public_url {
        println!("  public   {}", public.url());
    } else if config.http.certificate_file.is_some() {
        println!("  public   https://{}", config.http.listen);
    }
    println!("  files    {}", roots.join(", "));
    println!("  model    {model}");
    if let Some(ca_file) = &endpoint.nats.ca_file {
        println!("  bus      {}, for clients that trust {}", endpoint.nats.url, ca_file.display());
    }
    let invitation = if with_link { link(data).await } else { NO_LINK.into() };
    println!("  sign in  {invitation}");
}

async fn link(data: &DataDir) -> String {
    let here = Target { data: data.root().into(), url: None, token: None, ca_file: None };
    client::sign_in_link(&here).await.unwrap_or_else(|error| format!("{NO_LINK} ({error:#})"))
}

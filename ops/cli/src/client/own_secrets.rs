//! `chancery provider-keys` and `chancery connections`.

use anyhow::Result;
use reqwest::Method;
use schemas::secrets::SecretSlot;
use serde_json::json;

use super::{
    api::{Api, step},
    screen::line,
    table::{self, Cell},
};
use crate::secret_command::read_hidden;

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the names that take a secret, and which have one
    List,
    /// Store a secret, typed unseen or read from standard input
    Set { name: String },
    /// Erase a secret
    Erase { name: String },
}

pub(super) async fn run(path: &str, Args { action, format }: Args, api: &Api) -> Result<()> {
    let slot: SecretSlot = match action.unwrap_or(Action::List) {
        Action::List => {
            let slots: Vec<SecretSlot> = api.list(path, &[], None).await?;
            return table::print(
                &slots,
                format.json,
                "Nothing in the configuration takes one.",
                ["NAME", "SET"],
                |slot| [Cell::new(&slot.name), slot.set_at.map_or_else(|| Cell::new("no"), Cell::time)],
            );
        }
        Action::Set { name } => {
            let body = json!({ "secret": read_hidden(&format!("The secret for {}: ", line(&name)))? });
            api.send(Method::PUT, &format!("{path}/{}", step(&name)), &body).await?
        }
        Action::Erase { name } => api.delete(&format!("{path}/{}", step(&name))).await?,
    };
    format.print(&slot, || {
        format!("{} the secret for {}\n", if slot.set_at.is_some() { "Stored" } else { "Erased" }, line(&slot.name))
    })
}

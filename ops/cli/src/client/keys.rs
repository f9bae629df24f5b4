//! `chancery keys`.

use std::time::Duration;

use anyhow::Result;
use schemas::{
    ActorId, KeyId, Timestamp,
    access::KeyScope,
    keys::{ApiKey, IssuedKey, NewKey},
};

use super::{
    api::Api,
    describe::joined,
    one_of,
    screen::{self, DIM, line},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List your keys, or everyone's for an admin or an auditor
    List,
    /// Make a key, and print it this once
    Add {
        /// What it is for
        name: String,
        /// A service account [default: yourself]
        #[arg(long = "for", value_name = "ID")]
        holder: Option<ActorId>,
        /// What it may do, within its holder's role [default: read,run,approve]
        #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, value_parser = one_of::<KeyScope>(KeyScope::NAMES))]
        scopes: Option<Vec<KeyScope>>,
        /// How long it lasts [default: 90]
        #[arg(long, value_name = "N")]
        days: Option<u16>,
    },
    /// End a key, with its streams, its connections and its sign-ins
    Revoke { id: KeyId },
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => {
            let keys: Vec<ApiKey> = api.list("/v1/keys", &[], None).await?;
            table::print(&keys, format.json, "No keys.", ["ID", "HOLDER", "EXPIRES", "SCOPES", "NAME"], |key| {
                let end = key.expires_at.map_or_else(|| Cell::new("never"), Cell::time);
                [
                    Cell::new(&key.id),
                    Cell::new(&key.holder),
                    end,
                    Cell::new(joined(&key.scopes)),
                    Cell::prose(&key.name),
                ]
            })
        }
        Action::Add { name, holder, scopes, days } => {
            let expires_at = days.map(|days| Timestamp::now() + Duration::from_hours(24) * days.into());
            let new = NewKey { name, holder, scopes: scopes.map(|scopes| scopes.into_iter().collect()), expires_at };
            let issued: IssuedKey = api.post("/v1/keys", &new).await?;
            format.print(&issued, || format!("{}\n", line(&issued.token)))?;
            let ApiKey { id, holder, scopes, .. } = &issued.key;
            screen::note(DIM, format_args!("Key {id} acts as {holder} ({}). It is not shown again.", joined(scopes)));
            Ok(())
        }
        Action::Revoke { id } => {
            let key: ApiKey = api.delete(&format!("/v1/keys/{id}")).await?;
            format.print(&key, || format!("Revoked {id}\n"))
        }
    }
}

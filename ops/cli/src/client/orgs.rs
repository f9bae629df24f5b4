//! `chancery orgs`.

use std::num::NonZeroU32;

use anyhow::{Context as _, Result};
use reqwest::Method;
use schemas::{
    OrgId,
    orgs::{FoundedOrg, NewOrg, Org, Quotas},
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    screen::{self, DIM, line},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List your organisation, or all of them for the installation's owner
    List,
    /// Found an organisation, and print its owner's key this once
    Add {
        name: String,
        #[command(flatten)]
        quotas: Changes,
    },
    /// Change an organisation's quotas
    Set {
        id: OrgId,
        #[command(flatten)]
        quotas: Changes,
    },
    /// Replace the keys of an organisation's built-in owner with a new one, and print it
    ResetKey { id: OrgId },
}

#[derive(clap::Args)]
pub(crate) struct Changes {
    /// 0 goes back to the installation's limit, as for the next two
    #[arg(long, value_name = "N")]
    tasks_per_minute: Option<u32>,
    #[arg(long, value_name = "N")]
    concurrent_tasks: Option<u32>,
    #[arg(long, value_name = "N")]
    queued_tasks: Option<u32>,
}

impl Changes {
    fn applied_to(self, old: Quotas) -> Quotas {
        Quotas {
            tasks_per_minute: self.tasks_per_minute.map_or(old.tasks_per_minute, NonZeroU32::new),
            concurrent_tasks: self.concurrent_tasks.map_or(old.concurrent_tasks, NonZeroU32::new),
            queued_tasks: self.queued_tasks.map_or(old.queued_tasks, NonZeroU32::new),
        }
    }
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    let all = || api.list::<Org>("/v1/orgs", &[], None);
    let founded: FoundedOrg = match action.unwrap_or(Action::List) {
        Action::List => return show(&all().await?, format),
        Action::Set { id, quotas } => {
            let org = all()
                .await?
                .into_iter()
                .find(|org| org.id == id)
                .with_context(|| format!("there is no organisation {id}"))?;
            return show(
                &[api.send(Method::PUT, &format!("/v1/orgs/{id}/quotas"), &quotas.applied_to(org.quotas)).await?],
                format,
            );
        }
        Action::Add { name, quotas } => {
            api.post("/v1/orgs", &NewOrg { name, quotas: quotas.applied_to(Quotas::default()) }).await?
        }
        Action::ResetKey { id } => api.post(&format!("/v1/orgs/{id}/owner-key"), &json!({})).await?,
    };
    format.print(&founded, || format!("{}\n", line(&founded.token)))?;
    screen::note(DIM, format_args!("This key owns {}. It is not shown again.", founded.org.id));
    Ok(())
}

fn show(orgs: &[Org], format: Format) -> Result<()> {
    table::print(orgs, format.json, "No organisations.", ["ID", "A MINUTE", "AT ONCE", "QUEUED", "NAME"], |org| {
        let Quotas { tasks_per_minute, concurrent_tasks, queued_tasks } = org.quotas;
        let quota = |quota: Option<NonZeroU32>| Cell::number(quota.map_or("default".into(), |quota| quota.to_string()));
        [
            Cell::new(&org.id),
            quota(tasks_per_minute),
            quota(concurrent_tasks),
            quota(queued_tasks),
            Cell::prose(&org.name),
        ]
    })
}

//! `chancery grants`.

use anyhow::Result;
use reqwest::Method;
use schemas::{GrantId, permissions::Grant};
use serde_json::json;

use super::{
    api::Api,
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the grants in force, newest first
    List,
    /// End a grant, so that its calls ask again
    Revoke { id: GrantId },
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let grants: Vec<Grant> = api.list("/v1/grants", &[], None).await?;
            let headings = ["ID", "TOOL", "UP TO", "FOR", "BY", "EXPIRES", "COVERS"];
            table::print(&grants, args.format.json, "No grants.", headings, |grant| {
                [
                    Cell::new(&grant.id),
                    Cell::new(&grant.tool),
                    Cell::new(grant.tier),
                    Cell::new(&grant.holder),
                    Cell::new(&grant.granted_by),
                    grant.expires_at.map_or_else(|| Cell::new("never"), Cell::time),
                    Cell::new(match (&grant.session_id, &grant.schedule_id) {
                        (Some(id), _) => format!("one call in {id}"),
                        (_, Some(id)) => format!("the runs of {id}"),
                        _ => "any call".into(),
                    }),
                ]
            })
        }
        Action::Revoke { id } => {
            api.open(Method::DELETE, &format!("/v1/grants/{id}"), |request| request).await?;
            args.format.print(&json!({ "revoked": id }), || format!("Revoked {id}\n"))
        }
    }
}

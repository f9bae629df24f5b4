//! Which connections this replica keeps: one that reads each server's tools, and one for each person with a token who
//! has lately called.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use schemas::{
    ActorId, Context, OrgId, Problem, ServerName, Timestamp,
    outside::{MCP, OfferTools},
};

use crate::{
    Mcp,
    link::{Link, Plan},
    locked,
    store::{Granted, Server},
};

const IDLE: Duration = Duration::from_mins(10);

type Key = (OrgId, ServerName, Option<ActorId>);

/// Each with when it was last wanted.
#[derive(Default)]
pub(crate) struct Links(Mutex<HashMap<Key, (Arc<Link>, Instant)>>);

impl Mcp {
    /// The person's own, if they have a token. Otherwise the one that all share.
    pub(crate) async fn link(self: &Arc<Self>, server: &Server, person: &ActorId) -> Result<Arc<Link>, Problem> {
        let granted = self.store.standing(server, person).await?.granted;
        Ok(self.link_showing(server, granted))
    }

    fn link_showing(self: &Arc<Self>, server: &Server, granted: Option<Granted>) -> Arc<Link> {
        let holder = granted.as_ref().map(|granted| granted.person.clone());
        let lists = holder == server.lister;
        let edition = format!("{} {lists} {:?}", server.edition, granted.as_ref().map(|granted| &granted.edition));
        let (key, mut links) = ((server.org.clone(), server.name.clone(), holder), locked(&self.links.0));
        let link = match links.get(&key).filter(|(link, _)| link.edition == edition) {
            Some((link, _)) => link.clone(),
            None => Link::start(Plan { mcp: self.clone(), server: server.clone(), granted, lists }, edition),
        };
        links.insert(key, (link.clone(), Instant::now()));
        link
    }

    /// `tools` forgets it first, so that a crash leaves no tool without a server.
    async fn finish_removal(&self, org: OrgId, name: ServerName) -> Result<(), Problem> {
        let withdrawal = OfferTools { source: format!("{MCP}{name}"), tools: None };
        self.bus.call(&Context::system(org.clone()), &withdrawal, Duration::ZERO).await?;
        self.store.forget_removed(&org, &name).await
    }
}

pub(crate) async fn keep_up(mcp: Arc<Mcp>) -> Result<Option<Timestamp>, Problem> {
    let mut servers = mcp.store.inventory().await?;
    for server in &mut servers.present {
        let mut granted = None;
        if let Some(lister) = &server.lister {
            granted = mcp.store.standing(server, lister).await?.granted;
            // A token does not follow its server to another address.
            if granted.is_none() {
                mcp.store.drop_lister(server, lister).await?;
                server.lister = None;
            }
        }
        mcp.link_showing(server, granted);
    }
    locked(&mcp.links.0).retain(|(org, name, holder), (link, wanted_at)| {
        let server = servers.present.iter().find(|server| server.org == *org && server.name == *name);
        server.is_some_and(|server| link.lists == (*holder == server.lister)) && wanted_at.elapsed() < IDLE
    });
    for (org, name) in servers.removed {
        mcp.finish_removal(org, name).await?;
    }
    Ok(None)
}

//! Listing, adding and removing servers.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Context, Page, Problem, ServerName,
    access::Right,
    mcp::{ListMcpServers, McpServer, RemoveMcpServer, SaveMcpServer, ServerStatus},
};

use crate::{
    Mcp, settings,
    store::{Health, Server},
};

/// That one organisation may add.
const MAX_SERVERS: usize = 100;

pub(crate) async fn list(mcp: Arc<Mcp>, request: Request<ListMcpServers>) -> Result<Page<McpServer>, Problem> {
    let (context, mut listed) = (&request.context, Vec::new());
    for server in mcp.store.servers_of(&context.org).await? {
        listed.push(mcp.describe(context, server).await?);
    }
    Ok(Page::whole(listed))
}

pub(crate) async fn save(mcp: Arc<Mcp>, request: Request<SaveMcpServer>) -> Result<McpServer, Problem> {
    let (context, SaveMcpServer { name, settings }) = (&request.context, &request.body);
    settings::check(settings)?;
    let is_trusted = context.may(Right::Installation);
    if settings.command.is_some() && !is_trusted {
        return Err(Problem::forbidden("only the installation's owner may add a command, since it runs on the host"));
    }
    mcp.require_unconfigured(context, name)?;
    if mcp.store.servers_of(&context.org).await?.iter().filter(|server| server.name != *name).count() >= MAX_SERVERS {
        return Err(Problem::new(Code::TooLarge, format!("an organisation has at most {MAX_SERVERS} MCP servers")));
    }
    let mut change = mcp.store.change(context).await?;
    if !change.save_server(name, settings, is_trusted).await? {
        return Err(Problem::unavailable("a server of that name is still being removed"));
    }
    let kind = if settings.command.is_some() { "command" } else { "url" };
    change.note("mcp_server_saved", vec![("server", name.to_string()), ("by", kind.into())]).await?;
    mcp.commit(change).await?;
    mcp.describe(context, mcp.store.server(&context.org, name).await?).await
}

pub(crate) async fn remove(mcp: Arc<Mcp>, request: Request<RemoveMcpServer>) -> Result<McpServer, Problem> {
    let (context, name) = (&request.context, &request.body.name);
    mcp.require_unconfigured(context, name)?;
    let server = mcp.describe(context, mcp.store.server(&context.org, name).await?).await?;
    let mut change = mcp.store.change(context).await?;
    change.remove_server(name).await?;
    change.note("mcp_server_removed", vec![("server", name.to_string())]).await?;
    mcp.commit(change).await.map(|()| server)
}

impl Mcp {
    fn require_unconfigured(&self, context: &Context, name: &ServerName) -> Result<(), Problem> {
        if self.store.is_configured(&context.org, name) {
            return Err(Problem::new(Code::NameTaken, format!("{name} comes from `[[mcp_servers]]`: change it there")));
        }
        Ok(())
    }

    pub(crate) async fn describe(&self, context: &Context, server: Server) -> Result<McpServer, Problem> {
        let is_signed_in = self.store.standing(&server, &context.actor).await?.granted.is_some();
        let unknown = Health { status: ServerStatus::Connecting, revision: None, tools: 0, trouble: None };
        let Health { status, revision, tools, trouble } = server.health.unwrap_or(unknown);
        let url = server.settings.url.and_then(|url| outbound::parse_url(&url).ok());
        Ok(McpServer {
            name: server.name,
            host: url.map(|url| url.authority().into()),
            is_configured: server.is_configured,
            status,
            revision,
            tools,
            trouble: trouble.filter(|_| context.may(Right::Audit)),
            is_signed_in,
        })
    }
}

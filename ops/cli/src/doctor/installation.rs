//! The bus, the stores, the services, the chat bots and the MCP servers of a running installation.

use std::time::Duration;

use bus::{Bus, health::Monitor};
use schemas::{
    Context, OrgId, ServiceName,
    gateways::{Bot, ListBots},
    mcp::{ListMcpServers, McpServer, ServerStatus},
    text::{escape_controls, one_line},
};

use super::{Finding, Status};
use crate::{backup::Site, data_dir::DataDir, serve};

const PATIENCE: Duration = Duration::from_secs(2);
const STRAGGLERS: Duration = Duration::from_millis(100);

pub(super) async fn check(data: &DataDir) -> Vec<Finding> {
    if !data.is_cluster() && data.require_running().is_err() {
        let detail = "not running here, so its bus, stores, bots and MCP servers are unchecked";
        return vec![
            Finding::new("installation", Status::Warning, detail)
                .remedy("Start it with `chancery up`, or name its directory with --data."),
        ];
    }
    let site = match Site::live(data) {
        Ok(site) => site,
        Err(error) => return vec![failed("installation", error, "Run this as the user who owns the data directory.")],
    };
    let mut findings = vec![stores(&site).await];
    let remedy = if data.is_cluster() {
        "Start the nodes, and check the network to them."
    } else {
        "See nats/server.log in the data directory."
    };
    match connect(&site).await {
        Ok(bus) => {
            findings.push(Finding::new(
                "bus",
                Status::Ok,
                format!("nats-server {} has its streams", bus.server_version()),
            ));
            findings.extend(services(&bus).await);
        }
        Err(error) => findings.push(failed("bus", error, remedy)),
    }
    findings
}

fn failed(check: impl Into<String>, error: impl Into<anyhow::Error>, remedy: &str) -> Finding {
    Finding::new(check, Status::Failed, format!("{:#}", error.into())).remedy(remedy)
}

async fn connect(site: &Site) -> anyhow::Result<Bus> {
    if let Some(fault) = Monitor::connect(&site.bus, &site.secrets.keyring).await?.fault().await {
        anyhow::bail!(fault);
    }
    site.streams().await?.end_of(schemas::subject::SESSIONS_STREAM).await?;
    site.secrets.connect(ServiceName::Gateway, site.bus.clone()).await
}

async fn stores(site: &Site) -> Finding {
    let read = async {
        let stores = site.stores().await?;
        stores.iter().try_for_each(|&(service, _, format)| serve::require_readable(service, format))?;
        anyhow::Ok(stores.len())
    };
    match read.await {
        Ok(count) => Finding::new("stores", Status::Ok, format!("{count} answer, in formats that this release reads")),
        Err(error) => {
            failed("stores", error, "Check the database and its roles. For a damaged store, restore a backup.")
        }
    }
}

async fn services(bus: &Bus) -> Vec<Finding> {
    let restart = "Its log says why. `up` restarts it; on a cluster, start it with `chancery serve`.";
    let present = kit::roll::call(bus, PATIENCE, STRAGGLERS).await.unwrap_or_default();
    let absent = kit::roll::absent(present.iter());
    if !absent.is_empty() {
        return vec![
            Finding::new("services", Status::Failed, format!("not answering: {}", absent.join(", "))).remedy(restart),
        ];
    }
    let mut findings = vec![Finding::new("services", Status::Ok, format!("{} processes answer", present.len()))];
    let context = Context::system(OrgId::default());
    match bus.call(&context, &ListBots { everywhere: true }, PATIENCE).await {
        Ok(bots) => findings.extend(bots.items.iter().map(bot)),
        Err(problem) => findings.push(failed("gateways", problem, restart)),
    }
    match bus.call(&context, &ListMcpServers {}, PATIENCE).await {
        Ok(servers) => findings.extend(servers.items.iter().map(server)),
        Err(problem) => findings.push(failed("mcp", problem, restart)),
    }
    findings
}

/// Another's server chose these words.
fn quoted(trouble: &str) -> String {
    escape_controls(&one_line(trouble))
}

fn bot(bot: &Bot) -> Finding {
    let check = format!("gateways.{}", bot.name);
    match bot.complaint() {
        Some(complaint) => Finding::new(check, Status::Failed, quoted(&complaint))
            .remedy("Check its token and address in `[[gateways]]`, and restart Chancery."),
        None => Finding::new(check, Status::Ok, format!("the {} bot is {}", bot.platform, bot.status)),
    }
}

fn server(McpServer { name, status, tools, trouble, .. }: &McpServer) -> Finding {
    let finding = |status, detail: &str| {
        Finding::new(format!("mcp.{name}"), status, quoted(trouble.as_deref().unwrap_or(detail)))
    };
    match status {
        ServerStatus::Connected if trouble.is_none() => finding(Status::Ok, &format!("connected, with {tools} tools")),
        ServerStatus::Connected => finding(Status::Warning, "").remedy("Correct those tools on the server."),
        ServerStatus::Connecting => finding(Status::Warning, "still connecting").remedy("Run this again in a moment."),
        ServerStatus::NeedsSignIn => {
            finding(Status::Warning, "no one has signed in to it").remedy(format!("Run `chancery mcp login {name}`."))
        }
        ServerStatus::Retrying => finding(Status::Failed, "it does not answer")
            .remedy("Check its command or URL; `chancery mcp` lists the servers."),
    }
}

//! `chancery gateways`.

use anyhow::{Context as _, Result};
use kit::config::ChatGateway;
use reqwest::Method;
use schemas::{
    BotName, LinkId,
    gateways::{Bot, BotStatus, ChatLink, PairingCode},
    text::escape_controls,
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::{
    api::Api,
    keyboard::input_lines,
    screen::{self, BAD, DIM, PLAIN, WAITING, line},
    table::{self, Cell},
};
use crate::{Target, data_dir::DataDir};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the organisation's bots, and how each is doing
    List,
    /// Make a code that links your account on a platform: send it to a bot in a direct chat
    Pair,
    /// List the linked accounts
    Links,
    /// Make an account a stranger again
    Unlink { id: LinkId },
    /// Have your inbox sent on to a linked account's direct chat
    Forward {
        id: LinkId,
        /// Stop sending it
        #[arg(long)]
        off: bool,
    },
    /// Have a bot store what arrives, and neither act nor send
    Pause { name: BotName },
    /// Let a paused bot go on
    Resume { name: BotName },
    /// Talk to a bot whose platform is `console`, on its own machine
    Console {
        #[arg(default_value = "console")]
        name: BotName,
        /// The account to talk as
        #[arg(long, default_value = "me")]
        user: String,
    },
}

pub(super) async fn run(Args { action, format }: Args, target: &Target) -> Result<()> {
    let api = || Api::new(target);
    match action.unwrap_or(Action::List) {
        Action::List => list(&api()?.list("/v1/gateways", &[], None).await?, format.json),
        Action::Pair => {
            let pairing: PairingCode = api()?.post("/v1/pairing-codes", &json!({})).await?;
            if !format.json {
                screen::note(
                    DIM,
                    "Send this to a bot in a direct chat, within 10 minutes. Whoever sends it acts as you.",
                );
            }
            format.print(&pairing, || format!("{}\n", line(&pairing.code)))
        }
        Action::Links => links(&api()?.list("/v1/chat-links", &[], None).await?, format.json),
        Action::Unlink { id } => {
            let link: ChatLink = api()?.delete(&format!("/v1/chat-links/{id}")).await?;
            format.print(&link, || format!("Unlinked {} from {}\n", line(&link.user_id), link.person))
        }
        Action::Forward { id, off } => {
            let change = json!({"forwards_inbox": !off});
            let link: ChatLink = api()?.send(Method::PATCH, &format!("/v1/chat-links/{id}"), &change).await?;
            format.print(&link, || {
                format!("Your inbox {} to {}\n", if off { "no longer goes" } else { "goes" }, link.gateway)
            })
        }
        Action::Pause { name } => {
            let bot: Bot = api()?.post(&format!("/v1/gateways/{name}/pause"), &json!({})).await?;
            format.print(&bot, || format!("Paused {name}. What arrives is kept until it is resumed.\n"))
        }
        Action::Resume { name } => {
            let bot: Bot = api()?.post(&format!("/v1/gateways/{name}/resume"), &json!({})).await?;
            format.print(&bot, || format!("Resumed {name}\n"))
        }
        Action::Console { name, user } => console(&name, &user, &DataDir::new(&target.data)?).await,
    }
}

fn list(bots: &[Bot], json: bool) -> Result<()> {
    let headings = ["NAME", "PLATFORM", "ACCOUNT", "STATUS", "UNREAD", "UNSENT", "UNDELIVERED", "TROUBLE"];
    table::print(bots, json, "There is no bot: add one under [[gateways]].", headings, |bot| {
        let style = match bot.status {
            BotStatus::Connected => PLAIN,
            BotStatus::Connecting | BotStatus::Paused => WAITING,
            BotStatus::Retrying | BotStatus::Unauthorized | BotStatus::Down => BAD,
        };
        [
            Cell::new(&bot.name),
            Cell::new(&bot.platform),
            Cell::new(bot.account.as_deref().unwrap_or("-")),
            Cell::styled(style, bot.status),
            Cell::number(bot.unread),
            Cell::number(bot.unsent),
            Cell::number(bot.undelivered),
            Cell::new(bot.trouble.as_deref().unwrap_or_default()),
        ]
    })
}

fn links(links: &[ChatLink], json: bool) -> Result<()> {
    table::print(
        links,
        json,
        "No account is linked.",
        ["ID", "BOT", "ACCOUNT", "PERSON", "BY", "INBOX", "SINCE"],
        |link| {
            [
                Cell::new(&link.id),
                Cell::new(&link.gateway),
                Cell::new(&link.user_id),
                Cell::new(&link.person),
                Cell::new(if link.is_paired { "code" } else { "allowlist" }),
                Cell::new(if link.forwards_inbox { "sent on" } else { "-" }),
                Cell::time(link.created_at),
            ]
        },
    )
}

/// Ends with its input. An answer that is still to come waits for the next time.
async fn console(name: &BotName, user: &str, data: &DataDir) -> Result<()> {
    let absent = || format!("no console called {name} is listening: add `platform = \"console\"` under [[gateways]]");
    let (reader, mut writer) =
        UnixStream::connect(ChatGateway::socket(name, data.root())).await.with_context(absent)?.into_split();
    writer.write_all(format!("{}\n", line(user)).as_bytes()).await?;
    screen::note(DIM, "Each line is a message. Ctrl-D leaves.");
    let (mut typed, mut said) = (input_lines(), BufReader::new(reader).lines());
    loop {
        tokio::select! {
            text = typed.recv() => match text {
                Some(text) => writer.write_all(format!("{text}\n").as_bytes()).await?,
                None => return Ok(()),
            },
            text = said.next_line() => {
                let text = text?.context("the bot has closed the console")?;
                screen::print(&format!("{}\n", escape_controls(&text)))?;
            }
        }
    }
}

//! `chancery people` and `chancery whoami`.

use anyhow::Result;
use reqwest::Method;
use schemas::{
    ActorId,
    access::Role,
    erasure::{ErasePerson, Erasure},
    identity::{Principal, SignInLink},
    patterns,
    people::{Person, PersonFields},
    tools::ToolSpec,
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{field, joined},
    one_of,
    screen::{self, DIM, WAITING, line},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List people and service accounts
    List,
    /// Show one account
    Show { id: ActorId },
    /// Add a person, or a service account
    Add {
        name: String,
        /// Add a program's account
        #[arg(long)]
        service: bool,
        /// The id that receipts will carry [default: made from the name]
        #[arg(long)]
        id: Option<ActorId>,
        #[command(flatten)]
        details: Details,
    },
    /// Print a link that signs a person in, once
    Invite { id: ActorId },
    /// Change an account
    Set {
        id: ActorId,
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        details: Details,
    },
    /// Refuse an account from now on, and end its keys and sign-ins
    Disable { id: ActorId },
    /// Let a disabled account in again. Its old keys stay ended
    Enable { id: ActorId },
    /// Disable an account, and take it off every list
    Remove { id: ActorId },
    /// Erase every session that a person has written in, shared ones too. Receipts stay, and still verify
    Erase {
        id: ActorId,
        /// Do it. Without this, the sessions are only counted
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Details {
    /// [default for a new account: member]
    #[arg(long, ignore_case = true, value_parser = one_of::<Role>(Role::NAMES))]
    role: Option<Role>,
    /// By which a provider's sign-in finds them. Empty text clears it
    #[arg(long)]
    email: Option<String>,
    /// Who approves when a rule asks their manager. Empty text clears it
    #[arg(long, value_name = "ID")]
    manager: Option<String>,
    /// The tools that agents may call for them, as names or globs [default for a new account: *]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tools: Option<Vec<String>>,
}

impl From<Details> for PersonFields {
    fn from(Details { role, email, manager, mut tools }: Details) -> Self {
        tools.iter_mut().for_each(|tools| tools.retain(|tool| !tool.trim().is_empty()));
        Self { role, email, manager, tools, ..Self::default() }
    }
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    let change = async |id, fields: PersonFields| api.send(Method::PATCH, &format!("/v1/people/{id}"), &fields).await;
    let disabled = |disabled| PersonFields { disabled: Some(disabled), ..PersonFields::default() };
    let person: Person = match action.unwrap_or(Action::List) {
        Action::List => return list(api, format).await,
        Action::Invite { id } => return invite(api, &id, format).await,
        Action::Erase { id, yes } => return erase(api, id, yes, format).await,
        Action::Show { id } => api.get(&format!("/v1/people/{id}")).await?,
        Action::Add { name, service, id, details } => {
            let fields = PersonFields { name: Some(name), is_service: Some(service), id, ..details.into() };
            let person: Person = api.post("/v1/people", &fields).await?;
            format.print(&person, || describe(&person))?;
            warn_of_unknown_tools(api, &person).await;
            let next = if service { "keys add NAME --for" } else { "people invite" };
            screen::note(DIM, format_args!("Next: {} {next} {}", api.program, person.id));
            return Ok(());
        }
        Action::Set { id, name, details } => {
            let person = change(id, PersonFields { name, ..details.into() }).await?;
            warn_of_unknown_tools(api, &person).await;
            person
        }
        Action::Disable { id } => change(id, disabled(true)).await?,
        Action::Enable { id } => change(id, disabled(false)).await?,
        Action::Remove { id } => {
            let person: Person = api.delete(&format!("/v1/people/{id}")).await?;
            return format.print(&person, || format!("Removed {id}\n"));
        }
    };
    format.print(&person, || describe(&person))
}

async fn erase(api: &Api, person: ActorId, is_sure: bool, format: Format) -> Result<()> {
    let erasure: Erasure = api.post("/v1/erasures", &ErasePerson { person, dry_run: !is_sure }).await?;
    let Erasure { person, sessions, pending, memories } = &erasure;
    let remembered = if *memories == 0 { String::new() } else { format!(", and their memories: {memories}") };
    format.print(&erasure, || match pending {
        _ if sessions + memories == 0 => format!("No session has content of {person}\n"),
        _ if !is_sure => {
            format!("Sessions with content of {person}: {sessions}{remembered}. Add --yes to erase them, for good\n")
        }
        0 => format!("Sessions of {person} erased: {sessions}{remembered}\n"),
        _ => format!(
            "Sessions of {person} erased: {} of {sessions}{remembered}. The rest follow by themselves\n",
            sessions - pending
        ),
    })
}

/// Not an error, since the tool may be configured later.
async fn warn_of_unknown_tools(api: &Api, person: &Person) {
    let Ok(tools) = api.list::<ToolSpec>("/v1/tools", &[], None).await else { return };
    for pattern in &person.tools {
        if !tools.iter().any(|tool| patterns::matches(pattern, &tool.name)) {
            screen::note(
                WAITING,
                format_args!("No tool matches `{}`; `{} tools` lists them.", line(pattern), api.program),
            );
        }
    }
}

pub(super) async fn whoami(format: Format, api: &Api) -> Result<()> {
    let caller: Principal = api.get("/v1/me").await?;
    format.print(&caller, || {
        let access = &caller.access;
        let text = format!("{} in {}\n", caller.actor, caller.org) + &field("role", access.role);
        text + &field("scopes", joined(&access.scopes)) + &field("groups", joined(&access.groups))
    })
}

async fn list(api: &Api, format: Format) -> Result<()> {
    let people: Vec<Person> = api.list("/v1/people", &[], None).await?;
    table::print(&people, format.json, "No people.", ["ID", "ROLE", "KIND", "NAME", "EMAIL"], |person| {
        let email = person.email.as_deref().unwrap_or_default();
        [
            Cell::new(&person.id),
            Cell::new(person.role),
            Cell::new(kind(person)),
            Cell::prose(&person.name),
            Cell::new(email),
        ]
    })
}

async fn invite(api: &Api, id: &ActorId, format: Format) -> Result<()> {
    let link: SignInLink = api.post(&format!("/v1/people/{id}/invitation"), &json!({})).await?;
    format.print(&link, || format!("{}\n", line(&link.url)))?;
    screen::note(DIM, format_args!("It signs one browser in as {id}, and works until {}.", link.expires_at));
    Ok(())
}

fn kind(person: &Person) -> String {
    format!(
        "{}{}",
        if person.is_service { "service account" } else { "person" },
        if person.disabled { ", disabled" } else { "" }
    )
}

fn describe(person: &Person) -> String {
    let mut text = format!("{} ({})\n", person.id, line(&person.name))
        + &field("kind", kind(person))
        + &field("role", person.role);
    text.extend(person.email.as_ref().map(|email| field("email", line(email))));
    text.extend(person.manager.as_ref().map(|manager| field("manager", manager)));
    text + &field("tools", joined(&person.tools)) + &field("groups", joined(&person.groups))
}

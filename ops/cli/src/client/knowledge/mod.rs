//! `chancery knowledge`.

mod add;

use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;
use schemas::{
    Audience, CollectionId, DocumentId,
    knowledge::{Collection, CollectionFields, Document, DocumentStatus, Passage},
    memory::Found,
};

use super::{
    api::Api,
    one_of,
    screen::line,
    search::{self, Words},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the collections that you read
    List,
    /// Add files, folders or URLs to a collection, which is made if need be
    Add(add::Args),
    /// Search by words and by meaning
    Search {
        #[command(flatten)]
        words: Words,
        /// Only in these, with commas between them
        #[arg(long, short, value_name = "NAMES")]
        collection: Option<String>,
    },
    /// List a collection's documents, with the reason for each that failed
    Documents {
        collection: CollectionId,
        #[arg(long, ignore_case = true, value_parser = one_of::<DocumentStatus>(DocumentStatus::NAMES))]
        status: Option<DocumentStatus>,
    },
    /// Print a document's passages, as they were read
    Show { id: DocumentId },
    /// Say who reads a collection, or what label it has
    Set {
        collection: CollectionId,
        #[command(flatten)]
        sharing: Sharing,
    },
    /// Erase a document
    Remove { id: DocumentId },
    /// Erase a collection and all that is in it
    Delete { collection: CollectionId },
}

#[derive(clap::Args)]
pub(crate) struct Sharing {
    /// Who reads the collection: private, team:ID, workspace:ID or organisation, with commas between them
    #[arg(long, value_name = "RINGS", value_delimiter = ',')]
    access: Option<Vec<String>>,
    /// The label of all its passages, such as confidential
    #[arg(long)]
    label: Option<String>,
}

fn path(collection: &CollectionId) -> String {
    format!("/v1/collections/{collection}")
}

async fn save(api: &Api, collection: &CollectionId, Sharing { access, label }: Sharing) -> Result<Collection> {
    api.send(Method::PUT, &path(collection), &CollectionFields { access, label }).await
}

async fn documents(api: &Api, collection: &CollectionId, status: Option<DocumentStatus>) -> Result<Vec<Document>> {
    api.list(&(path(collection) + "/documents"), &[("status", status.map(|status| status.to_string()))], None).await
}

fn readers(collection: &Collection) -> String {
    Vec::from_iter(collection.access.iter().map(Audience::as_str)).join(", ")
}

fn cited(passage: &Passage) -> [String; 3] {
    [passage.citation().title, passage.document_id.to_string(), passage.extract.text.clone()]
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<ExitCode> {
    match action.unwrap_or(Action::List) {
        Action::Add(args) => return add::run(args, format, api).await,
        Action::List => {
            let all: Vec<Collection> = api.list("/v1/collections", &[], None).await?;
            table::print(&all, format.json, "No collections.", ["NAME", "OWNER", "LABEL", "READ BY"], |it| {
                [it.id.to_string(), it.owner.to_string(), it.label.clone().unwrap_or_default(), readers(it)]
                    .map(Cell::new)
            })?;
        }
        Action::Search { words, collection } => {
            let found: Found<Passage> = words.search(api, "/v1/knowledge/search", collection).await?;
            format.print(&found, || search::results(&found, cited))?;
        }
        Action::Documents { collection, status } => {
            let all = documents(api, &collection, status).await?;
            table::print(&all, format.json, "No documents.", ["ID", "STATUS", "PASSAGES", "NAME", "REASON"], |it| {
                [
                    Cell::new(&it.id),
                    Cell::new(it.status),
                    Cell::number(it.passages),
                    Cell::new(&it.name),
                    Cell::new(it.reason.as_deref().unwrap_or_default()),
                ]
            })?;
        }
        Action::Show { id } => {
            let passages: Vec<Passage> = api.list(&format!("/v1/documents/{id}/passages"), &[], None).await?;
            format.print(&passages, || passages.iter().map(|passage| search::result(cited(passage))).collect())?;
        }
        Action::Set { collection, sharing } => {
            api.get::<Collection>(&path(&collection)).await?;
            let saved = save(api, &collection, sharing).await?;
            format.print(&saved, || format!("{} is read by {}\n", saved.id, line(readers(&saved))))?;
        }
        Action::Remove { id } => {
            let gone: Document = api.delete(&format!("/v1/documents/{id}")).await?;
            format.print(&gone, || format!("Erased {}\n", line(&gone.name)))?;
        }
        Action::Delete { collection } => {
            let gone: Collection = api.delete(&path(&collection)).await?;
            format.print(&gone, || format!("Erased {}\n", gone.id))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

//! Reading a queued document, and swapping its passages in.

use std::{collections::HashMap, time::Duration};

use anyhow::Context as _;
use documents::{Content, Extracts, Reader};
use kit::config::Config;
use outbound::{AllowList, Client, Limits};
use schemas::{
    Digest, DocumentId, MessageId, OrgId, PassageId, Problem, Timestamp,
    knowledge::{Document, DocumentOrigin, DocumentStatus, Extract, MAX_DOCUMENT_BYTES, Passage},
    policy::Setting,
    text,
};

use super::folders::Stamps;
use crate::{
    Keeper,
    jobs::MAX_ATTEMPTS,
    store::{Body, Change, Claim, Entry, Stored, shelf_of},
};

const READING: Limits = Limits { bytes: 4 * MAX_DOCUMENT_BYTES, time: Duration::from_secs(600) };
const FETCHING: Limits = Limits { bytes: MAX_DOCUMENT_BYTES, time: Duration::from_secs(120) };
const STORED_AT_ONCE: usize = 64;

pub(crate) struct Intake {
    reader: Reader,
    /// The operator's private addresses are for the operator's own organisation.
    hosts: Client,
    guests: Client,
    pub(super) stamps: Stamps,
}

impl Intake {
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let hosts = Client::new(AllowList::parse(&config.web.allow).context("`web.allow`")?, FETCHING);
        Ok(Self {
            reader: Reader::new(READING),
            guests: hosts.allowing(AllowList::default()),
            hosts,
            stamps: Stamps::default(),
        })
    }
}

/// The inner error is why the document fails. The outer one is tried again.
type Attempt<T> = Result<Result<T, String>, Problem>;

impl Keeper {
    pub(crate) async fn ingest(&self, claim: &Claim, id: &DocumentId) -> Result<(), Problem> {
        let store = self.store.of(&claim.org);
        let Some(queued) = store.document(id).await?.filter(|stored| stored.document.status == DocumentStatus::Queued)
        else {
            return Ok(());
        };
        let mut done = queued.clone();
        let outcome = match claim.attempts {
            ..=MAX_ATTEMPTS => self.read(&claim.org, &mut done).await?,
            _ => Err(format!("the service failed {MAX_ATTEMPTS} times while reading it; its log says why")),
        };

        let mut change = store.change().await?;
        if !is_wanted(&mut change, &queued).await? {
            return Ok(());
        }
        match outcome {
            Ok(()) if done.edition == queued.edition => done.document.status = DocumentStatus::Ready,
            Ok(()) if change.show_draft(done.edition.as_deref().unwrap_or_default()).await? => {
                change.retire(&queued).await?;
                done.document.status = DocumentStatus::Ready;
            }
            // That replica may have lost its claim since, so the job must not end here.
            Ok(()) => return Err(Problem::unavailable("another replica has begun the document afresh")),
            Err(reason) => {
                (done.document.status, done.document.reason) =
                    (DocumentStatus::Failed, Some(text::preview(&reason, 500)))
            }
        }
        done.document.updated_at = Timestamp::now();
        change.end_request(&done).await?;
        change.save_document(&done).await?;
        change.commit().await
    }

    /// Writes a hidden edition, unless a page is as it was.
    async fn read(&self, org: &OrgId, stored: &mut Stored) -> Attempt<()> {
        let mut content = match stored.document.origin {
            DocumentOrigin::Url => match self.fetch(org, &stored.document.name).await? {
                Ok(content) => content,
                Err(reason) => return Ok(Err(reason)),
            },
            _ => Content::file(&stored.document.name, self.store.file(&stored.request).await?),
        };
        if stored.document.origin == DocumentOrigin::Url {
            let digest;
            (digest, content) = tokio::task::spawn_blocking(|| (Digest::of(&content.bytes), content))
                .await
                .map_err(Problem::internal)?;
            stored.document.size = content.bytes.len() as u64;
            if stored.document.digest.replace(digest) == Some(digest) {
                return Ok(Ok(()));
            }
        }
        let Extracts { extracts, remark } = match self.intake.reader.extracts_of(content).await {
            Ok(read) => read,
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let edition = self.write_draft(org, stored, &extracts).await?;
        (stored.edition, stored.document.passages, stored.document.reason) =
            (Some(edition), extracts.len() as u64, remark);
        Ok(Ok(()))
    }

    async fn fetch(&self, org: &OrgId, url: &str) -> Attempt<Content> {
        let (guard, client) = (
            self.guards.of(org).await?,
            if *org == OrgId::default() { &self.intake.hosts } else { &self.intake.guests },
        );
        let objection = |host: &str| guard.host(&Setting::default(), Some(host)).map(|finding| finding.reason);
        let fetched = async {
            let url = outbound::parse_url(url)?;
            url.host_str().and_then(objection).map_or(Ok(()), |reason| Err(anyhow::Error::msg(reason)))?;
            let response = client.get_unless(url, objection).await?;
            anyhow::ensure!(response.status.is_success(), "the server answered {}", response.status);
            Ok(Content::of(response))
        };
        Ok(fetched.await.map_err(|error| format!("{error:#}")))
    }

    /// Stops early if the draft is abandoned, which the swap then finds too.
    async fn write_draft(&self, org: &OrgId, stored: &Stored, extracts: &[Extract]) -> Result<String, Problem> {
        let (store, edition, document) = (self.store.of(org), MessageId::generate().to_string(), &stored.document);
        let mut change = store.change().await?;
        if !is_wanted(&mut change, stored).await? {
            return Ok(edition);
        }
        change.begin_draft(&document.id, &edition).await?;
        change.commit().await?;
        let (shelf, mut repeats) = (shelf_of(&document.collection, &document.access), HashMap::new());
        for extracts in extracts.chunks(STORED_AT_ONCE) {
            let entry =
                |extract| Entry::new(shelf.clone(), &edition, Body::Passage(passage(document, extract, &mut repeats)));
            let entries: Vec<_> = extracts.iter().map(entry).collect();
            let mut change = store.change().await?;
            if !change.is_drafting(&edition).await? {
                break;
            }
            change.add_entries(&entries).await?;
            change.commit().await?;
        }
        Ok(edition)
    }
}

/// False once the document has been removed, offered again, or finished by another replica.
async fn is_wanted(change: &mut Change<'_>, queued: &Stored) -> Result<bool, Problem> {
    let now = change.document(&queued.document.id).await?;
    Ok(now.is_some_and(|now| now.request == queued.request && now.document.status == DocumentStatus::Queued))
}

/// Its id comes from its words, so a citation outlasts changes to the rest of the document.
fn passage(document: &Document, extract: &Extract, repeats: &mut HashMap<Digest, u32>) -> Passage {
    let digest = Digest::of(&extract.text);
    let repeat = repeats.entry(digest).and_modify(|count| *count += 1).or_default();
    Passage {
        id: PassageId::derive(&[document.id.as_str(), &digest.to_string(), &repeat.to_string()]),
        collection: document.collection.clone(),
        document_id: document.id.clone(),
        document: document.name.clone(),
        extract: extract.clone(),
        labels: document.label.iter().cloned().collect(),
    }
}

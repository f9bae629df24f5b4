//! `chancery knowledge add`: sending what has changed, and following it until it can be searched.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result};
use indicatif::{ProgressBar, ProgressStyle};
use schemas::{
    Code, CollectionId, Digest,
    knowledge::{self, Document, DocumentStatus},
    memory::MemoryState,
};
use serde_json::json;
use tokio::time::sleep;

use super::{Sharing, documents, path, save};
use crate::client::{
    Format,
    api::{Api, refused_as},
    describe::count,
    screen::{self, BAD, DIM, GOOD, WAITING, line},
};

const POLL: Duration = Duration::from_millis(200);
const WATCH_EVERY: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if every document was read, 1 if any was not.")]
pub(crate) struct Args {
    /// Text, Markdown, HTML, PDF, DOCX or CSV files, folders of them, or URLs
    #[arg(required = true, value_name = "FILE|DIR|URL")]
    sources: Vec<String>,
    #[arg(long, short, value_name = "NAME", default_value = "documents")]
    collection: CollectionId,
    #[command(flatten)]
    sharing: Sharing,
    /// Go on sending what changes in the folders, and erase the documents of files that go
    #[arg(long, conflicts_with = "no_wait")]
    watch: bool,
    /// Return once they are queued
    #[arg(long)]
    no_wait: bool,
}

struct Sender<'a> {
    api: &'a Api,
    collection: CollectionId,
    bar: ProgressBar,
    /// Each file's size and time when it was last looked at.
    stamps: HashMap<PathBuf, (u64, SystemTime)>,
    /// The name of each file that has been seen. No other document is its to erase.
    seen: HashSet<String>,
    unchanged: u64,
    failures: u64,
}

pub(super) async fn run(
    Args { sources, collection, sharing, watch, no_wait }: Args,
    format: Format,
    api: &Api,
) -> Result<ExitCode> {
    let (urls, paths): (Vec<_>, Vec<_>) = sources.iter().partition(|source| source.contains("://"));
    let paths = paths.into_iter().map(|path| fs::canonicalize(path).with_context(|| format!("cannot read {path}")));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    let collection = save(api, &collection, sharing).await?.id;
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("{msg} {wide_bar} {pos} of {len}")?);
    let mut sender =
        Sender { api, collection, bar, stamps: HashMap::new(), seen: HashSet::new(), unchanged: 0, failures: 0 };

    let mut sent = sender.send_files(&paths).await?;
    for url in urls {
        let added = api.post(&(path(&sender.collection) + "/urls"), &json!({ "url": url })).await;
        sent.extend(sender.unless_refused(url, added)?);
    }
    if !no_wait {
        sent = sender.follow(sent).await?;
        sender.await_vectors().await?;
    }
    sender.bar.finish_and_clear();
    let done = sent.iter().filter(|document| document.status != DocumentStatus::Failed).count();
    let Sender { collection, unchanged, failures, .. } = &sender;
    let verb = if no_wait { "queued" } else { "read" };
    format.print(&sent, || format!("{collection}: {done} {verb}, {unchanged} unchanged, {failures} failed\n"))?;
    if watch {
        loop {
            sleep(WATCH_EVERY).await;
            let sent = sender.send_files(&paths).await?;
            sender.follow(sent).await?;
        }
    }
    Ok(if *failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Sender<'_> {
    fn stage(&self, name: &'static str, length: usize) {
        self.bar.set_message(name);
        self.bar.set_length(length as u64);
        self.bar.set_position(0);
    }

    fn fail(&mut self, name: &str, reason: impl std::fmt::Display) {
        self.failures += 1;
        self.bar.suspend(|| screen::note(BAD, format_args!("✗ {}: {}", line(name), line(reason))));
    }

    /// One document's refusal does not stop the rest.
    fn unless_refused(&mut self, name: &str, added: Result<Document>) -> Result<Option<Document>> {
        match added {
            Err(error)
                if [Code::InvalidRequest, Code::TooLarge, Code::LegalHold]
                    .into_iter()
                    .any(|code| refused_as(&error, code)) =>
            {
                self.fail(name, error)
            }
            added => return added.map(Some),
        }
        Ok(None)
    }

    async fn send_files(&mut self, paths: &[PathBuf]) -> Result<Vec<Document>> {
        let (mut files, mut is_whole, mut sent) = (BTreeMap::new(), true, Vec::new());
        for found in paths.iter().flat_map(|path| documents::files_in(path)) {
            match found {
                Ok((name, file)) if files.get(&name).is_some_and(|other| *other != file) => {
                    self.fail(
                        &file.to_string_lossy(),
                        "another of these files has the same name; add the folder that holds both",
                    );
                }
                Ok((name, file)) => drop(files.insert(name, file)),
                Err(error) => {
                    self.fail("a folder", error);
                    is_whole = false;
                }
            }
        }
        let known = documents(self.api, &self.collection, None).await?;
        let mut known: HashMap<_, _> = known.into_iter().map(|document| (document.name.clone(), document)).collect();
        self.stage("Sending", files.len());
        self.seen.extend(files.keys().cloned());
        for (name, file) in files {
            match (self.read_if_touched(&file), known.remove(&name)) {
                (Err(error), _) => self.fail(&name, error),
                (Ok(None), _) => {}
                (Ok(Some(content)), Some(known))
                    if known.status == DocumentStatus::Ready && known.digest == Some(Digest::of(&content)) =>
                {
                    self.unchanged += 1;
                }
                (Ok(Some(content)), _) => {
                    let route = path(&self.collection) + "/documents";
                    let added = self.api.post_file(&route, &[("name", Some(name.clone()))], content.into()).await;
                    sent.extend(self.unless_refused(&name, added)?);
                }
            }
            self.bar.inc(1);
        }

        for gone in known.into_values().filter(|it| is_whole && self.seen.remove(&it.name)) {
            self.api.delete::<Document>(&format!("/v1/documents/{}", gone.id)).await?;
            self.bar.suspend(|| screen::note(DIM, format_args!("Erased {}", line(&gone.name))));
        }
        Ok(sent)
    }

    fn read_if_touched(&mut self, file: &Path) -> Result<Option<Vec<u8>>> {
        let about = fs::metadata(file)?;
        let stamp = (about.len(), about.modified()?);
        if self.stamps.insert(file.into(), stamp) == Some(stamp) {
            return Ok(None);
        }
        knowledge::check_size(about.len())?;
        Ok(Some(fs::read(file)?))
    }

    /// They are read in the order in which they were sent.
    async fn follow(&mut self, mut sent: Vec<Document>) -> Result<Vec<Document>> {
        self.stage("Reading", sent.len());
        for document in &mut sent {
            loop {
                *document = self.api.get(&format!("/v1/documents/{}", document.id)).await?;
                if document.status != DocumentStatus::Queued {
                    break;
                }
                sleep(POLL).await;
            }
            let Document { name, passages, reason, .. } = &*document;
            match (document.status, reason) {
                (DocumentStatus::Failed, reason) => self.fail(name, reason.as_deref().unwrap_or_default()),
                (_, Some(remark)) => {
                    self.bar.suspend(|| screen::note(WAITING, format_args!("✓ {}: {}", line(name), line(remark))))
                }
                (_, None) => self
                    .bar
                    .suspend(|| screen::note(GOOD, format_args!("✓ {}: {}", line(name), count(*passages, "passage")))),
            }
            self.bar.inc(1);
        }
        Ok(sent)
    }

    /// They can be searched by their words already, so it does not wait for an embedder that has stalled.
    async fn await_vectors(&self) -> Result<()> {
        const STALL: Duration = Duration::from_secs(30);
        let mut state: MemoryState = self.api.get("/v1/memory").await?;
        let (most, mut moved) = (state.unembedded, std::time::Instant::now());
        self.stage("Embedding", most as usize);
        while state.unembedded > 0 && moved.elapsed() < STALL {
            sleep(POLL).await;
            let before = std::mem::replace(&mut state, self.api.get("/v1/memory").await?).unembedded;
            moved = if before == state.unembedded { moved } else { std::time::Instant::now() };
            self.bar.set_position(most.saturating_sub(state.unembedded));
        }
        self.bar.finish_and_clear();
        let stalled = (state.unembedded > 0)
            .then(|| format!("{} will follow in the background.", count(state.unembedded, "vector")));
        state.notice.or(stalled).iter().for_each(|notice| screen::note(WAITING, line(notice)));
        Ok(())
    }
}

//! Keeping outside indexes up to date with the rows.

use schemas::Problem;

use super::{Indexes, Mirror, Revised};
use crate::store::Store;

impl Indexes {
    pub(crate) fn has_mirrors(&self) -> bool {
        self.vector_mirror.is_some() || self.graph_mirror.is_some()
    }

    /// One store's outage does not hold up the other.
    pub(crate) async fn follow(&self, store: &Store, model: Option<&str>) -> Result<(), Problem> {
        let vectors = async {
            // A replica with no embedder leaves it to the others.
            let Some(((target, mirror), model)) = self.vector_mirror.as_ref().zip(model) else { return Ok(()) };
            let source = Source {
                store,
                name: "vectors",
                target: format!("{target} {model}"),
                has_rows: store.has_vectors(model).await?,
            };
            source.feed(&**mirror, |after| store.vector_changes(model, after)).await
        };
        let graph = async {
            let Some((target, mirror)) = &self.graph_mirror else { return Ok(()) };
            let source = Source { store, name: "graph", target: target.clone(), has_rows: store.has_links().await? };
            source.feed(&**mirror, |after| store.link_changes(after)).await
        };
        let (vectors, graph) = tokio::join!(vectors, graph);
        vectors.and(graph)
    }
}

struct Source<'a> {
    store: &'a Store,
    name: &'static str,
    target: String,
    has_rows: bool,
}

impl Source<'_> {
    async fn feed<T, F>(&self, mirror: &dyn Mirror<T>, changes_after: impl Fn(i64) -> F) -> Result<(), Problem>
    where
        F: Future<Output = Result<Revised<T>, Problem>>,
    {
        let Self { store, name, target, has_rows } = self;
        let mut is_filled = mirror.is_filled().await?;
        loop {
            // It is read each time, since a request to reindex removes it.
            let Some(cursor) =
                store.cursor(name, target).await?.filter(|&cursor| is_filled || !has_rows || cursor == 0)
            else {
                mirror.clear().await?;
                store.start_cursor(name, target).await?;
                continue;
            };
            let (revisions, changes): (Vec<_>, Vec<_>) = changes_after(cursor).await?.into_iter().unzip();
            let Some(&last) = revisions.last() else { return Ok(()) };
            mirror.apply(&changes).await?;
            store.move_cursor(name, cursor, last).await?;
            is_filled = true;
        }
    }
}

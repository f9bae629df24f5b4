//! An export that a service gives a page at a time, as one body.

use futures::{Stream, StreamExt, stream};
use schemas::{Problem, receipts::ExportPage};
use serde_json::json;

/// The pages' text. A failure adds a line that no verifier accepts and then breaks the transfer, so that neither the
/// client nor a later reader of the file takes a part for the whole.
pub(crate) fn pieces<F>(
    first: ExportPage,
    fetch: impl Fn(Option<String>) -> F + Clone,
) -> impl Stream<Item = Result<String, Problem>>
where
    F: Future<Output = Result<ExportPage, Problem>>,
{
    let rest = stream::unfold(first.next.map(Ok), move |next: Option<Result<String, Problem>>| {
        let fetch = fetch.clone();
        async move {
            match next? {
                Ok(cursor) => match fetch(Some(cursor)).await {
                    Ok(page) => Some((Ok(page.lines), page.next.map(Ok))),
                    Err(problem) => Some((Ok(format!("{}\n", json!(problem))), Some(Err(problem)))),
                },
                Err(problem) => {
                    tracing::warn!(%problem, "an export broke off");
                    // The server sends what it holds only when the body has nothing ready.
                    tokio::task::yield_now().await;
                    Some((Err(problem), None))
                }
            }
        }
    });
    stream::iter([Ok(first.lines)]).chain(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(lines: &str, next: Option<&str>) -> ExportPage {
        ExportPage { lines: lines.into(), next: next.map(Into::into) }
    }

    async fn export(last: Result<ExportPage, Problem>) -> Vec<Result<String, Problem>> {
        let fetch = |cursor: Option<String>| {
            std::future::ready(if cursor.unwrap() == "b" { Ok(page("b\n", Some("c"))) } else { last.clone() })
        };
        pieces(page("a\n", Some("b")), fetch).collect().await
    }

    #[tokio::test]
    async fn an_export_joins_its_pages() {
        assert_eq!(export(Ok(page("c\n", None))).await, ["a\n", "b\n", "c\n"].map(|lines| Ok(lines.to_owned())));
    }

    #[tokio::test]
    async fn a_failure_midway_spoils_the_file_and_the_transfer() {
        let problem = Problem::unavailable("receipts is away");
        let line = format!("{}\n", json!(problem));
        assert_eq!(export(Err(problem.clone())).await, [Ok("a\n".into()), Ok("b\n".into()), Ok(line), Err(problem)]);
    }
}

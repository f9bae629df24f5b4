//! A section whose pages share a row of tabs.

use askama::Template;
use axum::response::Response;
use schemas::{Problem, access::Right};

use crate::{frame::Section, visitor::Visitor};

pub(crate) struct Tabs {
    pub(crate) section: Section,
    /// The title and the path of each, and what it takes to see it.
    pub(crate) pages: &'static [(&'static str, &'static str, Right)],
}

#[derive(Template)]
#[template(path = "tabs.html")]
struct Tabbed<'a> {
    heading: String,
    pages: Vec<(&'static str, &'static str)>,
    current: &'a str,
    body: String,
}

impl Tabs {
    pub(crate) async fn show<T: Template>(
        &self,
        visitor: &Visitor,
        heading: impl Template,
        current: &str,
        body: impl Future<Output = Result<T, Problem>>,
    ) -> Response {
        let pages = self
            .pages
            .iter()
            .filter(|(.., right)| visitor.may(*right))
            .map(|&(title, path, _)| (title, path))
            .collect();
        let heading = heading.render();
        let page = async {
            let body = body.await?.render().map_err(Problem::internal)?;
            Ok(Tabbed { heading: heading.map_err(Problem::internal)?, pages, current, body })
        };
        visitor.show(self.section, current, page).await
    }
}

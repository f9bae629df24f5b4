//! `chancery inbox`.

use anyhow::Result;
use schemas::{
    NoticeId,
    inbox::{MarkRead, Marked, Notice, NoticeKind},
    text::escape_controls,
};

use super::{
    api::Api,
    describe::{count, moment},
    screen::{self, BAD, BOLD, DIM, WAITING, line, paint},
};

const USUAL_LIMIT: usize = 50;

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Print what waits for you and what you have not read, newest first
    List(Filter),
    /// Mark one notice as read or, without an id, all of them
    Read { id: Option<NoticeId> },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// What you have read too
    #[arg(long, short)]
    all: bool,
    /// At most this many [default: 50]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    match action {
        Action::List(Filter { all, limit }) => {
            let notices: Vec<Notice> =
                api.list("/v1/inbox", &[("unread", Some((!all).to_string()))], limit.or(Some(USUAL_LIMIT))).await?;
            if notices.is_empty() && !format.json {
                screen::note(DIM, "Nothing new.");
            }
            format.print(&notices, || notices.iter().map(describe).collect::<Vec<_>>().join("\n"))
        }
        Action::Read { id } => {
            let marked: Marked = api.post("/v1/inbox/read", &MarkRead { id }).await?;
            format.print(&marked, || format!("Marked {} as read\n", count(marked.marked, "notice")))
        }
    }
}

/// Its text is indented, so that it cannot pass for another notice.
fn describe(notice: &Notice) -> String {
    let style = match notice.kind {
        NoticeKind::Result => BOLD,
        NoticeKind::Failure | NoticeKind::Incident => BAD,
        NoticeKind::Parked | NoticeKind::Approval | NoticeKind::Budget => WAITING,
    };
    let about = paint(DIM, format_args!("{}, {}, {}", notice.kind, moment(notice.created_at), notice.id));
    let text: String = escape_controls(&notice.text).lines().map(|line| format!("  {line}\n")).collect();
    format!("{}\n{about}\n{text}", paint(style, line(&notice.title)))
}

//! `chancery incidents`.

use anyhow::Result;
use schemas::{IncidentId, containment::Incident};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{field, moment},
    screen::{BOLD, line, paint},
    table::{self, Cell},
};

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the open incidents, newest first
    List(Filter),
    /// Show one, with its trips
    Show { id: IncidentId },
    /// Close one, which ends its containment
    Close {
        id: IncidentId,
        /// What was found
        #[arg(long)]
        note: Option<String>,
    },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// The closed ones too
    #[arg(long, short)]
    all: bool,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    let incident: Incident = match action {
        Action::List(Filter { all }) => return list(all, api, format).await,
        Action::Show { id } => api.get(&format!("/v1/incidents/{id}")).await?,
        Action::Close { id, note } => api.post(&format!("/v1/incidents/{id}/close"), &json!({ "note": note })).await?,
    };
    format.print(&incident, || describe(&incident))
}

async fn list(all: bool, api: &Api, format: Format) -> Result<()> {
    let incidents: Vec<Incident> =
        api.list("/v1/incidents", &[("status", (!all).then(|| "open".into()))], None).await?;
    let headings = ["ID", "STATUS", "AGENT", "SIGNAL", "CONTAINMENT", "TRIPS", "OPENED"];
    table::print(&incidents, format.json, "No incidents.", headings, |it| {
        let (signal, containment) = (Cell::new(it.signal), Cell::new(it.containment));
        [
            Cell::new(&it.id),
            Cell::new(it.status),
            Cell::new(&it.agent),
            signal,
            containment,
            Cell::number(it.trip_count),
            Cell::time(it.created_at),
        ]
    })
}

fn describe(incident: &Incident) -> String {
    let mut text = format!("{}\n", paint(BOLD, format_args!("Incident {}", incident.id)));
    text += &field("status", incident.status);
    text += &field("agent", line(&incident.agent));
    text += &field("contains", incident.containment);
    for trip in &incident.trips {
        text += &field("tripped", format_args!("{}: {} ({})", moment(trip.at), trip.measured, line(&trip.basis)));
    }
    text.extend(incident.closed_by.iter().map(|person| field("closed by", person)));
    text.extend(incident.note.iter().map(|note| field("note", line(note))));
    text
}

//! Editing a held call's arguments. Whatever becomes of an edit, the form keeps what was typed.

use askama::Template;
use axum::response::Response;
use schemas::{
    ApprovalId, Problem,
    permissions::{Approval, ApprovalStatus, EditPreview, GetApproval, PreviewEdit},
    tools::GetCatalogue,
};
use serde_json::Value;

use super::{
    back::Back,
    cards,
    decisions::Origin,
    fields::{self, Field},
};
use crate::{
    frame::Section,
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

const TITLE: &str = "Edit a call";

#[derive(Template)]
#[template(path = "approvals/editor.html")]
struct Editor {
    approval: Approval,
    back: Back,
    /// That of the tool's arguments, or null while `tools` is away.
    schema: Value,
    fields: Vec<Field>,
    preview: Option<EditPreview>,
    refusal: Option<Problem>,
}

impl Editor {
    async fn read(visitor: &Visitor, id: ApprovalId, back: Back) -> Result<Self, Problem> {
        let request = GetApproval { id };
        let (approval, catalogue) = tokio::join!(visitor.read(&request), visitor.read(&GetCatalogue {}));
        let approval = approval?;
        let schema = catalogue.ok().and_then(|tools| Some(tools.find(&approval.tool)?.parameters.clone()));
        let schema = schema.unwrap_or_default();
        let fields = Field::all(&approval.arguments, &schema);
        Ok(Self { approval, back, schema, fields, preview: None, refusal: None })
    }

    fn hint(&self, field: &Field) -> &str {
        self.schema["properties"][&field.name]["description"].as_str().unwrap_or_default()
    }

    /// Previews the edit or, given a decision, makes it and returns where to go next.
    async fn take(&mut self, visitor: &Visitor, decision: Option<&str>) -> Result<Option<String>, Problem> {
        let (id, arguments) = (self.approval.id.clone(), fields::apply(&self.fields, &self.approval.arguments)?);
        let Some(decision) = decision else {
            self.preview = Some(visitor.caller.ask(&PreviewEdit { id, arguments }).await?);
            return Ok(None);
        };
        let decision = decision.parse().map_err(|_| Problem::invalid("`decision` is once, session or always"))?;
        let approval = visitor.caller.decide(id, decision, Some(arguments)).await?;
        Ok(Some(match approval.status {
            ApprovalStatus::Pending => self.back.after(&format!("approvals/{}", approval.id)),
            _ => self.back.to_string(),
        }))
    }
}

pub(super) async fn open(visitor: Visitor, Path(id): Path<ApprovalId>, Query(origin): Query<Origin>) -> Response {
    visitor.show(Section::APPROVALS, TITLE, Editor::read(&visitor, id, origin.back)).await
}

pub(super) async fn submit(
    visitor: Visitor,
    Path(id): Path<ApprovalId>,
    Form(form): Form<Vec<(String, String)>>,
) -> Response {
    let named = |name| form.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let mut editor = match Editor::read(&visitor, id, named("back").unwrap_or_default().to_owned().into()).await {
        Ok(editor) => editor,
        Err(problem) => return visitor.conclude(Section::APPROVALS, Err(problem)).await,
    };
    editor.fields = form.iter().filter_map(|(key, text)| Field::posted(key, text)).collect();
    match editor.take(&visitor, named("decision")).await {
        Ok(Some(next)) => return visitor.redirect(&next),
        taken => editor.refusal = taken.err(),
    }
    let status = editor.refusal.as_ref().map(|problem| problem.status);
    Visitor::refused(visitor.show(Section::APPROVALS, TITLE, async { Ok(editor) }).await, status)
}

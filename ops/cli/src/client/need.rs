//! What a task can need from a person: leave for a held call, an answer, or a verdict on an effect in doubt.

use std::time::Duration;

use anyhow::Result;
use schemas::{
    Code, SessionId,
    permissions::{Approval, ApprovalStatus, Choice},
    questions::{Question, QuestionStatus},
    receipts::{Effect, EffectStatus, Resolution},
    task::Task,
    timeline::Awaited,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    api::{Api, refused_as},
    describe,
    keyboard::Keyboard,
    screen::{self, BOLD, DIM, WAITING, line, paint},
};

/// How soon a question that was settled elsewhere leaves the screen.
const RECHECK: Duration = Duration::from_millis(700);

pub(super) enum Need {
    Approval(Approval),
    Question(Question),
    Effect(Effect),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Answer {
    Decision(Choice),
    Resolution(Resolution),
}

/// The word to type, whose first letter will do, what it means, and what it sends.
type Offer = (&'static str, &'static str, Answer);

const DECISIONS: &[Offer] = &[
    ("yes", "this once", Answer::Decision(Choice::Once)),
    ("session", "this exact call, for 24 hours in this session", Answer::Decision(Choice::Session)),
    ("always", "any call of this tool that is not destructive, until revoked", Answer::Decision(Choice::Always)),
    ("no", "the model is told, and goes on", Answer::Decision(Choice::Deny)),
];

const RESOLUTIONS: &[Offer] = &[
    ("happened", "it took effect", Answer::Resolution(Resolution::Happened)),
    ("failed", "it did not; the model is told, and goes on", Answer::Resolution(Resolution::Failed)),
    ("retry", "run it again, which repeats the effect if it did happen", Answer::Resolution(Resolution::Retry)),
];

impl Need {
    /// What the session and its subagents wait for, oldest first.
    pub(super) async fn open_in(api: &Api, session: &SessionId) -> Result<Vec<Self>> {
        let pending = [("status", Some("pending".into())), ("session_id", Some(session.to_string()))];
        let unknown = [("status", Some(EffectStatus::Unknown.to_string()))];
        let (approvals, questions, effects) = tokio::try_join!(
            api.list::<Approval>("/v1/approvals", &pending, None),
            api.list::<Question>("/v1/questions", &pending, None),
            api.list::<Effect>("/v1/effects", &unknown, None),
        )?;
        let is_beneath = |effect: &Effect| effect.root.as_ref().is_some_and(|root| root.session_id == *session);
        let effects = effects.into_iter().rev().filter(|effect| effect.session_id == *session || is_beneath(effect));
        let effects = effects.map(Self::Effect);
        let questions = questions.into_iter().rev().map(Self::Question);
        Ok(effects.chain(questions).chain(approvals.into_iter().rev().map(Self::Approval)).collect())
    }

    /// The same for a task, which may be in the middle of a tree: only the top one's session lists all that is beneath.
    pub(super) async fn open_for(api: &Api, task: &Task) -> Result<Vec<Self>> {
        let mut needs = Self::open_in(api, &task.session_id).await?;
        for beneath in task.subagent_needs.iter().filter(|_| task.parent.is_some()) {
            let need = match &beneath.awaited {
                Awaited::Approval { approval_id } => {
                    Self::Approval(api.get(&format!("/v1/approvals/{approval_id}")).await?)
                }
                Awaited::Answer { question_id } => {
                    Self::Question(api.get(&format!("/v1/questions/{question_id}")).await?)
                }
                Awaited::Review => Self::Effect(api.get(&format!("/v1/effects/{}", beneath.call_id)).await?),
            };
            if need.settlement(api).await?.is_none() {
                needs.push(need);
            }
        }
        Ok(needs)
    }

    /// The commands that answer it from another terminal or a script.
    pub(super) fn instructions(&self, program: &str) -> String {
        match self {
            Self::Approval(Approval { id, summary, routing, .. }) => format!(
                "{} {}\n{}  {program} approvals show {id}\n  {program} approvals approve {id}\n  {program} approvals deny {id}\n",
                paint(WAITING, "Waiting for approval:"),
                line(summary),
                if routing.by_rule { format!("It needs {routing}, who can run:\n") } else { String::new() },
            ),
            Self::Question(question) => format!(
                "{} {}  {program} questions answer {} \"YOUR ANSWER\"\n",
                paint(WAITING, "Waiting for an answer:"),
                describe::question(question, false),
                question.id,
            ),
            Self::Effect(Effect { id, tool, .. }) => format!(
                "{} no one knows whether {} took effect\n  {program} effects show {id}\n  {program} effects resolve {id} happened   # or failed, or retry\n",
                paint(WAITING, "Waiting for review:"),
                line(tool),
            ),
        }
    }

    /// Asks until it is settled, here or elsewhere. Returns false if the person closed the input instead.
    pub(super) async fn ask(&self, api: &Api, keyboard: &Keyboard) -> Result<bool> {
        // It may have been settled while an earlier question was on the screen.
        if self.settlement(api).await?.is_some() {
            return Ok(true);
        }
        // A rule says who decides, and that may not be whoever is here.
        if let Self::Approval(approval) = self
            && approval.routing.by_rule
        {
            screen::tell(&format!(
                "\n{}{}",
                self.instructions(&api.program),
                describe::field("waits for", &approval.routing)
            ));
            screen::tell(&format!("{}\n\n", self.settled_elsewhere(api).await?));
            return Ok(true);
        }
        let (heading, details, menu) = match self {
            Self::Approval(approval) => ("Approval needed:", describe::approval(approval), menu(DECISIONS)),
            Self::Question(question) => {
                ("Answer needed:", describe::question(question, can_be_numbered(&question.choices)), String::new())
            }
            Self::Effect(effect) => ("Outcome unknown:", describe::effect(effect), menu(RESOLUTIONS)),
        };
        screen::tell(&format!("\n{} {details}\n{menu}", paint(WAITING.bold(), heading)));
        let settlement = tokio::select! {
            body = self.hear(keyboard) => match body? {
                Some(body) => self.send(api, &body).await?,
                None => {
                    screen::tell("\n");
                    return Ok(false);
                }
            },
            settlement = self.settled_elsewhere(api) => {
                keyboard.discard()?;
                format!("\nNo answer is needed any more: {}", settlement?)
            }
        };
        screen::tell(&format!("{settlement}\n\n"));
        Ok(true)
    }

    /// What the person says, as the body of a request.
    async fn hear(&self, keyboard: &Keyboard) -> Result<Option<Value>> {
        let answer = match self {
            Self::Approval(_) => choose(keyboard, "Allow?", DECISIONS).await?,
            Self::Effect(_) => choose(keyboard, "Did it happen?", RESOLUTIONS).await?,
            Self::Question(question) => {
                return Ok(compose(keyboard, &question.choices).await?.map(|answer| json!({ "answer": answer })));
            }
        };
        Ok(answer.map(|answer| match answer {
            Answer::Decision(decision) => json!({ "decision": decision }),
            Answer::Resolution(resolution) => json!({ "resolution": resolution }),
        }))
    }

    async fn send(&self, api: &Api, body: &Value) -> Result<String> {
        let sent = match self {
            Self::Approval(_) => api.post(&self.path(), body).await.map(|approval| describe::verdict(&approval)),
            Self::Question(_) => api.post(&self.path(), body).await.map(|question| describe::answer(&question)),
            Self::Effect(_) => api.post(&self.path(), body).await.map(|effect| describe::outcome(&effect)),
        };
        match sent {
            Err(error) if refused_as(&error, Code::AlreadyDecided) => {
                Ok(format!("Already settled: {}", self.settlement(api).await?.unwrap_or_else(|| error.to_string())))
            }
            sent => sent,
        }
    }

    async fn settled_elsewhere(&self, api: &Api) -> Result<String> {
        loop {
            sleep(RECHECK).await;
            if let Some(settlement) = self.settlement(api).await? {
                return Ok(settlement);
            }
        }
    }

    /// How it was settled, if it has been.
    async fn settlement(&self, api: &Api) -> Result<Option<String>> {
        Ok(match self {
            Self::Approval(_) => {
                let approval: Approval = api.get(&self.path()).await?;
                (approval.status != ApprovalStatus::Pending).then(|| describe::verdict(&approval))
            }
            Self::Question(_) => {
                let question: Question = api.get(&self.path()).await?;
                (question.status != QuestionStatus::Pending).then(|| describe::answer(&question))
            }
            Self::Effect(asked) => {
                let effect: Effect = api.get(&self.path()).await?;
                let settled = effect.status != EffectStatus::Unknown || effect.attempt != asked.attempt;
                settled.then(|| describe::outcome(&effect))
            }
        })
    }

    fn path(&self) -> String {
        match self {
            Self::Approval(approval) => format!("/v1/approvals/{}", approval.id),
            Self::Question(question) => format!("/v1/questions/{}", question.id),
            Self::Effect(effect) => format!("/v1/effects/{}", effect.id),
        }
    }
}

fn menu(offers: &[Offer]) -> String {
    let rows = offers.iter().map(|(word, meaning, _)| {
        let (initial, rest) = word.split_at(1);
        format!("  [{}]{rest:<8} {}\n", paint(BOLD, initial), paint(DIM, meaning))
    });
    rows.collect()
}

/// There is no default, so a stray Enter decides nothing.
async fn choose(keyboard: &Keyboard, prompt: &str, offers: &[Offer]) -> Result<Option<Answer>> {
    let initials: Vec<_> = offers.iter().map(|(word, ..)| word.split_at(1).0).collect();
    let prompt = format!("{} [{}] ", paint(BOLD, prompt), initials.join("/"));
    while let Some(typed) = keyboard.ask(&prompt).await? {
        if let Some(answer) = parse(&typed, offers) {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}

fn parse(typed: &str, offers: &[Offer]) -> Option<Answer> {
    let typed = typed.trim().to_lowercase();
    offers.iter().find(|(word, ..)| typed == *word || typed == word.split_at(1).0).map(|&(.., answer)| answer)
}

/// Reads an answer in the person's own words, or the number of a choice.
async fn compose(keyboard: &Keyboard, choices: &[String]) -> Result<Option<String>> {
    let hint = if can_be_numbered(choices) { " (a number, or your own words)" } else { "" };
    let prompt = format!("{}{hint}: ", paint(BOLD, "Answer"));
    while let Some(typed) = keyboard.ask_text(&prompt).await? {
        if !typed.trim().is_empty() {
            return Ok(Some(meaning(typed.trim(), choices).into()));
        }
    }
    Ok(None)
}

/// Among `2`, `4` and `8`, no one could tell what a typed `2` meant.
fn can_be_numbered(choices: &[String]) -> bool {
    !choices.is_empty()
        && !choices.iter().any(|choice| choice.trim_start().starts_with(|first: char| first.is_ascii_digit()))
}

fn meaning<'a>(typed: &'a str, choices: &'a [String]) -> &'a str {
    let picked = choices.iter().zip(1..).find(|(_, number): &(_, usize)| typed == number.to_string());
    picked.filter(|_| can_be_numbered(choices)).map_or(typed, |(choice, _)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_picks_a_choice_unless_it_could_be_one() {
        let (colours, sizes) = (["red", "blue"].map(String::from), ["2 GB", "4 GB"].map(String::from));
        for (typed, meant) in [("2", "blue"), ("0", "0"), ("3", "3"), ("green", "green"), ("1 or 2", "1 or 2")] {
            assert_eq!(meaning(typed, &colours), meant);
        }
        assert_eq!((meaning("2", &sizes), meaning("2", &[])), ("2", "2"));
    }

    #[test]
    fn only_a_whole_word_or_its_initial_is_an_answer() {
        assert_eq!(parse(" Y\r\n", DECISIONS), Some(Answer::Decision(Choice::Once)));
        assert_eq!(parse("always\n", DECISIONS), Some(Answer::Decision(Choice::Always)));
        assert_eq!(parse("r\n", RESOLUTIONS), Some(Answer::Resolution(Resolution::Retry)));
        for typed in ["\n", "abort\n", "stop\n", "yes but not that file\n", "r\n"] {
            assert_eq!(parse(typed, DECISIONS), None, "{typed:?}");
        }
    }
}

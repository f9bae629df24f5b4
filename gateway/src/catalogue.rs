//! What is shared with a whole organisation.

use schemas::{
    Audience, Problem,
    agents::ListAgents,
    skills::{ListSkills, SharedCatalogue},
};

use crate::Caller;

impl Caller {
    pub async fn catalogue(&self) -> Result<SharedCatalogue, Problem> {
        let everyone = Audience::organisation();
        let mut agents = self.every_page(|page| ListAgents { page }).await?;
        agents.retain(|agent| agent.visibility == everyone);
        let mut skills = self.ask(&ListSkills::default()).await?.items;
        skills.retain(|skill| skill.version.is_some() && skill.visibility.as_ref() == Some(&everyone));
        Ok(SharedCatalogue { agents, skills })
    }
}

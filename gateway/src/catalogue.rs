//! What is shared with a whole organisation.

use schemas::{
    Audience, PageRequest, Problem,
    agents::ListAgents,
    skills::{ListSkills, SharedCatalogue},
};

use crate::Caller;

impl Caller {
    pub async fn catalogue(&self) -> Result<SharedCatalogue, Problem> {
        let (everyone, mut agents, mut cursor) = (Audience::organisation(), Vec::new(), None);
        loop {
            let page = self.ask(&ListAgents { page: PageRequest { cursor } }).await?;
            agents.extend(page.items.into_iter().filter(|agent| agent.visibility == everyone));
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        let mut skills = self.ask(&ListSkills::default()).await?.items;
        skills.retain(|skill| skill.version.is_some() && skill.visibility.as_ref() == Some(&everyone));
        Ok(SharedCatalogue { agents, skills })
    }
}

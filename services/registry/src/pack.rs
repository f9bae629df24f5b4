//! The agents that every organisation starts with. From then on they are its own, to change or retire.

use schemas::{Audience, Context, OrgId, Problem};

use crate::{file::AgentFile, store::Store};

const PACK: [&str; 4] = [
    include_str!("../pack/architect.md"),
    include_str!("../pack/assistant.md"),
    include_str!("../pack/coder.md"),
    include_str!("../pack/researcher.md"),
];

pub(crate) async fn stock(store: &Store, org: &OrgId) -> Result<(), Problem> {
    let system = Context::system(org.clone());
    let mut change = store.of(&system).change().await?;
    for source in PACK {
        let file = AgentFile::read(source).map_err(|faults| Problem::internal(&faults[0]))?;
        if change.find(&file.definition.handle).await?.is_none() {
            let agent = change.put(&file, Audience::organisation()).await?;
            change.record_promotion(&agent).await?;
        }
    }
    change.commit().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pack_is_valid_and_so_is_the_example_that_the_architect_is_given() {
        let files = PACK.map(|source| AgentFile::read(source).unwrap().definition);
        let example = files[0].persona.split("```").nth(1).unwrap().trim_start_matches("markdown");
        assert_eq!(AgentFile::read(example).unwrap().definition.handle, "release-notes");
    }
}

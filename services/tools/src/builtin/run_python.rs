//! Runs a Python script in the sandbox, on copies of its inputs. It never sees the roots.

use std::{
    collections::BTreeMap,
    io::Read as _,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, bail, ensure};
use sandbox::{File, SCRATCH};
use schemars::JsonSchema;
use schemas::{
    Code, Digest,
    call::{Tier, ToolOutput},
    perimeter::FileReach,
    skills::SANDBOX_FOLDER,
    text,
};
use serde::Deserialize;

use crate::{
    artifacts::Artifacts,
    exec::Runner,
    files::{Files, is_missing},
    membrane::AdmittedCall,
    output::{add_note, one_line},
    tool::{Plan, Tool},
};

/// They count among the 100 files that come back from the sandbox.
const MAX_INPUTS: usize = 50;
/// For all of a call's inputs together, which are held in memory.
const MAX_INPUT_BYTES: usize = 128 << 20;
const MAX_NAME_SHOWN_BYTES: usize = 200;

pub(super) struct RunPython {
    pub(super) runner: Runner,
    pub(super) files: Files,
    pub(super) artifacts: Artifacts,
    pub(super) bus: Option<bus::Bus>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    code: String,
    /// Workspace paths or artifact names, to copy into its folder
    #[serde(default)]
    #[schemars(length(max = MAX_INPUTS))]
    inputs: Vec<String>,
    /// Puts its files in /tmp/skill
    skill: Option<String>,
}

/// Contents, by path in the script's folder.
type Copies = BTreeMap<PathBuf, Vec<u8>>;

impl RunPython {
    async fn copy_inputs(&self, call: &AdmittedCall, inputs: &[String]) -> anyhow::Result<Copies> {
        let mut copies = Copies::new();
        for input in inputs {
            let shown = text::preview(input, MAX_NAME_SHOWN_BYTES);
            let File { path, bytes } =
                self.find(call, input).await.with_context(|| format!("cannot use the input {shown:?}"))?;
            let clashes = |(other, content): (&PathBuf, &Vec<u8>)| {
                if *other == path { *content != bytes } else { other.starts_with(&path) || path.starts_with(other) }
            };
            ensure!(
                !copies.iter().any(clashes),
                "two inputs would both be at {path:?}; give an artifact as \"ID/NAME\", to have it there"
            );
            copies.insert(path, bytes);
            let size: usize = copies.values().map(Vec::len).sum();
            ensure!(size <= MAX_INPUT_BYTES, "the inputs are over {} MiB in all; use `shell`", MAX_INPUT_BYTES >> 20);
        }
        Ok(copies)
    }

    async fn find(&self, call: &AdmittedCall, input: &str) -> anyhow::Result<File> {
        if let Some((id, _)) = input.split_once('/')
            && let Ok((artifact, content)) = self.artifacts.read(call, id).await
            && artifact.id.as_str() == id
        {
            return Ok(File { path: place_of(input), bytes: content.into() });
        }
        let spelled = input.to_owned();
        let in_roots = self.files.visit(call.stop(), move |visit| {
            let mut bytes = Vec::new();
            visit.read(&visit.locate(&spelled)?)?.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(File { path: place_of(&spelled), bytes })
        });
        let in_roots = in_roots.await;
        match (in_roots, self.artifacts.read(call, input).await) {
            (Ok(file), Ok((artifact, content))) if content != file.bytes => {
                bail!("a file and an artifact have that name; say \"./{input}\" or \"{}\"", artifact.id)
            }
            (_, Ok((artifact, content))) => Ok(File { path: artifact.name.into(), bytes: content.into() }),
            (_, Err(problem)) if problem.code != Code::NotFound => Err(problem.into()),
            (Err(error), _) if is_missing(&error) => bail!("no file in the workspace and no artifact has that name"),
            (in_roots, _) => in_roots,
        }
    }

    /// One file that cannot be kept does not cost the others.
    async fn keep(&self, call: &AdmittedCall, file: File, output: &mut ToolOutput) {
        let name = file.path.to_string_lossy();
        match self.artifacts.save(call, &name, file.bytes).await {
            Ok(artifact) => output.artifacts.push(artifact),
            Err(problem) => {
                output.is_error = true;
                add_note(&mut output.text, &format!("{} was not kept: {problem}", one_line(&name)));
            }
        }
    }
}

/// A script opens a copy by the path that was given, unless that leaves the folder. Then its last name is enough.
fn place_of(spelled: &str) -> PathBuf {
    let steps = || Path::new(spelled).components().filter(|step| *step != Component::CurDir);
    let is_name = |step: &Component| matches!(step, Component::Normal(_));
    if steps().all(|step| is_name(&step)) { steps().collect() } else { steps().rfind(is_name).into_iter().collect() }
}

/// Hashing many megabytes would hold up the thread that renews leases.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}

impl Tool for RunPython {
    type Arguments = Arguments;
    const NAME: &str = "run_python";
    const DESCRIPTION: &str = "Run Python offline, with data, chart, PDF and Office libraries, in a new folder. \
        Files that it writes there become artifacts.";
    const TIER: Tier = Tier::Exec;
    /// It can reach nothing that lasts.
    const IDEMPOTENT: bool = true;
    const READS: FileReach = FileReach::Roots;

    fn time_limit(&self) -> Option<Duration> {
        Some(self.runner.call_time())
    }

    async fn preview(&self, Arguments { inputs, skill, .. }: Arguments) -> anyhow::Result<Plan> {
        let on = if inputs.is_empty() { String::new() } else { format!(" on a copy of {}", inputs.join(", ")) };
        let skill = skill.map(|name| format!(", with the files of the skill {name}")).unwrap_or_default();
        Ok(format!("Run a Python script{on}{skill}").into())
    }

    async fn run(
        &self,
        call: &AdmittedCall,
        Arguments { code, inputs, skill }: Arguments,
    ) -> anyhow::Result<ToolOutput> {
        let copies = self.copy_inputs(call, &inputs).await?;
        let digests = |copies: &Copies| copies.iter().map(|(path, bytes)| (path.clone(), Digest::of(bytes))).collect();
        let (originals, copies): (BTreeMap<_, _>, _) = off_thread(move || (digests(&copies), copies)).await?;
        let names: Vec<_> = originals.keys().map(|path| one_line(&path.to_string_lossy())).collect();

        let (script, folder) = (format!("{SCRATCH}/script.py"), format!("{SCRATCH}/work"));
        // Through `env`, so that a host without Python gives the usual "not found".
        let mut job = self.runner.job(&["env", "python3", &script]);
        job.environment.insert("PYTHONPATH".into(), folder.clone());
        job.directory = folder.into();
        job.output_folder = Some(job.directory.clone());
        job.inputs = copies.into_iter().map(|(path, bytes)| File { path: job.directory.join(path), bytes }).collect();
        job.inputs.push(File { path: script.into(), bytes: code.into() });
        if let Some(name) = skill {
            super::skills::equip(self.bus.as_ref(), call, name, &mut job).await?;
            job.environment
                .insert("PYTHONPATH".into(), format!("{}:{SANDBOX_FOLDER}/scripts", job.directory.display()));
        }

        let (mut output, files) = self.runner.run(call, job).await?;
        if output.text.contains("FileNotFoundError") {
            let held = if names.is_empty() { "nothing".into() } else { names.join(", ") };
            add_note(&mut output.text, &format!("Its folder starts with only the `inputs`, and held {held}."));
        }
        let is_new = move |file: &File| originals.get(&file.path).is_none_or(|old| *old != Digest::of(&file.bytes));
        for file in off_thread(move || files.into_iter().filter(is_new).collect::<Vec<_>>()).await? {
            self.keep(call, file, &mut output).await;
        }
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_copy_keeps_its_path_where_it_can() {
        for (spelled, place) in [("./data//a.csv", "data/a.csv"), ("/srv/data/a.csv", "a.csv"), ("x/../a.csv", "a.csv")]
        {
            assert_eq!(place_of(spelled), Path::new(place));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn a_copy_never_leaves_the_folder(spelled in "[./a]{0,12}") {
            prop_assert!(place_of(&spelled).components().all(|step| matches!(step, Component::Normal(_))));
        }
    }
}

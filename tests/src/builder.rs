//! Describing an installation before it starts.

use std::{fs, path::PathBuf};

use crate::{Installation, Model, ModelRequest, Reply, echo, stores::is_postgres_run};

/// By default: a model that echoes its prompt, one empty root, and no rules.
#[must_use]
pub struct Builder {
    script: Box<dyn Fn(&ModelRequest) -> Reply + Send + Sync>,
    no_config: bool,
    on_postgres: bool,
    toml: String,
    env: Vec<(String, String)>,
    files: Vec<(String, Vec<u8>)>,
    pub(crate) inheritance: Option<Inheritance>,
}

/// A backup or a data directory, and what is done once its content has arrived.
pub(crate) type Inheritance = (PathBuf, fn(&Installation));

impl Installation {
    pub fn builder() -> Builder {
        Builder {
            script: Box::new(echo),
            no_config: false,
            on_postgres: is_postgres_run(),
            toml: String::new(),
            env: Vec::new(),
            files: Vec::new(),
            inheritance: None,
        }
    }
}

impl Builder {
    /// How the model answers each request.
    pub fn script(mut self, script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        self.script = Box::new(script);
        self
    }

    /// Lets a tool run without approval.
    pub fn allow(self, tool: &str) -> Self {
        self.rule(tool, "allow")
    }

    pub fn rule(self, tool: &str, decision: &str) -> Self {
        self.toml(&format!("[[rules]]\ntool = {tool:?}\ndecision = {decision:?}"))
    }

    /// Adds to the configuration. Tables merge with the default ones, key by key: `[models.default]` with only
    /// `api_key_env` keeps the scripted model. `{model}` stands for that model's URL.
    pub fn toml(mut self, toml: &str) -> Self {
        self.toml.extend([toml, "\n"]);
        self
    }

    /// Starts without a configuration file. The root is then the product's default one.
    pub fn no_config(mut self) -> Self {
        self.no_config = true;
        self
    }

    /// Keeps the stores in SQLite files, even when the other tests run on PostgreSQL.
    pub fn sqlite(mut self) -> Self {
        self.on_postgres = false;
        self
    }

    /// Keeps the stores in a PostgreSQL server of this installation's own.
    pub fn postgres(mut self) -> Self {
        self.on_postgres = true;
        self
    }

    /// Sets a variable for every `chancery` command. `{model}` stands for the scripted model's URL.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Puts a file in the root.
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), content.into()));
        self
    }

    /// Has a cluster restore a backup, or migrate a data directory, and then calls `settle` before any service starts.
    pub fn taking_over(mut self, source: PathBuf, settle: fn(&Installation)) -> Self {
        self.inheritance = Some((source, settle));
        self
    }

    /// Lays out the directories and starts the model, but not `chancery up`.
    pub async fn prepare(self) -> Installation {
        crate::failure::remember_panics();
        let mut installation = Installation::new(Model::start(self.script).await, self.no_config);
        installation.configure(&self.toml);
        if self.on_postgres {
            installation.start_postgres().await;
        }
        for (name, value) in self.env {
            installation.set_env(&name, &value);
        }
        for (path, content) in self.files {
            let file = installation.root().join(path);
            fs::create_dir_all(file.parent().expect("a file has a folder")).expect("the root is writable");
            fs::write(file, content).expect("the root is writable");
        }
        installation
    }

    /// Returns once every service answers.
    pub async fn start(self) -> Installation {
        let mut installation = self.prepare().await;
        installation.start().await;
        installation
    }
}

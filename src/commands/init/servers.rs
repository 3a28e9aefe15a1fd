//! Reads the entries of a client's config, and gives access to one for editing.

use std::{iter, slice};

use anyhow::{Context, Result};

use super::client::Client;
use super::document::{Document, array, quote};
use super::tree::Node;
use crate::text::Hinted;

#[derive(Clone, PartialEq)]
pub(super) struct Server {
    pub(super) name: String,
    pub(super) launch: Launch,
    /// The folder that the client starts it in, if the entry names one and the client heeds that.
    pub(super) cwd: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Launch {
    /// The command, then its arguments.
    Stdio(Vec<String>),
    Url(String),
    Other,
}

impl Launch {
    pub(super) fn words(&self) -> &[String] {
        match self {
            Self::Stdio(words) => words,
            Self::Url(url) => slice::from_ref(url),
            Self::Other => &[],
        }
    }
}

pub(super) fn read(config: &Document, client: Client) -> Result<Vec<Server>, Hinted> {
    let root = config.root()?;
    let Some(entries) = config.table(&root, client.format().servers)? else {
        return Ok(Vec::new());
    };
    let mut servers = Vec::<Server>::new();
    for name in entries.members().iter().map(|entry| &entry.key) {
        if servers.iter().all(|server| server.name != *name)
            && let Some(entry) = entries.get(name)
        {
            let cwd = entry.get("cwd").and_then(Node::string);
            servers.push(Server {
                name: name.clone(),
                launch: launch(config, entry, client)?,
                cwd: cwd.filter(|_| client != Client::Claude).map(str::to_owned),
            });
        }
    }
    Ok(servers)
}

fn launch(config: &Document, entry: &Node, client: Client) -> Result<Launch, Hinted> {
    let kind = config.string(entry, "type")?;
    let (None | Some("stdio"), Some(command)) = (kind, config.string(entry, "command")?) else {
        let mut keys = client.format().url.iter();
        let url = keys.find_map(|key| entry.get(key)?.string());
        return Ok(url.map_or(Launch::Other, |url| Launch::Url(url.to_owned())));
    };
    let args = config.get(entry, "args", "an array of strings", |args| {
        let elements = args.as_array()?.elements().iter();
        elements.map(Node::string).collect::<Option<Vec<_>>>()
    })?;
    let words = iter::once(command).chain(args.unwrap_or_default());
    Ok(Launch::Stdio(words.map(str::to_owned).collect()))
}

/// One server's entry. Each method parses the document anew, so edits can follow each other.
pub(super) struct Entry<'a> {
    pub(super) config: &'a mut Document,
    pub(super) client: Client,
    pub(super) name: &'a str,
}

impl Entry<'_> {
    /// The entry's table, and where its name starts.
    pub(super) fn locate(&self) -> Result<(Node, usize)> {
        let servers = self.config.root()?.take(self.client.format().servers);
        let entry = servers.and_then(|servers| servers.node.take(self.name));
        let entry = entry.context("the entry is gone")?;
        Ok((entry.node, entry.key_span.start))
    }

    pub(super) fn table(&self) -> Result<Node> {
        Ok(self.locate()?.0)
    }

    pub(super) fn launch(&self) -> Result<Launch> {
        Ok(launch(self.config, &self.table()?, self.client)?)
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Node>> {
        Ok(self.table()?.take(key).map(|member| member.node))
    }

    /// Gives the member `key` a new name and a new value, which is already spelled.
    pub(super) fn replace(&mut self, key: &str, new_key: &str, value: &str) -> Result<()> {
        let member = self.table()?.take(key).context("a key is gone")?;
        self.config.replace(&member.node.span, value);
        if key != new_key {
            let new_key = self.config.key(new_key);
            self.config.replace(&member.key_span, &new_key);
        }
        Ok(())
    }

    pub(super) fn insert_after(&mut self, previous: &str, key: &str, value: &str) -> Result<()> {
        let table = self.table()?;
        let index = table.position(previous).context("a key is gone")? + 1;
        let member = self.config.member(key, value);
        self.config.insert(&table, index, &[member]);
        Ok(())
    }

    /// Does nothing if there is no such member.
    pub(super) fn remove(&mut self, key: &str) -> Result<()> {
        let table = self.table()?;
        if let Some(index) = table.position(key) {
            self.config.remove(&table, index);
        }
        Ok(())
    }

    pub(super) fn insert_args(&mut self, index: usize, args: &[String]) -> Result<()> {
        match self.get("args")? {
            Some(list) => self.config.insert(&list, index, args),
            None => self.insert_after("command", "args", &array(args))?,
        }
        Ok(())
    }

    /// Puts `words`, of which there is at least one, in place of the argument at `index`.
    pub(super) fn replace_arg(&mut self, index: usize, words: &[String]) -> Result<()> {
        let words = Vec::from_iter(words.iter().map(|word| quote(word)));
        self.insert_args(index + 1, &words)?;
        self.remove_arg(index)
    }

    pub(super) fn remove_arg(&mut self, index: usize) -> Result<()> {
        let list = self.get("args")?.context("the arguments are gone")?;
        self.config.remove(&list, index);
        Ok(())
    }
}

//! Reads the entries of a client's config, and edits one.

use std::iter;

use anyhow::{Context, Result};

use super::client::ClientApp;
use super::document::{Document, array, quote};
use super::tree::{Node, TableMember};
use crate::text::Hinted;

#[derive(Clone)]
pub(super) struct ServerEntry {
    pub(super) name: String,
    /// The program, then its arguments. Empty unless this is a stdio server.
    pub(super) command: Vec<String>,
    /// `None` for a stdio server.
    pub(super) url: Option<String>,
    /// The folder that the client starts it in, if the entry names one and the client heeds that.
    pub(super) cwd: Option<String>,
    pub(super) table: Node,
}

impl ServerEntry {
    fn read(config: &Document, client: ClientApp, member: &TableMember) -> Result<Self, Hinted> {
        let table = &member.node;
        let is_stdio = matches!(config.string(table, "type")?, None | Some("stdio"));
        let mut command = Vec::new();
        if let Some(program) = config.string(table, "command")?.filter(|_| is_stdio) {
            let args = config.get(table, "args", "an array of strings", |args| {
                let elements = args.as_array()?.elements().iter();
                elements.map(Node::string).collect::<Option<Vec<_>>>()
            })?;
            command.extend(iter::once(program).chain(args.unwrap_or_default()));
        }
        let text = |key: &str| Some(table.get(key)?.string()?.to_owned());
        let url = client.format().url.iter().find_map(|key| text(key));
        Ok(Self {
            name: member.key.clone(),
            url: url.filter(|_| command.is_empty()),
            command: command.into_iter().map(str::to_owned).collect(),
            cwd: text("cwd").filter(|_| client != ClientApp::Claude),
            table: table.clone(),
        })
    }

    /// The command, or else the URL.
    pub(super) fn words(&self) -> Vec<String> {
        [&self.command, self.url.as_slice()].concat()
    }

    /// The words that may hold a credential.
    pub(super) fn arguments(&self) -> &[String] {
        self.command.get(1..).unwrap_or(self.url.as_slice())
    }
}

pub(super) fn read_all(config: &Document, client: ClientApp) -> Result<Vec<ServerEntry>, Hinted> {
    let root = config.root()?;
    let Some(entries) = config.table(&root, client.format().servers)? else {
        return Ok(Vec::new());
    };
    let members = entries.members().iter().enumerate();
    members
        .filter(|(index, member)| entries.position(&member.key) == Some(*index))
        .map(|(_, member)| ServerEntry::read(config, client, member))
        .collect()
}

/// Each method parses the document anew, so edits can follow each other.
pub(super) struct EntryEditor<'a> {
    pub(super) config: &'a mut Document,
    pub(super) client: ClientApp,
    pub(super) name: &'a str,
}

impl Document {
    pub(super) fn entry<'a>(&'a mut self, client: ClientApp, name: &'a str) -> EntryEditor<'a> {
        EntryEditor {
            config: self,
            client,
            name,
        }
    }
}

impl EntryEditor<'_> {
    pub(super) fn locate(&self) -> Result<TableMember> {
        let servers = self.config.root()?.take(self.client.format().servers);
        let entry = servers.and_then(|servers| servers.node.take(self.name));
        entry.context("the entry is gone")
    }

    pub(super) fn read(&self) -> Result<ServerEntry> {
        let member = self.locate()?;
        Ok(ServerEntry::read(self.config, self.client, &member)?)
    }

    pub(super) fn table(&self) -> Result<Node> {
        Ok(self.locate()?.node)
    }

    /// Gives the member `key`, if there is one, a new name and a value that is already spelled.
    pub(super) fn replace(&mut self, key: &str, new_key: &str, value: &str) -> Result<()> {
        if let Some(member) = self.table()?.take(key) {
            self.config.replace(&member.node.span, value);
            if key != new_key {
                let new_key = self.config.key(new_key);
                self.config.replace(&member.key_span, &new_key);
            }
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

    /// Makes `words` the program and its arguments. A word that was there keeps its spelling, and the
    /// arguments before and after those that differ keep their places.
    pub(super) fn set_command(&mut self, words: &[String]) -> Result<()> {
        let (program, new) = words.split_first().context("it has no command")?;
        let (table, before) = (self.table()?, self.config.clone());
        let old = table.get("args").map_or(&[][..], Node::elements);
        let spell = |word: &String| {
            let mut nodes = table.get("command").into_iter().chain(old);
            let found = nodes.find(|node| node.string() == Some(word));
            found.map_or_else(|| quote(word), |node| before.source(node).to_owned())
        };
        let is_same = |(node, word): &(&Node, &String)| node.string() == Some(word);
        let from_the_end = old.iter().rev().zip(new.iter().rev());
        let tail = from_the_end.take_while(is_same).count();
        let (gone, added) = (&old[..old.len() - tail], &new[..new.len() - tail]);
        let head = gone.iter().zip(added).take_while(is_same).count();
        let added = Vec::from_iter(added[head..].iter().map(spell));

        let inline = Vec::from_iter(old.iter().map(|it| before.source(it).to_owned()));
        match table.clone().take("args") {
            None if added.is_empty() => {}
            None => self.insert_after("command", "args", &array(&added))?,
            // The arm above writes "args" in just this form, so it was not there before.
            Some(args)
                if new.is_empty()
                    && !old.is_empty()
                    && before.text[args.key_span.start..args.node.span.end]
                        == before.member("args", &array(&inline)) =>
            {
                self.remove("args")?;
            }
            Some(args) => {
                if !added.is_empty() {
                    self.config.insert(&args.node, head, &added);
                }
                for _ in head..gone.len() {
                    let args = self.table()?.take("args").context("a key is gone")?;
                    self.config.remove(&args.node, head + added.len());
                }
            }
        }
        self.replace("command", "command", &spell(program))
    }
}

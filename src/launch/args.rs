//! Splits another program's arguments into flags and operands, as far as inference needs.

use std::ffi::{OsStr, OsString};

use crate::text::Words;

pub(crate) struct ParsedArgs<'a> {
    /// The flags that take a value; any other takes one only as `--flag=value`.
    valued: Words,
    flags: Vec<(&'a str, &'a OsStr)>,
    pub(super) all: &'a [OsString],
    /// What is left, starting with an operand.
    pub(crate) rest: &'a [OsString],
}

impl<'a> ParsedArgs<'a> {
    pub(super) fn new(words: &'a [OsString], valued: Words) -> Self {
        let mut args = Self {
            valued,
            flags: Vec::new(),
            all: words,
            rest: words,
        };
        args.take_flags();
        args
    }

    /// The next operand, or an empty string.
    pub(crate) fn peek(&self) -> &'a str {
        self.rest
            .first()
            .and_then(|word| word.to_str())
            .unwrap_or("")
    }

    /// Takes the next operand and the flags that follow it.
    pub(crate) fn take(&mut self) -> Option<&'a OsStr> {
        let (operand, rest) = self.rest.split_first()?;
        self.rest = rest;
        self.take_flags();
        Some(operand)
    }

    /// Takes the next operand if it is one of these subcommands.
    pub(crate) fn take_if(&mut self, subcommands: &'static str) -> bool {
        Words(subcommands).has(self.peek()) && self.take().is_some()
    }

    /// Takes every operand, for a program whose flags may stand anywhere.
    pub(crate) fn whole(mut self) -> Self {
        while self.take().is_some() {}
        self
    }

    pub(crate) fn flags(&self) -> impl Iterator<Item = &'a str> {
        self.flags.iter().map(|(name, _)| *name)
    }

    pub(crate) fn has(&self, names: &'static str) -> bool {
        self.value(names).is_some()
    }

    pub(crate) fn value(&self, names: &'static str) -> Option<&'a OsStr> {
        self.values(names).last()
    }

    pub(crate) fn values(&self, names: &'static str) -> impl Iterator<Item = &'a OsStr> {
        let flags = self.flags.iter();
        flags
            .filter(move |(name, _)| Words(names).has(name))
            .map(|(_, value)| *value)
    }

    fn take_flags(&mut self) {
        while self.peek().starts_with('-') {
            let flag = self.peek();
            self.rest = &self.rest[1..];
            if flag == "--" {
                return;
            }
            let entry = match (flag.split_once('='), self.rest.split_first()) {
                (Some((name, value)), _) => (name, OsStr::new(value)),
                (None, Some((value, rest))) if self.valued.has(flag) => {
                    self.rest = rest;
                    (flag, value.as_os_str())
                }
                (None, _) => (flag, OsStr::new("")),
            };
            self.flags.push(entry);
        }
    }
}

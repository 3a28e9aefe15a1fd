//! Keeps arguments, variables and headers out of everything that the proxy shows or stores.
//!
//! A [`Secret`] cannot be displayed or serialised. A command is shown only as a [`CommandName`],
//! and a child's output, which may quote its arguments, only once it is [`Redacted`].

mod command_name;
mod credentials;
mod env_files;
mod redactor;

pub(crate) use command_name::CommandName;
pub(crate) use redactor::{Redacted, Redactor};

#[derive(Clone, Default)]
pub(crate) struct Secret<T>(T);

impl<T> Secret<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value)
    }

    /// For handing the value to the process or server that it is meant for.
    pub(crate) fn expose(&self) -> &T {
        &self.0
    }
}

//! JSON-RPC lines: framing them, reading their envelopes, editing and composing them.
//!
//! A line is never parsed and written out again, since that reorders keys and rounds numbers.
//! It is forwarded as it came, or with one value spliced in.

pub(crate) mod compose;
mod framing;
mod id;
pub(crate) mod json;
mod message;
mod salvage;

#[cfg(test)]
mod tests;

pub(crate) use framing::{Frame, Framer};
pub(crate) use id::Id;
pub(crate) use message::{
    Era, Message, MethodKind, Notification, Outcome, ParseError, Request, Response, Unparsed,
};
pub(crate) use salvage::{PartialEnvelope, glued_messages};

/// The prefix of the `_meta` keys that belong to the protocol itself.
pub(crate) const PROTOCOL_META: &str = "io.modelcontextprotocol/";
/// The `_meta` key that ties a notification to its `subscriptions/listen` request.
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

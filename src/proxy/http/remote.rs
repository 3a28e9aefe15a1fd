//! The HTTP server that a transport speaks to, which outlasts each session.

use super::endpoint::Endpoint;
use crate::process::Members;
use crate::secret::Redactor;

pub(in crate::proxy) struct Remote {
    pub(in crate::proxy) endpoint: Endpoint,
    pub(in crate::proxy) port: u16,
    /// The child's tree, or `None` for a server that something else runs.
    pub(in crate::proxy) owner: Option<Members>,
    pub(in crate::proxy) max_message: usize,
    pub(in crate::proxy) redactor: Redactor,
}

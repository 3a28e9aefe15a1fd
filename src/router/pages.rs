//! One pass through the pages of a `tools/list`.

use serde_json::value::RawValue;

use super::catalog::Tools;
use crate::wire::json;

/// A server that pages for ever is not followed for ever.
const MOST_PAGES: usize = 100;

#[derive(Default)]
pub(super) struct Pages {
    pub(super) tools: Tools,
    count: usize,
    /// A page that may be the last has been seen.
    has_ended: bool,
}

pub(super) struct Page {
    pub(super) tools: Tools,
    /// The cursor to go on with, if that can bring anything new.
    pub(super) next: Option<String>,
    /// A client may stop here, and at no earlier page.
    pub(super) is_first_end: bool,
    /// A client may stop here.
    pub(super) may_end: bool,
}

impl Pages {
    /// Takes in a `tools/list` answer.
    pub(super) fn add(&mut self, answer: &str) -> Page {
        let listed = json::find(answer, &["result", "tools"]).unwrap_or_default();
        let listed: Vec<&RawValue> = serde_json::from_str(listed).unwrap_or_default();
        let named = |tool: &RawValue| Some((json::get(tool.get(), &["name"])?, tool.get().into()));
        let tools: Tools = listed.into_iter().filter_map(named).collect();
        let known = self.tools.len();
        self.tools.extend(tools.clone());
        self.count += 1;

        // An empty cursor is a cursor, but some servers and clients take it for the end.
        let cursor: Option<String> = json::get(answer, &["result", "nextCursor"]);
        let may_end = cursor.as_ref().is_none_or(String::is_empty);
        let repeats_itself = may_end && self.count > 1 && self.tools.len() == known;
        let is_first_end = may_end && !self.has_ended;
        self.has_ended |= may_end;
        Page {
            tools,
            next: if repeats_itself || self.count >= MOST_PAGES {
                None
            } else {
                cursor
            },
            is_first_end,
            may_end,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(pages: &mut Pages, tool: &str, cursor: Option<&str>) -> (Option<String>, bool) {
        let answer =
            serde_json::json!({"result": {"tools": [{"name": tool}], "nextCursor": cursor}});
        let page = pages.add(&answer.to_string());
        (page.next, page.is_first_end)
    }

    #[test]
    fn an_empty_cursor_is_followed_while_it_brings_new_tools() {
        let mut pages = Pages::default();
        assert_eq!(page(&mut pages, "a", Some("")), (Some(String::new()), true));
        assert_eq!(
            page(&mut pages, "b", Some("")),
            (Some(String::new()), false)
        );
        assert_eq!(page(&mut pages, "b", Some("")), (None, false));
        assert_eq!(pages.tools.len(), 2);
    }
}

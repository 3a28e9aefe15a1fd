//! Adds and removes items in place, so that every other byte and every comment stays as it was.
//!
//! [`Document::remove`] exactly undoes each way of adding an item, which a formatting editor would
//! not. A node's positions hold only until the next edit.

use std::iter;
use std::ops::Range;

use super::document::Document;
use super::tree::{Node, Syntax, TableMember};

const BLANKS: [char; 2] = [' ', '\t'];

impl Document {
    pub(super) fn replace(&mut self, span: &Range<usize>, text: &str) {
        self.text.replace_range(span.clone(), text);
    }

    /// Makes `new`, each spelled on one line, the items from `index` on of an array or a table.
    pub(super) fn insert(&mut self, list: &Node, index: usize, new: &[String]) {
        let items = items(list);
        match index.checked_sub(1) {
            Some(previous) if self.has_a_line_for_each_member(list) => {
                self.insert_lines(&list.members()[previous], new);
            }
            Some(previous) => {
                let end = items[previous].end;
                // A comment at the end of a line must not move to a line of its own making.
                let rest = self.text[end..self.line_end(end)].trim_start_matches([',', ' ', '\t']);
                let gap = match comment_length(rest) {
                    Some(_) => " ",
                    None => self.gap(&items),
                };
                let new = new.iter().map(|item| format!(",{gap}{item}"));
                self.text.insert_str(end, &String::from_iter(new));
            }
            None if items.is_empty() => self.fill(list, new),
            None => {
                let comma = format!(",{}", self.gap(&items));
                let start = self.start_with_comments(inside(list).start..items[0].start);
                self.text.insert_str(start, &(new.join(&comma) + &comma));
            }
        }
    }

    pub(super) fn append(&mut self, list: &Node, item: String) {
        self.insert(list, items(list).len(), &[item]);
    }

    /// Takes out the item at `index` of an array or a table, and its comma.
    pub(super) fn remove(&mut self, list: &Node, index: usize) {
        if self.has_a_line_for_each_member(list) {
            return self.remove_lines(&list.members()[index]);
        }
        let (items, inside) = (items(list), inside(list));
        let item = items[index].clone();
        let previous = index.checked_sub(1).map(|previous| &items[previous]);
        let before = previous.map_or(inside.start, |it| it.end)..item.start;
        let after = item.end..items.get(index + 1).map_or(inside.end, |it| it.start);
        let is_bare = |gap: &Range<usize>| self.comments(gap.clone()).is_empty();

        let ranges = match (previous, self.comma(after.clone())) {
            (Some(_), _) if is_bare(&before) => [before.start..item.end, 0..0],
            (None, _) if items.len() == 1 && is_bare(&before) && is_bare(&after) => [inside, 0..0],
            (_, Some(comma)) if is_bare(&(item.end..comma)) => {
                let rest = &self.text[comma + 1..after.end];
                [item.start..after.end - rest.trim_start().len(), 0..0]
            }
            (_, Some(comma)) => [comma..comma + 1, self.with_line_if_alone(item)],
            (_, None) => {
                let comma = self.comma(before).map_or(0..0, |at| at..at + 1);
                [self.with_line_if_alone(item), comma]
            }
        };
        ranges.iter().for_each(|range| self.replace(range, ""));
    }

    /// The comments among the items of a JSON `list`, to go at the start of a list that replaces it.
    pub(super) fn comments_among(&self, list: Option<&Node>) -> String {
        let Some(list) = list.filter(|_| self.syntax == Syntax::Jsonc) else {
            return String::new();
        };
        let (items, inside) = (items(list), inside(list));
        let starts = iter::once(inside.start).chain(items.iter().map(|it| it.end));
        let ends = items.iter().map(|it| it.start).chain([inside.end]);
        let comments = starts
            .zip(ends)
            .flat_map(|(start, end)| self.comments(start..end));
        let margin = indentation(&self.text[self.line_start(list.span.start)..]);
        let line = |comment| [&self.text[comment], self.newline(), margin, self.indent()].concat();
        comments.map(line).collect()
    }

    /// Fills an empty list: one item to a line, unless the whole document is on one.
    fn fill(&mut self, list: &Node, new: &[String]) {
        let (outer, inner) = if self.text.trim().contains('\n') {
            let line = &self.text[self.line_start(list.span.start)..list.span.start];
            let outer = format!("{}{}", self.newline(), indentation(line));
            let inner = format!("{outer}{}", self.indent());
            (outer, inner)
        } else {
            Default::default()
        };
        let new = format!("{inner}{}", new.join(&format!(",{inner}")));
        if self.comments(inside(list)).is_empty() {
            self.replace(&inside(list), &(new + &outer));
        } else {
            self.text.insert_str(inside(list).start, &new);
        }
    }

    /// As in a TOML table that has a header, or is made of dotted keys.
    fn has_a_line_for_each_member(&self, node: &Node) -> bool {
        node.as_table().is_some() && !self.source(node).starts_with('{')
    }

    fn insert_lines(&mut self, previous: &TableMember, new: &[String]) {
        let key = previous.key_span.start;
        let indent_and_path = &self.text[self.line_start(key)..key];
        let line = |member| format!("{}{indent_and_path}{member}", self.newline());
        let lines = String::from_iter(new.iter().map(line));
        let end = self.line_end(previous.node.span.end);
        self.text.insert_str(end, &lines);
    }

    fn remove_lines(&mut self, member: &TableMember) {
        let node = &member.node;
        let is_table = self.has_a_line_for_each_member(node);
        for inner in node.members().iter().rev().filter(|_| is_table) {
            self.remove_lines(inner);
        }
        // A dotted key has gone with the lines of its members.
        if is_table && node.span == member.key_span {
            return;
        }
        let start = self.line_start(member.key_span.start);
        let start = start + indentation(&self.text[start..]).len();
        self.replace(&self.with_line_if_alone(start..node.span.end), "");
    }

    /// `range`, or all of its lines if nothing else is on them.
    fn with_line_if_alone(&self, range: Range<usize>) -> Range<usize> {
        let lines = self.line_start(range.start)..self.line_end(range.end);
        if self.text[lines.clone()].trim() != &self.text[range.clone()] {
            return range;
        }
        let before = &self.text[..lines.start];
        let before = before.strip_suffix('\n').unwrap_or(before);
        before.strip_suffix('\r').unwrap_or(before).len()..lines.end
    }

    /// Where the item after `gap` starts, with the comments that stand on lines above it.
    fn start_with_comments(&self, gap: Range<usize>) -> usize {
        let starts = self.comments(gap.clone()).into_iter().map(|it| it.start);
        let mut above = starts.filter(|&at| self.text[self.line_start(at)..at].trim().is_empty());
        above.next().unwrap_or(gap.end)
    }

    /// The comments in `gap`, which holds no value.
    fn comments(&self, gap: Range<usize>) -> Vec<Range<usize>> {
        let (mut comments, mut at) = (Vec::new(), gap.start);
        while let Some(offset) = self.text[at..gap.end].find(['/', '#']) {
            let start = at + offset;
            at = start + comment_length(&self.text[start..gap.end]).unwrap_or(1);
            comments.push(start..at);
        }
        comments
    }

    fn comma(&self, gap: Range<usize>) -> Option<usize> {
        let comments = self.comments(gap.clone());
        let commas = self.text[gap.clone()].match_indices(',');
        let mut commas = commas.map(|(offset, _)| gap.start + offset);
        commas.find(|at| !comments.iter().any(|comment| comment.contains(at)))
    }

    /// The white space that follows a comma among `items`.
    fn gap(&self, items: &[Range<usize>]) -> &str {
        let before = &self.text[..items.last().map_or(0, |last| last.start)];
        match &before[before.trim_end().len()..] {
            "" if items.len() < 2 => " ",
            gap => gap,
        }
    }

    /// One level of indentation.
    fn indent(&self) -> &str {
        let mut indents = self.text.trim().lines().map(indentation);
        let is_toml = self.syntax == Syntax::Toml;
        let usual = if is_toml { "    " } else { "  " };
        indents.find(|indent| !indent.is_empty()).unwrap_or(usual)
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        at + first_line(&self.text[at..]).len()
    }
}

/// Where the elements of an array, or the members of a table, lie.
pub(super) fn items(list: &Node) -> Vec<Range<usize>> {
    let members = list.members().iter();
    let members = members.map(|member| member.key_span.start..member.node.end());
    let elements = list.elements().iter().map(|element| element.span.clone());
    elements.chain(members).collect()
}

/// What lies between the brackets.
fn inside(list: &Node) -> Range<usize> {
    list.span.start + 1..list.span.end - 1
}

/// The length of the comment that `text` starts with.
fn comment_length(text: &str) -> Option<usize> {
    match text.strip_prefix("/*") {
        Some(rest) => Some(rest.find("*/").map_or(text.len(), |end| end + "/**/".len())),
        None => (text.starts_with("//") || text.starts_with('#')).then(|| first_line(text).len()),
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(BLANKS).len()]
}

//! Text that is fit to show, errors with a way out, and sets of words.

mod hint;
mod words;

pub(crate) use hint::Hinted;
pub(crate) use words::Words;

/// `text`, cut at a character and ended with `…` if it is over `bytes` long.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() > bytes {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    } else {
        text.to_owned()
    }
}

/// `text` without escape sequences or control characters, apart from tabs and line ends.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::new();
    // Line by line, so that an escape sequence that never ends hides only the rest of its line.
    for line in text.replace("\r\n", "\n").split_inclusive(['\n', '\r']) {
        let words =
            anstream::adapter::strip_str(line.trim_end_matches(['\n', '\r'])).flat_map(str::chars);
        plain.extend(words.filter(|c| *c == '\t' || !c.is_control()));
        if line.ends_with(['\n', '\r']) {
            plain.push('\n');
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_is_left_and_no_later_line_is_lost() {
        let text = "\x1b[31mred\x1b[0m\x07\tcell\r\n\x1b]0;cut short\nnext\u{9b}2J\x7f\rlast";
        assert_eq!(plain(text), "red\tcell\n\nnext2J\nlast");
    }
}

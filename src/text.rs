//! Text from other programs, made fit to show.

/// `text`, cut at a character and ended with `…` if it is over `bytes` long.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() > bytes {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    } else {
        text.to_owned()
    }
}

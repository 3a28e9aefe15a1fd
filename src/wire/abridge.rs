//! Cuts the bulk out of very long strings, such as images, so that the parser need not go over it.

/// Stands for each cut. It is valid JSON only inside a string, and there not as part of an escape.
/// So if the abridged text is valid, each cut was within a string, and the whole text is valid too.
pub(super) const CUT: char = '\u{FFFF}';
const BLOCK: usize = 2048;

/// `json` with a [`CUT`] for each long run of plain text, if that leaves under half of it.
pub(super) fn abridge(json: &str) -> Option<String> {
    let mut kept = Vec::new();
    let (mut kept_from, mut cut_bytes) = (0, 0);
    for (index, block) in json.as_bytes().as_chunks::<BLOCK>().0.iter().enumerate() {
        if is_plain(block) {
            let start = json.ceil_char_boundary(index * BLOCK);
            if start > kept_from || kept.is_empty() {
                kept.push(&json[kept_from..start]);
            }
            kept_from = json.ceil_char_boundary((index + 1) * BLOCK);
            cut_bytes += BLOCK;
        }
    }
    (cut_bytes > json.len() / 2).then(|| {
        kept.push(&json[kept_from..]);
        kept.join(CUT.encode_utf8(&mut [0; 4]))
    })
}

/// Whether there is no quote, backslash or control character.
fn is_plain(block: &[u8]) -> bool {
    const EACH_BYTE: u64 = u64::MAX / 0xFF;
    const TOP: u64 = EACH_BYTE * 0x80;
    const NEXT_TWO: u64 = EACH_BYTE * 0x60;
    // Eight bytes at a time: a byte's top bit is left set unless its top three are all clear.
    let words = block.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    memchr::memchr2(b'"', b'\\', block).is_none()
        && words.fold(TOP, |tops, word| {
            tops & (word | ((word & NEXT_TWO) + NEXT_TWO))
        }) == TOP
}

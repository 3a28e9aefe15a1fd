//! Tells credentials from ordinary values, by their names and their forms.

use std::iter;

use crate::text::Words;

/// A name that holds one of these may be that of a credential.
const LABELS: Words = Words("key token secret pass auth credential bearer cookie webhook");
/// These are labels only as whole words: `PATH` holds no token.
const SHORT_LABELS: Words = Words("pat dsn pwd pw jwt sig signature");
/// The value of a name that ends so is a credential even if it is one plain word.
const PASSWORD_LABELS: Words = Words("password passwd passphrase pass pwd secret token apikey");
const SWITCHES: Words = Words("enabled disabled required optional default");
/// No word is this long, so such a run of letters and digits was generated.
const SHORTEST_RANDOM_RUN: usize = 16;

/// The parts of a flag's or a variable's value that are credentials.
pub(super) fn in_value<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut found = in_text(value);
    if is_credential(name, value) {
        // A program may print one part alone, such as a URL's path or a line of a key. Some readers
        // of `.env` files end a value at `#`.
        found.extend(iter::once(value).chain(value.split('#').next()));
        found.extend(parts(value).filter(|part| !is_plain(part)));
    } else {
        found.extend(parts(value).filter(|part| is_random(part)));
    }
    // A connection string has names of its own, as in `host=db password=PASSWORD`.
    let pairs = value.split([' ', ';']).filter_map(|it| it.split_once('='));
    let pairs =
        pairs.filter(|(name, value)| is_name(name) && *name != "key" && is_credential(name, value));
    found.extend(pairs.map(|(_, value)| value));
    found
}

/// The credentials that show by their form: `://user:PASSWORD@`, `?api_key=KEY`, `;Password=PASSWORD`
/// and `Bearer TOKEN`.
pub(super) fn in_text(text: &str) -> Vec<&str> {
    let after = |mark: &'static str| {
        let rests = text.match_indices(mark);
        rests.map(move |(at, _)| &text[at + mark.len()..])
    };
    let logins = after("://").filter_map(|rest| {
        let (login, _) = first_word(rest, "/").rsplit_once('@')?;
        match login.split_once(':') {
            Some((_, password)) => Some(password),
            None => (!is_plain(login)).then_some(login),
        }
    });
    let pairs = after("?").chain(after("&")).chain(after(";"));
    let pairs = pairs.filter_map(|rest| {
        let (name, value) = first_word(rest.trim_start_matches(' '), "?&;)").split_once('=')?;
        is_credential(name, value).then_some(value)
    });
    let tokens = after("Bearer ").map(|rest| first_word(rest, ",;)"));
    // A line of source code has a placeholder or a call there.
    let values = pairs.chain(tokens.filter(|it| !is_plain(it)));
    let found = logins.chain(values.filter(|it| !it.contains('(')));
    found.filter(|it| !it.contains('{')).collect()
}

/// The pieces of a URL, a list or a header.
pub(super) fn parts(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| c.is_whitespace() || "/\\:@?&=,;\"'".contains(c))
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("author_", "");
    let words = name.split(|c: char| !c.is_ascii_alphabetic());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let joined = words.concat();
    let ends_in = |labels: Words| labels.iter().any(|label| joined.ends_with(label));
    let is_label =
        |word: &&str| SHORT_LABELS.has(word) || LABELS.iter().any(|label| word.contains(label));
    if ends_in(PASSWORD_LABELS) || joined == "key" {
        !SWITCHES.has(&value.to_ascii_lowercase())
    } else if words.last().is_some_and(is_label) {
        !is_word(value)
    } else {
        words.iter().any(is_label) && !is_plain(value)
    }
}

fn is_name(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || "_-".contains(c))
}

fn is_plain(value: &str) -> bool {
    value.split(|c: char| !c.is_alphanumeric()).all(is_word)
}

/// Whether `text` is a short number, or a word such as `disabled`, `Bearer`, `JWT` or `oauth2`.
fn is_word(text: &str) -> bool {
    let is_number = text.len() <= 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    let letters = text.strip_suffix(|c: char| c.is_ascii_digit());
    let letters = letters.unwrap_or(text);
    let has_one_case = letters.chars().all(char::is_uppercase)
        || letters.starts_with(char::is_alphabetic)
            && letters.chars().skip(1).all(char::is_lowercase);
    is_number || (has_one_case && text.len() < SHORTEST_RANDOM_RUN)
}

fn is_random(part: &str) -> bool {
    part.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        run.len() >= SHORTEST_RANDOM_RUN
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    })
}

/// The start of `text`, up to a space, a quote or one of `ends`.
fn first_word<'a>(text: &'a str, ends: &str) -> &'a str {
    let is_end = |c: char| c.is_whitespace() || "\"'`<>".contains(c) || ends.contains(c);
    text.split(is_end).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_its_name_or_its_form() {
        for (name, value, secret) in [
            ("DB_PASSWORD", "swordfish", "swordfish"),
            ("--api-key", "lowercase", "lowercase"),
            ("SIGNING_KEY_2", "dev-signing-key", "dev-signing-key"),
            ("GITHUB_PAT", "ghp_a1b2c3", "ghp_a1b2c3"),
            ("SECRET_KEY_BASE", "9f8e7d6c", "9f8e7d6c"),
            ("SENTRY_DSN", "https://a1b2c3d4@o1.example/5", "a1b2c3d4"),
            ("WEBHOOK_URL", "https://h.example/T0/xYzXyZ", "xYzXyZ"),
            ("COOKIE", "theme=dark; sid=a1b2c3", "a1b2c3"),
            ("DB", "Server=db;Password=swordfish;Pooling=1", "swordfish"),
            ("DB", "pg://u:hunter@two@db/x", "hunter@two"),
            ("FEED", "https://a.example/?page=2&api_key=abc123", "abc123"),
            ("DB", "Password=swordfish;Server=db", "swordfish"),
            ("DB", "host=db password=swordfish", "swordfish"),
            ("DB", "mysql://u:ab(cd)ef12@h/x", "ab(cd)ef12"),
            ("DB_PASSWORD", "swordfish#staging", "swordfish"),
            ("PAY", "sk_a1b2c3d4e5f6g7h8", "sk_a1b2c3d4e5f6g7h8"),
        ] {
            assert!(in_value(name, value).contains(&secret), "{name}={value}");
        }
    }

    #[test]
    fn plain_words_and_numbers_are_none() {
        for (name, value) in [
            ("AUTH_MODE", "disabled"),
            ("AUTH_FLOW", "client_credentials"),
            ("USE_AUTH", "oauth2"),
            ("REQUIRE_TOKEN", "Disabled"),
            ("MAX_TOKENS", "100000"),
            ("SORT_KEY", "timestamp"),
            ("TOKEN_URL", "https://login.example.com/oauth2/token"),
            ("GIT_AUTHOR_NAME", "McDonald"),
            ("MODEL", "claude-3-5-sonnet-20241022"),
            ("REMOTE", "ssh://deploy@example.com/app?tab=readme"),
            ("", r#"get(f"https://a.example/?api_key={settings.key}")"#),
        ] {
            assert_eq!(in_value(name, value), [""; 0], "{name}={value}");
        }
    }
}

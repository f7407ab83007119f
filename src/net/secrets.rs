//! Keeps keys and passwords out of everything that is shown or saved.

use crate::settings::{STARS, names_secret};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use url::Url;

/// Secret strings, to be blanked in words that come back from a server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Blanking a shorter string would garble ordinary words, and give it away by doing so.
    const SHORTEST: usize = 6;

    pub fn add(&mut self, secret: &str) {
        if secret.len() >= Self::SHORTEST {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// The values of the variables that are named like secrets.
    pub fn add_from_environment(&mut self) {
        let variables = std::env::vars_os().filter(|(name, _)| names_secret(&name.to_string_lossy()));
        variables.filter_map(|(_, value)| value.into_string().ok()).for_each(|secret| self.add(&secret));
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|secret| self.add(secret));
    }

    pub fn blank(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, STARS);
            }
        }
    }

    /// Takes what can be shown from the front of a stream, and leaves what may be the start of a secret.
    pub fn take_blanked(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let (mut shown, mut at) = (Vec::with_capacity(pending.len()), 0);
        while let rest @ [first, ..] = &pending[at..] {
            let overlaps =
                |secret: &&String| rest.starts_with(secret.as_bytes()) || secret.as_bytes().starts_with(rest);
            match self.0.iter().find(overlaps) {
                Some(secret) if secret.len() > rest.len() => break,
                Some(secret) => (_, at) = (shown.extend(STARS.bytes()), at + secret.len()),
                None => (_, at) = (shown.push(*first), at + 1),
            }
        }
        pending.drain(..at);
        shown
    }

    /// A shell command with stars for its URLs' passwords and for values that are named like secrets, which it keeps.
    pub fn hide_in_command(&mut self, command: &str) -> String {
        let (mut shown, mut rest) = (String::new(), command);
        while !rest.is_empty() {
            let length = rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).unwrap_or(rest.len());
            let (name, after) = rest.split_at(rest.ceil_char_boundary(length.max(1)));
            (shown, rest) = (shown + name, after);
            while let Some(value) = secret_after(name, rest) {
                self.add(&rest[value.clone()]);
                shown.extend([&rest[..value.start], STARS]);
                rest = &rest[value.end..];
                // A flag may take several.
                if !name.starts_with('-') || !rest.starts_with(' ') {
                    break;
                }
            }
        }
        shown
    }
}

/// Where the secret is in the text that follows a name: that of a flag, a variable, a JSON member, or a URL's scheme.
fn secret_after(name: &str, text: &str) -> Option<Range<usize>> {
    let up_to =
        |start: usize, ends: &str| start..text[start..].find(|c| ends.contains(c)).map_or(text.len(), |at| start + at);
    if text.starts_with("://") {
        let authority = up_to(3, "/ \n'\"");
        let credentials = text[authority].rsplit_once('@')?.0;
        return Some(3 + credentials.find(':')? + 1..3 + credentials.len());
    }
    let is_scheme = |word: &str| ["Bearer", "Basic"].contains(&word);
    let assigned = text.trim_start_matches(['\\', '"']).strip_prefix(['=', ':']).filter(|_| names_secret(name));
    let follows = text.strip_prefix(' ').filter(|_| is_scheme(name) || (name.starts_with('-') && names_secret(name)));
    let value = assigned.or(follows)?.trim_start_matches([' ', '\\']);
    let start = text.len() - value.len();
    let range = match value.chars().next()? {
        '"' => up_to(start + 1, "\"\\"),
        '\'' => up_to(start + 1, "'"),
        '-' if assigned.is_none() => return None,
        _ => up_to(start, " \t\n;&|<>),}'\"\\"),
    };
    let value = &text[range.clone()];
    (!value.is_empty() && !value.starts_with('$') && !is_scheme(value.split(' ').next()?)).then_some(range)
}

/// The URL without its user, password and query values.
pub fn shown_url(url: &Url) -> String {
    let query: Vec<String> = url.query_pairs().map(|(name, _)| format!("{name}={STARS}")).collect();
    let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
    format!("{}://{place}{}{}", url.scheme(), if query.is_empty() { "" } else { "?" }, query.join("&"))
}

/// The same for text that is not a valid URL.
pub fn shown_text(text: &str) -> String {
    let text = text.rsplit_once('@').map_or_else(|| text.to_owned(), |(_, place)| format!("{STARS}@{place}"));
    text.split_once('?').map_or_else(|| text.clone(), |(place, _)| format!("{place}?{STARS}"))
}

/// The value of a Basic authorization header, if the URL has a user or password.
pub fn basic_credentials(url: &Url, secrets: &mut Secrets) -> Option<String> {
    use base64::Engine;
    let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy();
    let (user, password) = (decode(url.username()), decode(url.password().unwrap_or_default()));
    if user.is_empty() && password.is_empty() {
        return None;
    }
    let encoded = base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"));
    secrets.add(if password.is_empty() { &user } else { &password });
    secrets.add(&encoded);
    Some(format!("Basic {encoded}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_secrets_are_starred_in_it_and_in_its_output_at_any_split() {
        let mut secrets = Secrets::default();
        let command =
            "HF_TOKEN='hf_abcdef' run --api-key k1 second-key --max-tokens 5 --hf-token=t --x http://me:hunter22@h";
        assert_eq!(
            secrets.hide_in_command(command),
            "HF_TOKEN='***' run --api-key *** *** --max-tokens 5 --hf-token=*** --x http://me:***@h"
        );
        for (command, shown) in [
            (
                r#"DB_PASSWORD="correct horse" A_KEY=sk-1;echo $A_KEY B_KEY=$B"#,
                r#"DB_PASSWORD="***" A_KEY=***;echo $A_KEY B_KEY=$B"#,
            ),
            (
                r#"--config '{"api_key": "sk-2","n":1}' "{\"key\":\"é\"}""#,
                r#"--config '{"api_key": "***","n":1}' "{\"key\":\"***\"}""#,
            ),
            (
                "-H 'Authorization: Bearer sk-3' --api-key k; next http://h:1/a@b",
                "-H 'Authorization: Bearer ***' --api-key ***; next http://h:1/a@b",
            ),
        ] {
            assert_eq!(secrets.hide_in_command(command), shown);
        }
        let output = b"hf_abc hf_abcdef \xff second-key hunter22.";
        for split in 0..output.len() {
            let (mut pending, mut shown) = (Vec::new(), Vec::new());
            for part in [&output[..split], &output[split..]] {
                pending.extend(part);
                shown.extend(secrets.take_blanked(&mut pending));
            }
            assert_eq!(shown, b"hf_abc *** \xff *** ***.");
        }
    }
}

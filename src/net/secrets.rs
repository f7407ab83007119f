//! Keeps keys and passwords out of everything that is shown or saved.

use crate::settings::names_secret;
use serde::{Deserialize, Serialize};
use url::Url;

const STARS: &str = "***";

/// Secret strings, to be blanked in words that come back from a server.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
        let mut follows_name = false;
        let hide = |piece: &str| {
            let word = piece.trim().trim_matches(['\'', '"']);
            let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let password =
                [word].into_iter().chain(value).find_map(|text| Some(Url::parse(text).ok()?.password()?.to_owned()));
            let is_value = follows_name && !word.starts_with('-');
            follows_name = is_value || (word.starts_with('-') && value.is_none() && names_secret(name));
            let named = if is_value { Some(word) } else { value.filter(|_| names_secret(name)) };
            let secret = named.map(|value| value.trim_matches(['\'', '"', ';'])).or(password.as_deref());
            secret.filter(|secret| !secret.is_empty()).map_or_else(
                || piece.to_owned(),
                |secret| {
                    self.add(secret);
                    piece
                        .rsplit_once(secret)
                        .map_or_else(|| format!("{STARS} "), |(before, after)| [before, STARS, after].concat())
                },
            )
        };
        command.split_inclusive(char::is_whitespace).map(hide).collect()
    }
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

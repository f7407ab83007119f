//! Keeps keys and passwords out of everything that is shown or saved.

use crate::settings::{STARS, TargetSettings, looks_secret, names_secret};
use crate::words::printable;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use url::Url;

const SHORTEST_TOKEN_AS_USER: usize = 16;

/// Secret strings, to be blanked in words that come back from a server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Blanking a shorter string would garble ordinary words, and give it away by doing so.
    const SHORTEST: usize = 6;

    /// The start of a secret is blanked too from this length on, and at the very end of a text from the second.
    const SHORTEST_START: usize = 12;
    const SHORTEST_CUT_START: usize = 4;
    /// What a variable with a secret's name may hold in place of one.
    const SETTINGS: [&str; 5] = ["enabled", "disabled", "required", "optional", "default"];

    /// Those of the environment and of all the settings.
    pub fn of(target: &TargetSettings) -> Self {
        let mut secrets = Self::default();
        secrets.add_from_environment();
        target.api_key.iter().chain(&target.other_secrets).for_each(|secret| secrets.add_with_parts(&secret.0));
        let texts = target.texts_with_secrets.iter().chain(&target.header);
        texts.for_each(|text| _ = secrets.hide_in_command(&text.0));
        secrets
    }

    /// Also as it would stand in JSON, in a URL or on one line, and each of its lines.
    pub fn add(&mut self, secret: &str) {
        let in_json = serde_json::to_string(secret).unwrap_or_default();
        let decoded = percent_encoding::percent_decode_str(secret).decode_utf8_lossy();
        let forms = [secret, &in_json[1..in_json.len() - 1], &decoded, &printable(secret)];
        for form in forms.into_iter().chain(secret.lines().map(str::trim)) {
            let is_setting = Self::SETTINGS.iter().any(|setting| setting.eq_ignore_ascii_case(form));
            if form.len() >= Self::SHORTEST && !is_setting && !self.0.iter().any(|known| known == form) {
                self.0.push(form.to_owned());
            }
        }
        self.0.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
    }

    /// Such as the password of a URL, which may be repeated without the rest.
    fn add_with_parts(&mut self, secret: &str) {
        self.add(secret);
        self.hide_in_command(secret);
    }

    /// The values of the variables that are named like secrets, and any secrets within the others.
    pub fn add_from_environment(&mut self) {
        for (name, value) in std::env::vars_os() {
            let value = value.to_string_lossy();
            if names_secret(&name.to_string_lossy()) || value.contains("PRIVATE KEY-----") {
                self.add_with_parts(&value);
            } else if !name.as_encoded_bytes().starts_with(b"BASH_FUNC_") {
                self.hide_in_command(&value);
            }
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

    /// For words from a server, which it or we may have cut off in the middle of a secret.
    pub fn blank_quoted(&self, text: &mut String) {
        if !self.0.is_empty() {
            let mut pending = std::mem::take(text).into_bytes();
            let shown = [self.take_blanked(&mut pending), Self::last_words(&pending).to_vec()].concat();
            *text = String::from_utf8_lossy(&shown).into_owned();
        }
    }

    /// Takes what can be shown from the front of a stream, and leaves what may be the start of a secret.
    pub fn take_blanked(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let mut shown = Vec::with_capacity(pending.len());
        let mut at = 0;
        while let rest @ [first, ..] = &pending[at..] {
            let mut hidden = 0;
            let mut may_go_on = false;
            for secret in self.0.iter().filter(|secret| secret.as_bytes()[0] == *first) {
                let common = secret.bytes().zip(rest).take_while(|(one, other)| one == *other).count();
                may_go_on |= common == rest.len() && common < secret.len();
                // Many harmless addresses and paths start as a secret one does.
                let is_telling = common >= Self::SHORTEST_START && !secret.contains("://") && *first != b'/';
                hidden = hidden.max(if common == secret.len() || is_telling { common } else { 0 });
            }
            match hidden {
                _ if may_go_on => break,
                0 => shown.push(*first),
                _ => shown.extend(STARS.bytes()),
            }
            at += hidden.max(1);
        }
        pending.drain(..at);
        shown
    }

    /// What is shown of the bytes that were left at a stream's end.
    pub fn last_words(pending: &[u8]) -> &[u8] {
        if pending.len() < Self::SHORTEST_CUT_START { pending } else { STARS.as_bytes() }
    }

    /// A shell command with stars for its secrets, which it keeps.
    pub fn hide_in_command(&mut self, command: &str) -> String {
        let mut shown = String::new();
        let mut rest = command;
        while !rest.is_empty() {
            let length = rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).unwrap_or(rest.len());
            let (name, after) = rest.split_at(rest.ceil_char_boundary(length.max(1)));
            if looks_secret(name) {
                self.add(name);
            }
            shown += if looks_secret(name) { STARS } else { name };
            rest = after;
            while let Some(value) = secret_after(name, rest) {
                // It may be a list.
                let parts = rest[value.clone()].split(['"', '\'', '\\']).chain([&rest[value.clone()]]);
                parts.for_each(|part| self.add(part));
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
        // With no password, a long user's name is a token.
        let start =
            credentials.find(':').map(|colon| colon + 1).or((credentials.len() >= SHORTEST_TOKEN_AS_USER).then_some(0));
        return Some(3 + start?..3 + credentials.len());
    }
    // As curl takes a user and a password.
    if let Some(user) = text.strip_prefix([' ', '=']).filter(|_| ["-u", "--user", "--proxy-user"].contains(&name)) {
        let user = user.trim_start_matches(['\'', '"']);
        let start = text.len() - user.len();
        let colon = user.split(' ').next()?.find(':')?;
        let password = up_to(start + colon + 1, " \t\n;&|'\"");
        let is_ids = user.starts_with(|c: char| c.is_ascii_digit());
        return Some(password).filter(|range| !range.is_empty() && !is_ids && !text[range.clone()].starts_with('$'));
    }
    let is_scheme = |word: &str| ["Bearer", "Basic"].contains(&word);
    let assigned = text.trim_start_matches(['\\', '"']).strip_prefix(['=', ':']).filter(|_| names_secret(name));
    let follows = text.strip_prefix(' ').filter(|_| is_scheme(name) || (name.starts_with('-') && names_secret(name)));
    let value = assigned.or(follows)?.trim_start_matches([' ', '\\']);
    let start = text.len() - value.len();
    let range = match value.chars().next()? {
        '"' => up_to(start + 1, "\"\\"),
        '\'' => up_to(start + 1, "'"),
        '[' => up_to(start + 1, "]"),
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
    let user = decode(url.username());
    let password = decode(url.password().unwrap_or_default());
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
            (
                "curl -u 'bob:pw' x; docker run -u 1000:1000; python -u a.py",
                "curl -u 'bob:***' x; docker run -u 1000:1000; python -u a.py",
            ),
        ] {
            assert_eq!(secrets.hide_in_command(command), shown);
        }
        assert_eq!(
            secrets.hide_in_command(r#"{"api_keys":["first-1","second-2"],"n":1}"#),
            r#"{"api_keys":[***],"n":1}"#
        );
        let output = b"hf_abc hf_abcdef \xff second-key hunter22.";
        for split in 0..output.len() {
            let mut pending = Vec::new();
            let mut shown = Vec::new();
            for part in [&output[..split], &output[split..]] {
                pending.extend(part);
                shown.extend(secrets.take_blanked(&mut pending));
            }
            assert_eq!(shown, b"hf_abc *** \xff *** ***.");
        }
    }

    #[test]
    fn a_secret_that_is_cut_off_or_escaped_is_blanked_too() {
        let mut secrets = Secrets::default();
        ["sk-0123456789abcdefgh", "two\"words\n and lines"].iter().for_each(|secret| secrets.add(secret));
        for (said, shown) in [
            ("bad key sk-0123", "bad key ***"),
            ("bad key sk-0123456789a... (cut)", "bad key ***... (cut)"),
            ("no key in this task", "no key in this task"),
            (r#"{"got":"two\"words\n and lines"}"#, r#"{"got":"***"}"#),
        ] {
            let mut text = said.to_owned();
            secrets.blank_quoted(&mut text);
            assert_eq!(text, shown);
        }
    }
}

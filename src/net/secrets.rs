//! Keeps keys and passwords out of everything that is shown or saved.

use url::Url;

const STARS: &str = "***";

/// Secret strings, to be blanked in words that come back from a server.
#[derive(Debug, Clone, Default)]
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

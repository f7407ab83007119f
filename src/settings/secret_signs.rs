//! How a secret is known: by its name, or else by its looks.

/// Anywhere in a name, also joined to other words as in `PGPASSWORD`.
const SURE_PARTS: &str = "secret password passwd passphrase credential authorization apikey cookie";
/// As a name's last word.
const LAST_WORDS: &str = "pass pwd pw auth creds pat sas sig signature bearer jwt dsn webhook";
/// Before "key" or "token", these make it a secret wherever it stands, and in the plural too.
const KINDS_OF_KEY: &str = "api access auth bearer private refresh session license hf hub github gh";
/// Before "token", these make it a model's.
const KINDS_OF_MODEL_TOKEN: &str = "per eos bos pad unk sep mask";
/// As a name's last word, these say that it is only about a secret.
const NOT_THE_SECRET: &str = "file path dir directory name helper type mode length";
/// These only say which of several it is.
const WHICH_ONE: &str = "prod production staging dev test ci old new backup";
/// How services start their keys.
const KEY_STARTS: &str = "sk- hf_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- nvapi- gsk_ pypi- AKIA AIza eyJ";
const SHORTEST_KEY: usize = 20;
/// Longer words are data, such as an image.
const LONGEST_KEY: usize = 2_048;
/// In random text, over half of all neighbours differ in being a capital, a small letter or a digit.
const LEAST_RANDOM_SHARE: f64 = 0.45;

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|one| one == word)
}

/// Whether a member, flag or variable of this name is likely to hold a secret.
pub fn names_secret(name: &str) -> bool {
    // In camelCase, a capital starts a word.
    let parts = name.as_bytes().chunk_by(|one, next| !(one.is_ascii_lowercase() && next.is_ascii_uppercase()));
    let lower = Vec::from_iter(parts.map(String::from_utf8_lossy)).join("_").to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphabetic());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty() && !is_among(word, WHICH_ONE)));
    let is_key = |word: &str| is_among(word, "key keys token tokens");
    match words[..] {
        // The shell's own, for the current folder.
        [] | ["pwd"] if name != "pwd" => false,
        [.., last] if is_among(last, NOT_THE_SECRET) => false,
        [.., kind, "token"] if is_among(kind, KINDS_OF_MODEL_TOKEN) => false,
        [.., last] if last.ends_with("key") || last.ends_with("token") || is_among(last, LAST_WORDS) => true,
        _ => {
            SURE_PARTS.split(' ').any(|part| lower.contains(part))
                || words.array_windows().any(|[kind, word]| is_among(kind, KINDS_OF_KEY) && is_key(word))
        }
    }
}

/// Whether a word of letters, digits, `-` and `_` is a key under any name.
pub fn looks_secret(word: &str) -> bool {
    let kind = |byte: u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let is_random = |part: &str| {
        let changes = part.as_bytes().array_windows().filter(|&&[one, next]| kind(one) != kind(next)).count();
        let has_both_cases = part.contains(char::is_uppercase) && part.contains(char::is_lowercase);
        part.len() >= SHORTEST_KEY && has_both_cases && changes as f64 >= part.len() as f64 * LEAST_RANDOM_SHARE
    };
    // A name such as hf_model_cache_folder has no long part.
    let has_start = KEY_STARTS.split(' ').any(|start| word.starts_with(start))
        && word.split(['-', '_']).any(|part| part.len() >= SHORTEST_KEY - 4);
    (SHORTEST_KEY..=LONGEST_KEY).contains(&word.len()) && (has_start || word.split(['-', '_']).any(is_random))
}

/// Whether a value has such a word in it, a private key, a URL with a password, or a flag or query with a secret's name.
pub fn holds_secret(text: &str) -> bool {
    let has_password = |after_scheme: &str| {
        let authority = after_scheme.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    };
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    let names_one = |part: &str| match part.split_once('=') {
        Some((name, value)) => names_secret(name) && !value.is_empty(),
        None => part == "Bearer" || (part.starts_with("--") && names_secret(part)),
    };
    text.contains("PRIVATE KEY-----")
        || text.split([' ', '?', '&', ';']).any(names_one)
        || text.split("://").skip(1).any(has_password)
        || (text.len() <= LONGEST_KEY && words.any(looks_secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_known_by_their_usual_names_and_a_models_tokens_are_not() {
        let secrets = "WHISPER_TOKEN DB_PASSWD PGPASSWORD MYSQL_PWD CLOUD_CREDENTIALS developer_token api_keys \
                       API_KEY_PROD HF_TOKEN_2 token_prod accessTokens --auth AWS_SECRET_ACCESS_KEY SMTP_PASS Cookie client_secret_v2";
        secrets.split_whitespace().for_each(|name| assert!(names_secret(name), "{name}"));
        let others = "max_tokens --ms-per-token eos_token stop_token_ids --max-num-batched-tokens pass_config PWD OLDPWD \
                      SSH_AUTH_SOCK --tokenizer PASSWORD_FILE --token-budget KEY_CACHE_DTYPE bypass author";
        others.split_whitespace().for_each(|name| assert!(!names_secret(name), "{name}"));
    }

    #[test]
    fn a_key_is_known_by_its_looks_and_a_models_name_is_not() {
        for text in [
            "hf_abcdefghijklmnopqrstuvwxyz",
            "x q7Zr2LmP0aKc9WvB3nYtE5uH",
            "redis://:pw@h",
            "run --api-key k",
            "http://h/x?a=1&token=t",
            "sk-proj-0123456789abcdef0123",
        ] {
            assert!(holds_secret(text), "{text}");
        }
        let others = "Qwen2VLForConditionalGeneration Meta-Llama-3.1-405B-Instruct-FP8 hf_model_cache_folder_name \
                      f610bff0123456789abcdef0123456789abcdef0 http://h:80/a@b DeepseekV3ForCausalLMNextN";
        others.split_whitespace().for_each(|text| assert!(!holds_secret(text), "{text}"));
    }
}

//! A text brought to a length in tokens, with a tokenizer that can only count.

use super::context::Context;
use crate::error::Result;

/// A start of the text that has this many tokens, or else the longest that has fewer.
pub fn cut(context: &Context, mut text: String, tokens: u32) -> Result<String> {
    // Each is a length in bytes, and its count.
    let mut too_long = (text.len(), context.count(&text, true)?);
    if too_long.1 <= tokens {
        return Ok(text);
    }
    let mut fits = (0, 0);
    // A guess by proportion is mostly right at once. Halving in between bounds the tries where it is not.
    for guesses in [true, true, false].into_iter().cycle() {
        let span = too_long.0 - fits.0;
        if span <= 1 || fits.1 == tokens {
            break;
        }
        let share = if guesses { f64::from(tokens - fits.1) / f64::from(too_long.1 - fits.1) } else { 0.5 };
        let length = fits.0 + ((span as f64 * share) as usize).clamp(1, span - 1);
        let tried = (length, context.count(&text[..text.floor_char_boundary(length)], true)?);
        if tried.1 <= tokens {
            fits = tried;
        } else {
            too_long = tried;
        }
    }
    text.truncate(text.floor_char_boundary(fits.0));
    Ok(text)
}

/// The text over and over, to that length. It must not be blank.
pub fn repeated(context: &Context, text: &str, tokens: u32) -> Result<String> {
    let once = format!("{} ", text.trim());
    // A space between two copies is seldom a token of its own.
    let tokens_in_one = context.count(text.trim(), false)?.max(1);
    let mut copies = (tokens / tokens_in_one + 1) as usize;
    // The first word of a text may take more tokens than it does after a space.
    if context.count(&once.repeat(copies), true)? < tokens {
        copies *= tokens_in_one.min(8) as usize + 1;
    }
    cut(context, once.repeat(copies), tokens)
}

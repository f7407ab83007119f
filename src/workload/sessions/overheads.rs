//! What a chat template adds to a prompt. Made-up messages are that much shorter, so prompts keep their recorded lengths.

/// In tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Overheads {
    /// Of a prompt's first message, with all that stands before it and after the last.
    pub opening_user: u32,
    /// `None` where the template takes no such message.
    pub opening_system: Option<u32>,
    pub user: u32,
    pub assistant: u32,
    /// Of a tool's result, with the call before it. `None` where they are not to be sent as such.
    pub tool: Option<u32>,
}

impl Overheads {
    /// Those of the common templates, for when the model's own is not known.
    pub const USUAL: Self = Self { opening_user: 8, opening_system: Some(8), user: 5, assistant: 5, tool: Some(24) };

    /// For completions, where messages simply follow each other.
    pub fn of_plain_text(special_tokens: u32) -> Self {
        Self { opening_user: special_tokens, opening_system: Some(special_tokens), user: 0, assistant: 0, tool: None }
    }

    /// `count` gives the tokens of a prompt whose messages have these roles and one token each, or `None` if the
    /// template refuses it.
    pub fn measured(count: impl Fn(&[&str]) -> Option<u32>) -> Option<Self> {
        let added = |roles: &[&str]| count(roles)?.checked_sub(roles.len() as u32);
        // Some templates treat a prompt's last exchange apart, so each prompt that is compared has one.
        let of_exchange = |answer: &str| {
            let one = added(&["user", "assistant", answer])?;
            let three = added(&["user", "assistant", answer, "assistant", answer, "assistant", answer])?;
            Some(three.checked_sub(one)? / 2)
        };
        let exchange = of_exchange("user")?;
        let assistant = exchange / 2;
        let user = exchange - assistant;
        Some(Self {
            opening_user: added(&["user"])?,
            opening_system: added(&["system", "user"]).map(|both| both.saturating_sub(user)),
            user,
            assistant,
            tool: of_exchange("tool").map(|both| both.saturating_sub(assistant)),
        })
    }
}

//! Server-sent events, for input that is cut anywhere.

pub const LONGEST_EVENT: usize = 16 << 20;

pub struct Event<'a> {
    pub data: &'a [u8],
    /// The server marked it as an error outside of its data.
    pub is_error: bool,
}

pub struct EventTooLong;

#[derive(Default)]
pub struct EventParser {
    line: Vec<u8>,
    data: Vec<u8>,
    is_error: bool,
    /// `data` holds an event that was handed out.
    delivered: bool,
    after_carriage_return: bool,
}

impl EventParser {
    /// Takes the next event off the front of `input`; `None` when it needs more.
    pub fn next<'a, 'input: 'a>(&'a mut self, input: &mut &'input [u8]) -> Result<Option<Event<'a>>, EventTooLong> {
        self.forget_delivered();
        if self.line.is_empty()
            && !self.has_event()
            && let Some((data, rest)) = split_off_single_line_event(input)
        {
            self.after_carriage_return = false;
            *input = rest;
            return Ok(Some(Event { data, is_error: false }));
        }
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (part, rest) = input.split_at(end.unwrap_or(input.len()));
            if self.data.len() + self.line.len() + part.len() > LONGEST_EVENT {
                return Err(EventTooLong);
            }
            let Some((&terminator, rest)) = rest.split_first() else {
                self.line.extend_from_slice(std::mem::take(input));
                break;
            };
            self.after_carriage_return = terminator == b'\r';
            *input = rest;
            if !self.line.is_empty() {
                self.line.extend_from_slice(part);
                self.read_held_line();
            } else if !part.is_empty() {
                self.read_field(part);
            } else if self.has_event() {
                return Ok(Some(self.deliver()));
            }
        }
        Ok(None)
    }

    /// The event that the body ended in, for servers that leave out the last blank line.
    pub fn unterminated(&mut self) -> Option<Event<'_>> {
        self.forget_delivered();
        self.read_held_line();
        self.has_event().then(|| self.deliver())
    }

    pub fn is_between_events(&self) -> bool {
        self.line.is_empty() && (self.delivered || self.data.is_empty())
    }

    fn has_event(&self) -> bool {
        !self.data.is_empty() || self.is_error
    }

    fn deliver(&mut self) -> Event<'_> {
        self.delivered = true;
        Event { data: self.data.trim_ascii(), is_error: self.is_error }
    }

    fn forget_delivered(&mut self) {
        if std::mem::take(&mut self.delivered) {
            self.data.clear();
            self.is_error = false;
        }
    }

    fn read_held_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        self.read_field(&line);
        line.clear();
        self.line = line;
    }

    fn read_field(&mut self, line: &[u8]) {
        let value = if let Some(value) = line.strip_prefix(b"data:") {
            value
        } else if let Some(value) = line.strip_prefix(b"error:").or(line.starts_with(b"{").then_some(line)) {
            // Older llama.cpp has an `error` field; some gateways break off with a bare JSON error.
            self.is_error = true;
            value
        } else {
            self.is_error |= line.strip_prefix(b"event:").is_some_and(|name| name.trim_ascii() == b"error");
            return;
        };
        self.data.extend_from_slice(value);
        self.data.push(b'\n');
    }
}

/// The usual event, perhaps after its name, which needs no copy when it has come whole.
fn split_off_single_line_event(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let unnamed = match input.strip_prefix(b"event:") {
        Some(named) => {
            let (name, rest) = named.split_at(memchr::memchr2(b'\n', b'\r', named)?);
            rest.strip_prefix(b"\n").filter(|_| name.trim_ascii() != b"error")?
        }
        None => input,
    };
    let value = unnamed.strip_prefix(b"data:")?;
    let (data, rest) = value.split_at(memchr::memchr2(b'\n', b'\r', value)?);
    (input.len() <= LONGEST_EVENT).then_some((data.trim_ascii(), rest.strip_prefix(b"\n\n")?))
}

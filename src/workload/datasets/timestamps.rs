//! A trace's times: numbers, or dates in whichever spelling fits all of its rows.

use crate::record::Column;
use crate::workload::files::decimal;
use jiff::fmt::strtime;
use serde_json::Value;

const DATES: [&str; 17] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%m-%d-%Y",
    "%d-%m-%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%b %d %Y",
    "%a %d %b %Y",
];
const TIMES: [&str; 3] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H%M%S%.f"];
const ZONES: [&str; 3] = ["", "%:z", "%z"];
/// It is a number too, and wins over that reading when every row fits it.
const COMPACT: &str = "%Y%m%d%H%M%S%.f";
const COMPACT_DIGITS: usize = 14;
/// A year with two digits fits `%Y` too, as one long ago.
const EARLIEST_YEAR: i16 = 1900;

/// One way to read the times, and what it gives for the rows so far.
struct Reading {
    /// `None` for numbers.
    format: Option<String>,
    nanos: WideColumn,
}

pub struct Timestamps {
    given_format: Option<String>,
    /// Those that fit every row so far.
    readings: Vec<Reading>,
    rows: usize,
}

/// In billionths of their unit, which for dates is the second.
pub struct Times {
    pub nanos: WideColumn,
    pub are_dates: bool,
}

/// The upper and the lower halves of each number.
#[derive(Default)]
pub struct WideColumn([Column<u64>; 2]);

impl WideColumn {
    pub fn push(&mut self, number: i128) {
        self.0[0].push((number >> 64) as u64);
        self.0[1].push(number as u64);
    }

    pub fn get(&self, place: usize) -> i128 {
        i128::from(self.0[0].get(place)) << 64 | i128::from(self.0[1].get(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = i128> {
        (0..self.0[0].len()).map(|place| self.get(place))
    }
}

impl Timestamps {
    pub fn new(given_format: Option<&str>) -> Self {
        let with_zones = |text: String| ZONES.map(|zone| format!("{text}{zone}"));
        let usual = DATES.iter().flat_map(|date| TIMES.map(|time| format!("{date} {time}")));
        let with_full_names =
            usual.flat_map(|text| [text.contains("%b").then(|| text.replace("%b", "%B")), Some(text)]).flatten();
        let formats: Vec<Option<String>> = match given_format {
            Some(format) => vec![Some(format.into())],
            None => {
                [Some(COMPACT.into()), None].into_iter().chain(with_full_names.flat_map(with_zones).map(Some)).collect()
            }
        };
        let readings = formats.into_iter().map(|format| Reading { format, nanos: WideColumn::default() }).collect();
        Self { given_format: given_format.map(Into::into), readings, rows: 0 }
    }

    pub fn add(&mut self, cell: &Value) -> Result<(), String> {
        let number = number(cell);
        let text = cell.as_str().map_or_else(|| cell.to_string(), |text| text.trim().to_owned());
        let text = if self.given_format.is_some() || number.is_ok() { text } else { plainly(&text) };
        let takes_dates = self.given_format.is_some() || number.is_err();
        self.readings.retain_mut(|reading| {
            let nanos = match &reading.format {
                None => number.as_ref().ok().copied(),
                Some(format) if format == COMPACT && self.given_format.is_none() => date(format, &text)
                    .filter(|_| text.split('.').next().is_some_and(|whole| whole.len() == COMPACT_DIGITS)),
                Some(format) => date(format, &text).filter(|_| takes_dates),
            };
            nanos.map(|nanos| reading.nanos.push(nanos)).is_some()
        });
        self.rows += 1;
        match (self.readings.is_empty(), number) {
            (false, _) => Ok(()),
            (true, Err(why)) if why.contains("may mean") => Err(why),
            _ if self.given_format.is_some() => Err(format!("{cell} does not fit --timed-trace-date-format")),
            _ if self.rows > 1 => Err(format!("the time {cell} is not written as the earlier ones are")),
            _ => Err(format!(
                "{cell} is not a number, or a date with a time in seconds; say how to read it with --timed-trace-date-format"
            )),
        }
    }

    /// Spellings that give the same gaps are as good as one. The error has the first row at which two differ.
    pub fn finish(mut self) -> Result<Times, (usize, String)> {
        if self.readings.first().is_some_and(|first| first.format.as_deref() == Some(COMPACT)) {
            self.readings.truncate(1);
        }
        let Some((first, others)) = self.readings.split_first() else {
            return Ok(Times { nanos: WideColumn::default(), are_dates: false });
        };
        for other in others {
            let mut leads = first.nanos.iter().zip(other.nanos.iter()).map(|(one, two)| one - two);
            let at_first = leads.next();
            if let Some(row) = leads.position(|lead| Some(lead) != at_first).map(|later| later + 1) {
                let [one, two] = [first, other].map(|reading| reading.format.as_deref().unwrap_or_default());
                return Err((
                    row,
                    format!("the day and the month are ambiguous; give --timed-trace-date-format '{one}' or '{two}'"),
                ));
            }
        }
        let Reading { format, nanos } = self.readings.swap_remove(0);
        Ok(Times { nanos, are_dates: format.is_some() })
    }
}

/// Whole numbers stay exact, as nanoseconds since 1970 must.
fn number(cell: &Value) -> Result<i128, String> {
    let whole = cell.as_i64().or_else(|| cell.as_str()?.trim().parse().ok());
    whole.map_or_else(
        || decimal(cell).map(|number| (number.clamp(-1e19, 1e19) * 1e9).round() as i128),
        |whole| Ok(i128::from(whole) * 1_000_000_000),
    )
}

/// Without the differences that do not change a date's meaning.
fn plainly(text: &str) -> String {
    let text = ["Z", "z", " UTC", " GMT"].iter().find_map(|zone| text.strip_suffix(zone)).unwrap_or(text);
    let (chars, mut plain): (Vec<char>, _) = (text.chars().collect(), String::new());
    for (at, &char) in chars.iter().enumerate() {
        let between_digits =
            at > 0 && chars[at - 1].is_ascii_digit() && chars.get(at + 1).is_some_and(char::is_ascii_digit);
        plain.push(match char {
            'T' | 't' | '_' if between_digits => ' ',
            ',' if between_digits && chars[..at].contains(&':') => '.',
            ',' => ' ',
            other => other,
        });
    }
    plain.split_whitespace().collect::<Vec<_>>().join(" ").replace(" +", "+").replace(" -", "-")
}

/// A date with no zone is taken as UTC, which has no jumps.
fn date(format: &str, text: &str) -> Option<i128> {
    let parsed = strtime::parse(format, text).ok().filter(|parsed| parsed.year() >= Some(EARLIEST_YEAR))?;
    let moment = parsed.offset().unwrap_or(jiff::tz::Offset::UTC).to_timestamp(parsed.to_datetime().ok()?);
    Some(moment.ok()?.as_nanosecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap_ms(format: Option<&str>, cells: [&str; 2]) -> Result<i128, String> {
        let mut times = Timestamps::new(format);
        cells.iter().try_for_each(|cell| times.add(&(*cell).into()))?;
        let nanos = Vec::from_iter(times.finish().map_err(|(_, why)| why)?.nanos.iter());
        Ok((nanos[1] - nanos[0]) / 1_000_000)
    }

    #[test]
    fn every_spelling_gives_the_same_gap() {
        for cells in [
            ["2023-11-16 23:59:59.5000000", "2023-11-17 00:00:01"],
            ["2023-11-16T23:59:59.5Z", "2023-11-17T00:00:01Z"],
            ["2023-11-16 23:59:59.5+00:00", "2023-11-17 01:00:01+01:00"],
            ["2023/11/16 23:59:59.500 UTC", "2023/11/17 0:00:01 UTC"],
            ["11/16/2023 11:59:59.5 PM", "11/17/2023 12:00:01 AM"],
            ["16/11/23 23:59:59.5", "17/11/23 00:00:01"],
            ["1/2/2023 10:00:59.5", "1/2/2023 10:01:01"],
            ["16.11.2023, 23:59:59,5", "17.11.2023, 00:00:01"],
            ["Nov 16, 2023 23:59:59.5", "Nov 17, 2023 00:00:01"],
            ["16 November 2023 23:59:59.5", "17 November 2023 00:00:01"],
            ["16-Nov-23 23:59:59.5", "17-Nov-23 00:00:01"],
            ["20231116T235959.5", "20231117T000001"],
            ["20231116235959.5", "20231117000001"],
            ["1700179199.5", "1700179201"],
            ["0,5", "2"],
            ["-1", "0.5"],
        ] {
            assert_eq!(gap_ms(None, cells), Ok(1500), "{cells:?}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_has_lost_its_seconds_is_refused() {
        let across_midnight = ["01/02/2024 23:59:59", "02/02/2024 00:00:01"];
        assert!(gap_ms(None, across_midnight).unwrap_err().contains("ambiguous"));
        assert_eq!(gap_ms(Some("%d/%m/%Y %H:%M:%S"), across_midnight), Ok(2000));
        for cells in [
            ["11/16/2023 18:15"; 2],
            ["2023-11-16 18:15"; 2],
            ["15:46.7"; 2],
            ["2023-11-16"; 2],
            ["2023-11-16 18:15:46", "5"],
        ] {
            assert!(gap_ms(None, cells).is_err(), "{cells:?}");
        }
    }
}

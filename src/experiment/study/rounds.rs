//! Two servers in turn, so that the machine's drift is the same for both.

use super::{Changes, Study, forecast, set, time_words};
use crate::error::{Error, Result, counted, require};
use crate::experiment::planning::fresh_number;
use crate::net::Route;
use crate::report::{Comparison, Measured, Trust};
use crate::settings::{CompareFlags, PORT_MARK};

const SIDES: [&str; 2] = ["A", "B"];

fn is_url(side: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| side.starts_with(scheme))
}

/// Whether a side of `compare` is to be measured, rather than read.
pub fn is_server(side: &str) -> bool {
    is_url(side) || side.contains(PORT_MARK)
}

impl Study<'_> {
    pub fn compare(&mut self, flags: &CompareFlags) -> Result<()> {
        for flag in ["base-url", "host", "engine", "launch"] {
            require!(!self.base.was_given(flag), "A and B are the servers; leave out --{flag}");
        }
        self.check_ceiling()?;
        let aims: [Changes; 2] =
            [&flags.a.0, &flags.b.0].map(|side| vec![set(if is_url(side) { "base-url" } else { "launch" }, side)]);
        let sides = [self.base.changed(&aims[0])?, self.base.changed(&aims[1])?];
        let places = sides.each_ref().map(|side| {
            let routes = Route::all(&side.target, side.request.backend).ok().filter(|_| !side.launch.launches())?;
            routes
                .first()
                .map(|route| route.local_address().map_or_else(|| route.shown_at(""), |address| address.to_string()))
        });
        let is_one_server = places[0].is_some() && places[0] == places[1];
        let launches = sides.iter().filter(|side| side.launch.launches()).count() * flags.rounds as usize;
        let launching = (launches > 0).then(|| format!(" {} of an engine come on top.", counted(launches, "start")));
        let time = forecast(sides.iter().map(|side| (side, flags.rounds)));
        if !self.announce(&format!("{} rounds of A and B: {time}.{}", flags.rounds, launching.unwrap_or_default()))? {
            return Ok(());
        }
        self.rehearse(&sides)?;
        let dataset = self.base.dataset.clone();
        let first_seed =
            dataset.text_seed.or(dataset.seed).map_or_else(|| fresh_number().map(|number| number >> 12), Ok)?;
        let mut rounds: Vec<[Measured; 2]> = Vec::new();
        for round in 1..=flags.rounds {
            let mut runs = [None, None];
            // Each goes first in every other round, so that neither a steady drift nor going second favours one.
            for side in if round % 2 == 1 { [0, 1] } else { [1, 0] } {
                let own = 2 * u64::from(round) + if is_one_server { side as u64 } else { 0 };
                let text =
                    dataset.dataset_name.has_random_text().then(|| set("text-seed", first_seed.wrapping_add(own)));
                let mut order = self.order(aims[side].iter().cloned().chain(text).collect(), None, Some(round))?;
                (order.part.test, order.part.name) = (SIDES[side].into(), format!("{}_run_{round}", SIDES[side]));
                let took_s = rounds.last().map(|last| last.iter().map(|run| run.took.as_secs_f64()).sum::<f64>());
                let left = took_s
                    .map(|took_s| format!("; about {} left", time_words(took_s * f64::from(flags.rounds + 1 - round))));
                order.words = format!("Round {round} of {}, {}{}", flags.rounds, SIDES[side], left.unwrap_or_default());
                let Some(run) = self.run(order).map_err(|error| error.about(SIDES[side]))? else { return Ok(()) };
                // Two engines may not fit on the devices together.
                self.session.close(self.observer)?;
                if run.saved.trust == Trust::Invalid {
                    return Err(Error::failed(format!(
                        "round {round} of {} is invalid: {}",
                        SIDES[side],
                        run.saved.reasons.join("; ")
                    )));
                }
                runs[side] = Some(run);
            }
            let [Some(a), Some(b)] = runs else { continue };
            rounds.push([a, b]);
            let names = rounds[0]
                .each_ref()
                .map(|run| run.saved.text("/engine/command").or(run.saved.text("/server/urls/0")).unwrap_or_default());
            self.save(Comparison::of_rounds(names, &rounds, &flags.judging).conclusion()?)?;
        }
        Ok(())
    }
}

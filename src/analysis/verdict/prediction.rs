//! A prediction is never valid, so that no script or gate can take it for a measurement.

use super::reason::{Code, Reason};
use crate::record::Prediction;
use crate::words::printable;

pub fn reasons(prediction: &Prediction) -> impl Iterator<Item = Reason> {
    let error = match prediction.error {
        Some(error) => format!("which was off by up to {error} when it was checked"),
        None => "whose error is not known".into(),
    };
    let predicted = Code::Predicted.because(
        format!("these figures come from the model in {}, {error}", printable(&prediction.fitted)),
        "measure the load that you settle on",
    );
    let beyond = Code::BeyondProbes.because(
        format!(
            "this load goes beyond what the fit has seen, so its error may be larger: {}",
            prediction.beyond_probes.join("; ")
        ),
        "fit again with a longer --time-budget",
    );
    let poor = Code::PoorFit.because(
        "the server was not shown to behave like the model",
        "fit again on an idle server with a longer --time-budget, or measure",
    );
    let is_poor = !prediction.error.is_some_and(|error| error.is_small());
    [predicted, beyond.filter(|_| !prediction.beyond_probes.is_empty()), poor.filter(|_| is_poor)].into_iter().flatten()
}

//! Whether more or less of a figure is better, by how its key ends.

const MORE_IS_BETTER: &str =
    "throughput goodput per_second per_s capacity good_share completed acceptance_rate acceptance_length";
const LESS_IS_BETTER: &str =
    "_ms latency duration elapsed_time startup_s failed error_rate memory_mib per_output_token";

pub fn is_higher_better(figure: &str) -> bool {
    MORE_IS_BETTER.split(' ').any(|ending| figure.ends_with(ending))
}

/// Counts such as that of the input tokens have no better way.
pub fn can_be_worse(figure: &str) -> bool {
    is_higher_better(figure) || LESS_IS_BETTER.split(' ').any(|ending| figure.ends_with(ending))
}

pub fn is_worse(figure: &str, change: f64) -> bool {
    (change < 0.0) == is_higher_better(figure)
}

/// Other tools write 0 for a time that they did not measure. Of any other figure, 0 is a measurement.
pub fn is_measured(figure: &str, value: f64) -> bool {
    value > 0.0 || (value == 0.0 && !figure.ends_with("_ms"))
}

//! The HTML pages, and their charts.

mod chart;
mod colours;
mod figures;
mod frame;
mod overlays;
mod report;
mod run;

pub use chart::{Chart, ChartSeries, Mark, Scale};
pub use frame::Html;
pub use report::{html, study_html};

//! One file for each output format. It only formats: what is judged, is judged below.

mod console;
mod csv;
mod exports;
mod findings;
mod history;
mod html;
mod json;
mod markdown;
mod outcome;
mod page;
mod page_files;
mod parts;
mod ranking;
mod report;
mod step_summary;
mod studies;
mod table;
mod tables;
mod text;

pub use console::{console, planned_run, planned_study, planned_suite};
pub use exports::{aiperf_files, export};
pub use history::page_of_commit;
pub use json::json_of;
pub use page::Page;
pub use page_files::PageFiles;
pub use report::{add_to_step_summary, page, write_page};
pub use studies::page_of_study;
pub use table::Table;
pub use text::text;

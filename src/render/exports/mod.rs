//! A result for other tools: one file for each format.

mod aiperf;
mod columns;
mod formats;
mod llm_d;
mod parquet;
mod perfetto;
mod text_rows;

pub use aiperf::aiperf_files;
pub use formats::export;

//! Where the environment says that caches and tokens are kept.

use crate::net::variable;
use std::path::PathBuf;

pub fn folder_in(name: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from)
}

pub fn user_cache() -> Option<PathBuf> {
    folder_in("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

pub fn huggingface_home() -> Option<PathBuf> {
    folder_in("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")))
}

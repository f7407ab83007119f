//! A model or a dataset on a hub.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Model,
    Dataset,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Repo {
    pub kind: Kind,
    pub id: String,
    /// Where it differs from `id`.
    pub modelscope_id: Option<String>,
    /// `None` for the hub's default branch.
    pub revision: Option<&'static str>,
    /// Its files lie right in `--download-path`, where other tools look for them.
    pub flat: bool,
}

impl Repo {
    /// `None` unless the id has the form `name` or `owner/name`.
    pub fn new(kind: Kind, id: &str) -> Option<Self> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_id = id.split('/').count() <= 2 && id.split('/').all(is_name);
        is_id.then(|| Self { kind, id: id.into(), modelscope_id: None, revision: None, flat: false })
    }

    pub(super) fn id_on_modelscope(&self) -> &str {
        self.modelscope_id.as_deref().unwrap_or(&self.id)
    }
}

impl Kind {
    pub(super) fn plural(self) -> &'static str {
        if self == Self::Model { "models" } else { "datasets" }
    }
}

//! Declares an enum together with a definition of each variant, so that the two cannot part.

macro_rules! table {
    ($(#[$attribute:meta])* pub enum $name:ident: $definition:ty { $($variant:ident = $entry:expr,)* }) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            /// In the order of the table.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn definition(self) -> &'static $definition {
                static DEFINITIONS: &[$definition] = &[$($entry,)*];
                &DEFINITIONS[self as usize]
            }

            /// By its key in a result.
            pub fn named(key: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|each| each.definition().key == key)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.definition().key)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}
pub(super) use table;

//! The rules of `docs/architecture.md` on what may import what, checked on the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, UseTree, Visibility};

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each imported name stands for.
    imports: BTreeMap<String, Segments>,
    /// All that its own code names. To hand a name on is no use of it.
    named: Vec<Segments>,
    children: Vec<String>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let is_test = |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string().contains("test");
    attributes.iter().any(|attribute| attribute.meta.require_list().is_ok_and(is_test))
}

impl Module {
    fn add_import(&mut self, start: &[String], tree: &UseTree, is_handed_on: bool) {
        let with = |name: &syn::Ident| [start, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(path) => return self.add_import(&with(&path.ident), &path.tree, is_handed_on),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|each| self.add_import(start, each, is_handed_on));
            }
            UseTree::Name(name) if name.ident == "self" => (start.last().unwrap().clone(), start.to_vec()),
            UseTree::Name(name) => (name.ident.to_string(), with(&name.ident)),
            UseTree::Rename(renamed) => (renamed.rename.to_string(), with(&renamed.ident)),
            UseTree::Glob(_) => return,
        };
        self.named.extend((!is_handed_on).then(|| path.clone()));
        // A macro is exported by importing its own name.
        if path != [name.clone()] {
            self.imports.insert(name, path);
        }
    }
}

impl<'a> Visit<'a> for Module {
    fn visit_item(&mut self, item: &'a Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Mod(module) if module.content.is_none() => self.children.push(module.ident.to_string()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, import: &'a ItemUse) {
        self.add_import(&[], &import.tree, !matches!(import.vis, Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &'a Visibility) {}

    fn visit_path(&mut self, path: &'a syn::Path) {
        let segments = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        // A lone word in lower case is mostly a variable.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.named.push(segments);
        }
        visit::visit_path(self, path);
    }
}

struct Source(BTreeMap<Segments, Module>);

impl Source {
    fn read() -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(Vec::new());
        source
    }

    fn add(&mut self, path: Segments) {
        let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path.join("/").replace("platform", "linux"));
        let file = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")]
            .into_iter()
            .find(|file| file.is_file());
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&std::fs::read_to_string(file.unwrap()).unwrap()).unwrap());
        module.children.iter().for_each(|child| self.add([&path[..], std::slice::from_ref(child)].concat()));
        self.0.insert(path, module);
    }

    /// The module that defines what a path names, as seen from a module.
    fn definer(&self, from: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let module = &self.0[from];
        let is_child = module.children.contains(first);
        match (first.as_str(), module.imports.get(first)) {
            ("crate", _) => self.definer(&[], rest),
            ("super", _) => self.definer(&from[..from.len() - 1], rest),
            ("self", _) => self.definer(from, rest),
            (_, import) if is_child && (import.is_none() || !rest.is_empty()) => {
                self.definer(&[from, &path[..1]].concat(), rest)
            }
            (_, Some(import)) if import[0] != *first || is_child => self.definer(from, &[import, rest].concat()),
            _ => from.to_vec(),
        }
    }

    fn imports_of(&self, module: &Segments) -> BTreeSet<Segments> {
        let definers = self.0[module].named.iter().map(|path| self.definer(module, path));
        definers.filter(|definer| definer != module && !definer.is_empty()).collect()
    }
}

/// Each folder's row in the manual's table, from the top.
fn rows() -> BTreeMap<String, usize> {
    let manual = include_str!("../docs/architecture.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| Folders in `src/`")).skip(2);
    let first_cells = table.map_while(|line| line.split('|').nth(1));
    let folders =
        |(row, cell): (usize, &'static str)| cell.split(',').map(move |name| (name.trim().replace('`', ""), row));
    first_cells.enumerate().flat_map(folders).collect()
}

#[test]
fn a_folder_imports_only_from_rows_below_its_own() {
    let source = Source::read();
    let rows = rows();
    let mut wrong = Vec::new();
    for module in source
        .0
        .keys()
        .filter(|module| module.first().is_some_and(|folder| !["fuzzing", "internals"].contains(&folder.as_str())))
    {
        let is_not_below = |import: &Segments| import[0] != module[0] && rows[&import[0]] <= rows[&module[0]];
        let imports = source.imports_of(module).into_iter().filter(is_not_below);
        wrong.extend(imports.map(|import| format!("{} imports {}", module.join("/"), import.join("/"))));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let source = Source::read();
    let mut imports = BTreeMap::from_iter(source.0.keys().map(|module| (module.clone(), source.imports_of(module))));
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 1000, "the imports were not found");
    // What is left after taking away the files that import none of the rest, or that none imports, has a circle.
    loop {
        let count = imports.len();
        let left = BTreeSet::from_iter(imports.keys().cloned());
        let imported = BTreeSet::from_iter(imports.values().flatten().cloned());
        imports.values_mut().for_each(|own| own.retain(|import| left.contains(import)));
        imports.retain(|module, own| !own.is_empty() && imported.contains(module));
        if imports.len() == count {
            break;
        }
    }
    let in_words = |(module, own): (&Segments, &BTreeSet<Segments>)| {
        format!("{} imports {}", module.join("/"), Vec::from_iter(own.iter().map(|import| import.join("/"))).join(", "))
    };
    assert!(imports.is_empty(), "{:#?}", Vec::from_iter(imports.iter().map(in_words)));
}

//! Parses a crate, and resolves every path in it to the module that defines the item.
//!
//! `mod` declarations and `#[cfg(test)]` code import nothing. A `use` in a function counts for its whole module.
//! Method calls are not resolved, since that needs types.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ImplItem, Item, Lit, Meta, UseTree, Visibility};

use crate::tree::Sources;

/// The segments of a Rust path. A module is identified by its path from the crate root.
type Segments = Vec<String>;

/// One module's mention of an item that a module in another file defines.
pub struct Import {
    pub from_module: Segments,
    pub from_file: PathBuf,
    pub to_module: Segments,
    pub to_file: PathBuf,
    /// The path as it was written.
    pub spelling: String,
    pub is_reexport: bool,
}

/// Every import in the crate whose root is the file `root`.
pub fn imports(sources: &Sources, root: &str) -> Vec<Import> {
    let mut parsed = Crate::default();
    parsed.load_file(sources, Vec::new(), root.into(), true);
    let mut imports = Vec::new();
    for (name, module) in &parsed.modules {
        for (path, is_reexport) in &module.mentions {
            for found in parsed.resolve(name, path, 0) {
                if let Definition::Item(owner) = found
                    && parsed.modules[&owner].file != module.file
                {
                    imports.push(Import {
                        from_module: name.clone(),
                        from_file: module.file.clone(),
                        to_file: parsed.modules[&owner].file.clone(),
                        to_module: owner,
                        spelling: path.join("::"),
                        is_reexport: *is_reexport,
                    });
                }
            }
        }
    }
    imports
}

enum Definition {
    Module(Segments),
    /// Anything else, with the module that defines it.
    Item(Segments),
    /// Something in another crate.
    External,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

/// Ends the search where a name resolves through itself, as in `use run::run`, or through two globs.
const MAX_DEPTH: usize = 10;

impl Crate {
    fn load_file(&mut self, sources: &Sources, name: Segments, file: PathBuf, owns_dir: bool) {
        let text = sources
            .get(&file)
            .unwrap_or_else(|| panic!("{file:?} is missing"));
        let syntax = syn::parse_file(text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let dir = if owns_dir {
            file.parent().unwrap().to_owned()
        } else {
            file.with_extension("")
        };
        if !is_test_only(&syntax.attrs) {
            self.load_items(sources, name, &file, &dir, &syntax.items);
        }
    }

    /// Adds the module `name` and its children, whose files are in `dir`.
    fn load_items(
        &mut self,
        sources: &Sources,
        name: Segments,
        file: &Path,
        dir: &Path,
        items: &[Item],
    ) {
        let mut module = Module {
            file: file.to_owned(),
            ..Module::default()
        };
        for item in items {
            let Item::Mod(child) = item else {
                module.visit_item(item);
                continue;
            };
            if is_test_only(&child.attrs) {
                continue;
            }
            let ident = child.ident.to_string();
            let (child_dir, child_name) = (dir.join(&ident), joined(&name, &ident));
            if let Some((_, items)) = &child.content {
                self.load_items(sources, child_name, file, &child_dir, items);
            } else if let Some(path) = path_attribute(&child.attrs) {
                self.load_file(
                    sources,
                    child_name,
                    normalize(&file.with_file_name(path)),
                    true,
                );
            } else if sources.contains_key(&child_dir.join("mod.rs")) {
                self.load_file(sources, child_name, child_dir.join("mod.rs"), true);
            } else {
                self.load_file(sources, child_name, child_dir.with_extension("rs"), false);
            }
        }
        self.modules.insert(name, module);
    }

    /// What `path` means in the module `scope`. A module and a function can share a name, so there can be several.
    fn resolve(&self, scope: &Segments, path: &[String], depth: usize) -> Vec<Definition> {
        let mut current = scope.clone();
        for (index, segment) in path.iter().enumerate() {
            let mut found = match segment.as_str() {
                "crate" => vec![Definition::Module(Vec::new())],
                "self" => vec![Definition::Module(current.clone())],
                "super" => vec![Definition::Module(current[..current.len() - 1].to_vec())],
                name => self.find(&current, name, depth),
            };
            if found.is_empty() {
                // An unknown first segment is a crate or a variable. A later one is an item that a macro defines.
                found.push(if index == 0 {
                    Definition::External
                } else {
                    Definition::Item(current)
                });
            }
            let module = found.iter().find_map(|definition| match definition {
                Definition::Module(module) => Some(module.clone()),
                _ => None,
            });
            match module {
                Some(module) if index + 1 < path.len() => current = module,
                _ => return found,
            }
        }
        Vec::new()
    }

    /// Looks up one name in the module `scope`, following its imports.
    fn find(&self, scope: &Segments, name: &str, depth: usize) -> Vec<Definition> {
        let mut found = Vec::new();
        if depth > MAX_DEPTH {
            return found;
        }
        let module = &self.modules[scope];
        if self.modules.contains_key(&joined(scope, name)) {
            found.push(Definition::Module(joined(scope, name)));
        }
        if module.defined.contains(name) {
            found.push(Definition::Item(scope.clone()));
        }
        for (alias, path) in &module.aliases {
            if alias == name {
                found.extend(self.resolve(scope, path, depth + 1));
            }
        }
        if found.is_empty() {
            for glob in module.globs.iter().filter(|glob| glob[0] != name) {
                for source in self.resolve(scope, glob, depth + 2) {
                    if let Definition::Module(source) = source {
                        found.extend(self.find(&source, name, depth + 2));
                    }
                }
            }
        }
        found
    }
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, with its path.
    aliases: Vec<(String, Segments)>,
    globs: Vec<Segments>,
    /// Every path in the module, and whether it is in a re-export.
    mentions: BTreeSet<(Segments, bool)>,
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let (ident, rename) = match tree {
            UseTree::Path(path) => {
                return self.add_use(
                    &joined(prefix, &path.ident.to_string()),
                    &path.tree,
                    is_reexport,
                );
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix, tree, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.mentions.insert((prefix.to_vec(), is_reexport));
                return self.globs.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = joined(prefix, &ident.to_string());
        let last = path.iter().rfind(|segment| *segment != "self").unwrap();
        self.aliases
            .push((rename.unwrap_or_else(|| last.clone()), path.clone()));
        self.mentions.insert((path, is_reexport));
    }

    /// Adds the paths in a macro's arguments, which `syn` leaves unparsed.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut punctuation) = (Segments::new(), String::new());
        for token in tokens {
            if let TokenTree::Punct(punct) = &token {
                punctuation.push(punct.as_char());
                continue;
            }
            if punctuation != "::" {
                self.mentions.insert((std::mem::take(&mut path), false));
            }
            match token {
                TokenTree::Ident(ident) if punctuation != "." => path.push(ident.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
            punctuation.clear();
        }
        self.mentions.insert((path, false));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attrs, ident): (&[Attribute], _) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => (&[], None),
        };
        if !is_test_only(attrs) {
            self.defined.extend(ident.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test_only(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let segments = path
                .segments
                .iter()
                .map(|segment| segment.ident.to_string());
            self.mentions.insert((segments.collect(), false));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_attribute(&mut self, _: &Attribute) {}
}

fn joined(prefix: &[String], name: &str) -> Segments {
    [prefix, &[name.to_owned()]].concat()
}

fn is_test_only(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| match &attr.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test" || condition.starts_with("all(test,")
        }
        _ => false,
    })
}

fn path_attribute(attrs: &[Attribute]) -> Option<String> {
    for attr in attrs {
        if let Meta::NameValue(pair) = &attr.meta
            && pair.path.is_ident("path")
            && let Expr::Lit(literal) = &pair.value
            && let Lit::Str(text) = &literal.lit
        {
            return Some(text.value());
        }
    }
    None
}

/// Removes `..` components.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}

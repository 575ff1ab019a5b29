//! A persistent map from expressions to what is known of them.

use std::sync::Arc;

use crate::{Expr, Range};

/// What is known of one expression. A condition that holds has the range `[1, 1]`.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub range: Range,
    /// Non-negative sums in which this atom is a term.
    pub inequalities: Vec<Expr>,
    /// The extent that this loop variable stays below.
    pub extent: Option<Expr>,
    /// The equal expression that stands for this symbol.
    pub replacement: Option<Expr>,
    /// The length of the longest chain of replacements that leads to this symbol.
    pub replaces: u8,
}

const BITS: u32 = 4;
const BUCKET: usize = 4;

/// A trie on the hash. Clones share it, and a change copies only the path to one bucket.
#[derive(Clone, Default)]
pub(super) struct Table {
    root: Option<Arc<Trie>>,
    has_sums: bool,
}

#[derive(Clone)]
enum Trie {
    Bucket(Vec<(Expr, Arc<Entry>)>),
    Branch([Option<Arc<Trie>>; 1 << BITS]),
}

fn slot(key: Expr, shift: u32) -> usize {
    (key.0.hash >> shift) as usize % (1 << BITS)
}

impl Table {
    pub fn get(&self, key: Expr) -> Option<&Entry> {
        let (mut trie, mut shift) = (self.root.as_deref()?, 0);
        loop {
            match trie {
                Trie::Bucket(all) => return all.iter().find(|it| it.0 == key).map(|it| &*it.1),
                Trie::Branch(children) => trie = children[slot(key, shift)].as_deref()?,
            }
            shift += BITS;
        }
    }

    pub fn entry(&mut self, key: Expr) -> &mut Entry {
        self.has_sums |= matches!(key.kind(), crate::node::Kind::Sum(_));
        let bucket = bucket(&mut self.root, key, 0);
        let at = bucket.iter().position(|it| it.0 == key).unwrap_or_else(|| {
            let blank = Entry {
                range: key.bounds(),
                inequalities: Vec::new(),
                extent: None,
                replacement: None,
                replaces: 0,
            };
            bucket.push((key, Arc::new(blank)));
            bucket.len() - 1
        });
        Arc::make_mut(&mut bucket[at].1)
    }

    /// Whether any key is a sum or a product. If not, there is no need to build one to look it up.
    pub fn has_sums(&self) -> bool {
        self.has_sums
    }

    pub fn sorted(&self) -> Vec<(Expr, &Entry)> {
        let mut entries = Vec::new();
        let mut pending: Vec<&Trie> = self.root.as_deref().into_iter().collect();
        while let Some(trie) = pending.pop() {
            match trie {
                Trie::Bucket(all) => entries.extend(all.iter().map(|it| (it.0, &*it.1))),
                Trie::Branch(children) => pending.extend(children.iter().flatten().map(|it| &**it)),
            }
        }
        entries.sort_by_key(|entry| entry.0);
        entries
    }
}

/// The unshared bucket in which `key` belongs, after splitting it if it is full.
fn bucket(link: &mut Option<Arc<Trie>>, key: Expr, shift: u32) -> &mut Vec<(Expr, Arc<Entry>)> {
    let trie = Arc::make_mut(link.get_or_insert_with(|| Arc::new(Trie::Bucket(Vec::new()))));
    if let Trie::Bucket(entries) = trie
        && entries.len() > BUCKET
        && shift < u64::BITS
    {
        let mut children: [Option<Arc<Trie>>; 1 << BITS] = Default::default();
        for entry in entries.drain(..) {
            bucket(&mut children[slot(entry.0, shift)], entry.0, shift + BITS).push(entry);
        }
        *trie = Trie::Branch(children);
    }
    match trie {
        Trie::Bucket(entries) => entries,
        Trie::Branch(children) => bucket(&mut children[slot(key, shift)], key, shift + BITS),
    }
}

//! The tables that own expressions and symbols.
//!
//! Handles are `Copy`, so nothing counts them, and the permanent table never frees what it holds.
//! A compilation that shows no handle to its caller uses a temporary table instead, so that a
//! process can compile for days. The two share only the small constants.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::node::{Kind, Node};
use crate::sym::Data;

const SHARDS: usize = 16;

static PERMANENT: LazyLock<Table> = LazyLock::new(Table::default);

thread_local! {
    static TEMPORARY: RefCell<Option<Arc<Table>>> = const { RefCell::new(None) };
}

/// Does `work` with a table of its own, which is then freed.
///
/// # Safety
///
/// No expression or symbol that is made during `work` may be used after it, nor a name or a list
/// that one gave. Code that might keep one must run in [`with_permanent_table`] and be shown none.
/// A thread that helps must use [`carrying_table`].
pub unsafe fn with_temporary_table<T>(work: impl FnOnce() -> T) -> T {
    with_table(Some(Arc::default()), work)
}

/// Does `work` so that what it makes lasts for ever.
pub fn with_permanent_table<T>(work: impl FnOnce() -> T) -> T {
    with_table(None, work)
}

/// Makes `work` use this thread's table, on whichever thread it is done.
pub fn carrying_table<T>(work: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    let table = TEMPORARY.with_borrow(Clone::clone);
    move || with_table(table, work)
}

fn with_table<T>(table: Option<Arc<Table>>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<Table>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TEMPORARY.set(self.0.take());
        }
    }
    let _restore = Restore(TEMPORARY.replace(table));
    work()
}

type ByName = FxHashMap<Box<str>, Arc<Data>>;

#[derive(Default)]
pub(crate) struct Table {
    nodes: [Mutex<FxHashSet<Interned>>; SHARDS],
    /// By whether they are sizes, and by tag.
    symbols: Mutex<FxHashMap<(bool, u8), ByName>>,
}

impl Table {
    pub(crate) fn permanent() -> &'static Self {
        &PERMANENT
    }

    /// This thread's table.
    pub(crate) fn current() -> &'static Self {
        // A panic's hook is the program's own code.
        let temporary = TEMPORARY.try_with(|table| table.borrow().as_ref().map(extended));
        temporary.ok().flatten().filter(|_| !std::thread::panicking()).unwrap_or(&PERMANENT)
    }

    /// The node of this kind. If there is none yet, `make` gives it or refuses.
    pub(crate) fn node<E>(
        &self,
        kind: Kind,
        hash: u64,
        make: impl FnOnce(Kind) -> Result<Node, E>,
    ) -> Result<&'static Node, E> {
        let shard = &self.nodes[(hash >> 32) as usize % SHARDS];
        let mut shard = shard.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = shard.get(&kind) {
            return Ok(extended(&found.0));
        }
        let node = Arc::new(make(kind)?);
        let handle = extended(&node);
        shard.insert(Interned(node));
        Ok(handle)
    }

    pub(crate) fn symbol(&self, name: &str, is_size: bool, tag: u8) -> &'static Data {
        let mut all = self.symbols.lock().unwrap_or_else(PoisonError::into_inner);
        let symbols = all.entry((is_size, tag)).or_default();
        if let Some(found) = symbols.get(name) {
            return extended(found);
        }
        extended(symbols.entry(name.into()).or_insert(Arc::new(Data::new(name, is_size, tag))))
    }
}

/// A reference to a table, or to something that one owns.
fn extended<T>(owned: &Arc<T>) -> &'static T {
    // SAFETY: a table drops nothing before it is dropped itself. That happens only after
    // `with_temporary_table`, whose caller promises that no such reference is then used.
    unsafe { &*Arc::as_ptr(owned) }
}

/// A node in a table, found by its kind.
struct Interned(Arc<Node>);

impl Borrow<Kind> for Interned {
    fn borrow(&self) -> &Kind {
        &self.0.kind
    }
}

impl PartialEq for Interned {
    fn eq(&self, other: &Interned) -> bool {
        self.0.kind == other.0.kind
    }
}

impl Eq for Interned {}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.kind.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Expr, Facts, Sym};

    /// It takes the rules of saturation to simplify this.
    fn simplified() -> Expr {
        let x = Expr::from(Sym::size("x"));
        Facts::default().simplify((x * 4000).minimum(8000) / 4000 - 1)
    }

    #[test]
    fn a_temporary_table_is_freed_and_leaves_the_permanent_one_alone() {
        let before = simplified();
        let work = || {
            let here = simplified();
            let there = std::thread::spawn(carrying_table(simplified)).join().unwrap();
            assert!(here == there && here != before && here.to_string() == before.to_string());
            (
                Arc::downgrade(&TEMPORARY.with_borrow(Clone::clone).unwrap()),
                with_permanent_table(simplified),
            )
        };
        // SAFETY: the only expression that leaves is a permanent one.
        let (table, kept) = unsafe { with_temporary_table(work) };
        assert!(table.upgrade().is_none() && kept == before && simplified() == before);
    }

    #[test]
    #[should_panic = "another table"]
    fn expressions_of_two_tables_do_not_combine() {
        let outer = Expr::from(Sym::size("outer"));
        // SAFETY: nothing leaves.
        unsafe { with_temporary_table(|| _ = outer + 1) };
    }
}

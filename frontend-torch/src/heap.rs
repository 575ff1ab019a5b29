//! PyTorch's mutable tensors as immutable values.
//!
//! A tensor is a base, or one [`Step`] away from another tensor. A write goes back through the
//! steps to the base, and makes the base's other views stale; each is read again when it is next
//! used. So a program that writes nothing, or only to bases with no views, gets no extra node.
//!
//! `contiguous` and its like copy a tensor for most sizes, but give a view if, say, a dynamic dim
//! is 1. They are imported as copies. That shows only if one of the two is written and the other then
//! read, so only such a read checks the sizes.

use tensmith_ir::{Builder, Error, Expr, Result, Value};

use crate::argument::TensorArg;
use crate::program::TensorMeta;
use crate::step::{self, Step};

/// The most steps between a base and a view that is written to, or read after a write.
const MAX_STEPS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorId(usize);

struct Entry<'p> {
    base: TensorId,
    source: Option<(TensorId, Step)>,
    value: Value,
    /// How many writes the base had seen when `value` was right.
    version: usize,
    /// What was recorded of a base.
    meta: Option<&'p TensorMeta>,
    /// Whether a view has been taken of a base.
    has_views: bool,
    /// The bases that a base is a copy or the original of, and the condition that it is no view.
    twins: Vec<(TensorId, Expr)>,
    /// The condition that no write to a twin has reached a base.
    is_untouched: Expr,
}

impl Entry<'_> {
    fn new(base: TensorId, source: Option<(TensorId, Step)>, value: Value, version: usize) -> Self {
        let (twins, is_untouched) = (Vec::new(), true.into());
        Self { base, source, value, version, meta: None, has_views: false, twins, is_untouched }
    }
}

#[derive(Default)]
pub(crate) struct Heap<'p>(Vec<Entry<'p>>);

impl<'p> Heap<'p> {
    /// A tensor that shares its elements with no other.
    pub fn allocate(&mut self, value: Value, meta: Option<&'p TensorMeta>) -> TensorId {
        let id = TensorId(self.0.len());
        self.0.push(Entry { meta, ..Entry::new(id, None, value, 0) });
        id
    }

    /// Notes that the base `copy` is a view of `original` unless `is_copy` holds.
    pub fn pair(&mut self, copy: TensorId, original: TensorId, is_copy: Expr) {
        if !is_copy.is_true() {
            let original = self.0[original.0].base;
            self.0[copy.0].twins.push((original, is_copy));
            self.0[original.0].twins.push((copy, is_copy));
        }
    }

    /// Whether no other tensor shares its storage.
    pub fn is_alone(&self, id: TensorId) -> bool {
        !self.0[self.0[id.0].base.0].has_views
    }

    /// Gives a tensor that is alone elements of another shape.
    pub fn resize(&mut self, id: TensorId, value: Value, meta: Option<&'p TensorMeta>) {
        let entry = &mut self.0[id.0];
        (entry.value, entry.meta, entry.version) = (value, meta, entry.version + 1);
    }

    pub fn view(
        &mut self,
        b: &mut Builder,
        mut id: TensorId,
        steps: Vec<Step>,
    ) -> Result<TensorId> {
        let (base, mut value) = (self.0[id.0].base, self.read(b, id)?);
        for step in steps {
            value = step.read(b, value)?;
            let version = self.0[base.0].version;
            self.0[base.0].has_views = true;
            self.0.push(Entry::new(base, Some((id, step)), value, version));
            id = TensorId(self.0.len() - 1);
        }
        Ok(id)
    }

    /// The tensor's elements now.
    pub fn read(&mut self, b: &mut Builder, id: TensorId) -> Result<Value> {
        let Entry { value, version, is_untouched, .. } = self.0[self.0[id.0].base.0];
        let message = "for these sizes, PyTorch gives a view where it copied for the example \
                       inputs, and the program changes that view; give it no dynamic dim of 1, or \
                       in the model's source clone the tensor before changing it";
        b.require(is_untouched, message, &[])?;
        if self.0[id.0].version != version {
            self.0[id.0].value = step::read(b, value, &self.steps(id)?)?;
            self.0[id.0].version = version;
        }
        Ok(self.0[id.0].value)
    }

    /// Replaces the tensor's elements with `value`, which has its type.
    pub fn write(&mut self, b: &mut Builder, id: TensorId, value: Value) -> Result<()> {
        let steps = self.steps(id)?;
        let base = self.0[id.0].base.0;
        self.0[base].value = step::write(b, self.0[base].value, &steps, value)?;
        self.0[base].version += 1;
        // A twin that is a view stays one, so each needs to hear of only one write.
        for (twin, is_copy) in std::mem::take(&mut self.0[base].twins) {
            self.0[twin.0].is_untouched = self.0[twin.0].is_untouched.and(is_copy);
        }
        // Where an element appears twice, only one of the values that it was given stays.
        if !steps.iter().any(Step::may_repeat_elements) {
            (self.0[id.0].value, self.0[id.0].version) = (value, self.0[base].version);
        }
        Ok(())
    }

    pub fn was_written(&self, id: TensorId) -> bool {
        self.0[self.0[id.0].base.0].version > 0
    }

    /// Whether it is a lazily conjugated or negated view.
    pub fn flips_signs(&self, id: TensorId) -> Result<bool> {
        Ok(self.steps(id)?.iter().filter(|step| step.flips_signs()).count() % 2 == 1)
    }

    /// The tensor that owns the elements.
    pub fn base(&self, id: TensorId) -> TensorArg<'p> {
        let Entry { base, value, meta, .. } = self.0[self.0[id.0].base.0];
        TensorArg { id: base, value, meta }
    }

    /// The steps from the base to the tensor.
    fn steps(&self, id: TensorId) -> Result<Vec<Step>> {
        let source = |id: TensorId| self.0[id.0].source.as_ref();
        let links = std::iter::successors(source(id), |(id, _)| source(*id)).take(MAX_STEPS + 1);
        let mut steps: Vec<Step> = links.map(|(_, step)| step.clone()).collect();
        if steps.len() > MAX_STEPS {
            let cause = format!("a tensor that is changed in place has views {MAX_STEPS} deep");
            return Err(Error::limit(cause)
                .with_remedy("in the model's source, put a `.clone()` among them"));
        }
        steps.reverse();
        Ok(steps)
    }
}

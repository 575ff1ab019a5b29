//! Where values are at run time: giving them storage, handing it over and releasing it.

use indexmap::IndexSet;
use tensmith_ir::runtime::builtins::dtype_code;
use tensmith_ir::runtime::program::{Argument, Buffer, Call, DeviceCall, Instr, Int, IntOp, Obj};
use tensmith_ir::{DType, Error, Expr, Result, Tensor, TensorType, Type, Value};

use super::emitter::{Emitter, Place};
use super::lifetimes::{Dying, is_sizes};
use super::plan::{Segment, Tenant, byte_size};

const SLOT_ALIGNMENT: i64 = 64;

/// The tensor that stands for a shape or a scalar where one crosses a region's boundary.
pub(super) fn stored_type(ty: &Type) -> Option<TensorType> {
    match ty {
        Type::Tensor(tensor) => Some(tensor.clone()),
        Type::Shape(sizes) => Some(TensorType::new(DType::I64, [sizes.len()])),
        Type::Scalar(_) => Some(TensorType::new(DType::I64, [0; 0])),
        _ => None,
    }
}

/// A slot's size is the largest of these.
fn slot_sizes(tenants: &[Tenant]) -> IndexSet<Expr> {
    let at_least = |a: Expr, b: Expr| (a - b).bounds().min().is_some_and(|least| least >= 0);
    let mut sizes = IndexSet::new();
    for bytes in tenants.iter().map(|tenant| tenant.bytes).collect::<IndexSet<_>>() {
        // What keeps a size from being negative may be checked only after the segment is taken.
        let size = bytes.maximum(0).ceil_div(SLOT_ALIGNMENT) * SLOT_ALIGNMENT;
        if sizes.is_empty() || !at_least(tenants[0].bytes, bytes) {
            sizes.insert(size);
        }
    }
    sizes
}

impl<'f> Emitter<'f> {
    pub(super) fn tensor_type(&self, value: Value) -> Result<&'f TensorType> {
        let ty = self.function.ty(value);
        ty.as_tensor().ok_or_else(|| Error::internal(format!("expected a tensor, found {ty}")))
    }

    fn place(&self, value: Value) -> Result<Place> {
        let place = self.places[self.aliases.owner(value).index()];
        place.ok_or_else(|| Error::internal("a value is used before it has storage"))
    }

    pub(super) fn is_counted(&self, owner: Value) -> bool {
        matches!(self.places[owner.index()], Some(Place::Counted(_)))
    }

    pub(super) fn start_of(&mut self, object: Obj) -> Buffer {
        Buffer { object, offset: self.asm.literal(0) }
    }

    /// Where a tensor's elements are.
    pub(super) fn buffer(&mut self, value: Value) -> Result<Buffer> {
        Ok(match self.place(value)? {
            Place::Counted(register) | Place::Constant { register, .. } => self.start_of(register),
            Place::Arena { buffer, .. } => buffer,
        })
    }

    /// Where to write a new tensor: in the slot that the plan gave it, or else in a new object.
    pub(super) fn fresh_buffer(&mut self, value: Value, is_on_device: bool) -> Result<Buffer> {
        if self.aliases.escapes(value) {
            let register = self.allocate(self.tensor_type(value)?, is_on_device)?;
            self.places[value.index()] = Some(Place::Counted(register));
        }
        self.buffer(value)
    }

    fn allocate(&mut self, ty: &TensorType, is_on_device: bool) -> Result<Obj> {
        let (dst, dims) = (self.asm.program.object(), self.asm.ints(ty.dims())?);
        match is_on_device {
            true => self.allocate_on_device(dst, ty.dtype(), dims),
            false => self.asm.push(Instr::Alloc { dst, dtype: ty.dtype(), dims }),
        }
        Ok(dst)
    }

    fn allocate_on_device(&mut self, dst: Obj, dtype: DType, mut ints: Vec<Int>) {
        ints.insert(0, self.asm.literal(dtype_code(dtype)));
        let builtin = DeviceCall::Allocate.name().to_owned();
        let call = Call { builtin, inputs: Vec::new(), ints, results: vec![dst] };
        self.asm.push(Instr::Call(Box::new(call)));
    }

    /// Stores a constant, once for all the values that share its bytes.
    pub(super) fn place_constant(&mut self, value: Value, tensor: &'f Tensor) {
        let key = (std::ptr::from_ref(tensor.bytes()), tensor.dtype());
        let name = self.asm.source;
        let store = || (self.asm.program.named_constant(name, tensor.clone()), tensor.shape());
        let (register, shape) = *self.constants.entry(key).or_insert_with(store);
        let has_shape = shape == tensor.shape();
        self.places[value.index()] = Some(Place::Constant { register, has_shape });
    }

    /// Lays out a segment's slots and takes its memory.
    pub(super) fn open_segment(&mut self, segment: &Segment) -> Result<Obj> {
        let (object, is_on_device) = (self.asm.program.object(), segment.is_on_device);
        let mut slots: Vec<_> = segment.slots.iter().map(|slot| (slot_sizes(slot), slot)).collect();
        // Static slots go first, so that their offsets are literals.
        slots.sort_by_key(|(sizes, _)| sizes.iter().any(|size| size.as_const().is_none()));
        let mut static_end = Some(0_i64);
        let mut offset = self.asm.literal(0);
        for (sizes, tenants) in slots {
            for tenant in tenants {
                self.places[tenant.value.index()] =
                    Some(Place::Arena { buffer: Buffer { object, offset }, is_on_device });
            }
            let static_size =
                sizes.iter().try_fold(0, |most, size| Some(size.as_const()?.max(most)));
            let was_first = static_end == Some(0);
            static_end = static_end.zip(static_size).and_then(|(end, size)| end.checked_add(size));
            offset = match static_end {
                Some(end) => self.asm.literal(end),
                None if was_first => self.largest(&sizes)?,
                None => {
                    let size = self.largest(&sizes)?;
                    self.asm.op(IntOp::Add, offset, size)
                }
            };
        }
        match is_on_device {
            true => self.allocate_on_device(object, DType::U8, vec![offset]),
            false => self.asm.push(Instr::Arena { dst: object, bytes: offset }),
        }
        Ok(object)
    }

    fn largest(&mut self, sizes: &IndexSet<Expr>) -> Result<Int> {
        let sizes = sizes.iter().map(|&size| self.asm.int(size)).collect::<Result<Vec<_>>>()?;
        let largest = sizes.into_iter().reduce(|a, b| self.asm.op(IntOp::Max, a, b));
        Ok(largest.unwrap_or_else(|| self.asm.literal(0)))
    }

    /// Gives values as objects of their own shapes, to be taken in order. A dying owner is given
    /// away, and removed from `dying`, so that the taker may update it in place.
    pub(super) fn hand_over(
        &mut self,
        values: &[Value],
        dying: &mut Dying,
    ) -> Result<Vec<Argument>> {
        let shared = values.iter().map(|&value| self.as_object(value));
        let mut arguments = shared.collect::<Result<Vec<_>>>()?;
        for (argument, &value) in arguments.iter_mut().zip(values).rev() {
            let owner = self.aliases.owner(value);
            if let Argument::Share(register) = *argument
                && self.is_counted(owner)
                && dying.swap_remove(&owner)
            {
                *argument = Argument::Move(register);
            }
        }
        // The others live on only in their reshaped copies.
        let owners = values.iter().map(|&value| self.aliases.owner(value));
        let replaced = owners.filter(|owner| dying.swap_remove(owner)).collect();
        self.release(replaced)?;
        Ok(arguments)
    }

    /// The owner's register if that will do, or else a temporary one.
    fn as_object(&mut self, value: Value) -> Result<Argument> {
        let ty = self.function.ty(value);
        if let Some(stored) = stored_type(ty).filter(|_| is_sizes(ty)) {
            let register = self.allocate(&stored, false)?;
            let (buffer, values) = (self.start_of(register), self.asm.ints(&ty.sizes())?);
            self.asm.push(Instr::Write { buffer, dtype: stored.dtype(), values });
            return Ok(Argument::Move(register));
        }
        let (src, has_shape) = match self.place(value)? {
            Place::Counted(register) => (register, true),
            Place::Constant { register, has_shape } => (register, has_shape),
            Place::Arena { .. } => {
                return Err(Error::internal("a value in the arena leaves its region"));
            }
        };
        match ty.as_tensor() {
            Some(tensor) if !has_shape || ty != self.function.ty(self.aliases.owner(value)) => {
                let (dst, dims) = (self.asm.program.object(), self.asm.ints(tensor.dims())?);
                self.asm.push(Instr::Reshape { dst, src, dims });
                Ok(Argument::Move(dst))
            }
            _ => Ok(Argument::Share(src)),
        }
    }

    pub(super) fn release(&mut self, dead: Dying) -> Result<()> {
        for owner in dead {
            match self.places[owner.index()] {
                Some(Place::Counted(register)) => self.asm.free(register),
                Some(Place::Arena { buffer, is_on_device: false }) if self.checked => {
                    let bytes = self.asm.int(byte_size(self.tensor_type(owner)?))?;
                    self.asm.push(Instr::Poison { buffer, bytes });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

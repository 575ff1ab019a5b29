//! The registers and memory of one run, kept for the next.

use crate::error::invalid;
use crate::memory::Block;
use crate::memory::reuse::{MAX_PRIVATE_SEGMENT, Segment, User};
use crate::program::{Argument, Buffer, Call, Int, Obj, Program};
use crate::tensor::Shape;
use crate::{DType, Result, Tensor, Value};

const SPARE_TENSORS: usize = 8;
/// A longer run takes more time than a call, and must look out for being cancelled.
const MAX_SHORT_RUN_BYTES: usize = 16 << 10;
const EMPTY: Object = Object::Value(Value::None);

enum Object {
    Value(Value),
    Segment(Segment),
}

pub(crate) struct Frame {
    ints: Vec<i128>,
    objects: Vec<Object>,
    /// Small arena segments that are not in use. There are never more than were once live together.
    spare_segments: Vec<Block>,
    /// Small tensors that the run is done with. The next trip of a loop needs the same again.
    spare_tensors: [Object; SPARE_TENSORS],
    /// The one that was put there last.
    next_spare: usize,
    small_scratch: Option<Block>,
    /// It takes the small one's place until the run ends.
    large_scratch: Option<Segment>,
    user: User,
    poisons: bool,
}

impl Frame {
    pub(crate) fn new(program: &Program, user: &User) -> Self {
        let constant = |index: u32| Value::Tensor(program.constants()[index as usize].clone());
        let initial = |index: &Option<u32>| Object::Value(index.map_or(Value::None, constant));
        Self {
            ints: program.ints.iter().map(|literal| literal.unwrap_or(0).into()).collect(),
            objects: program.objects.iter().map(initial).collect(),
            spare_segments: Vec::new(),
            spare_tensors: [EMPTY; SPARE_TENSORS],
            next_spare: 0,
            small_scratch: None,
            large_scratch: None,
            user: user.clone(),
            poisons: program.poisons,
        }
    }

    pub(super) fn int(&self, register: Int) -> i128 {
        self.ints[register.index()]
    }

    pub(super) fn set_int(&mut self, register: Int, value: i128) {
        self.ints[register.index()] = value;
    }

    pub(super) fn int64(&self, register: Int) -> Result<i64> {
        let value = self.int(register);
        i64::try_from(value).map_err(|_| invalid!("{value} is too large for a 64-bit size"))
    }

    /// A size. One beyond `usize` saturates, and is then refused as too large for memory.
    pub(super) fn size(&self, register: Int) -> Result<usize> {
        match self.int(register) {
            negative @ ..0 => Err(invalid!("a size must not be negative, got {negative}")),
            size => Ok(usize::try_from(size).unwrap_or(usize::MAX)),
        }
    }

    /// An estimate, for which saturation is good enough.
    pub(super) fn estimate(&self, register: Int) -> u64 {
        self.int(register).clamp(0, u64::MAX.into()) as u64
    }

    pub(super) fn shape(&self, dims: &[Int]) -> Result<Shape> {
        dims.iter().map(|&dim| self.size(dim)).collect()
    }

    pub(super) fn value(&self, register: Obj) -> &Value {
        match &self.objects[register.index()] {
            Object::Value(value) => value,
            Object::Segment(_) => &Value::None,
        }
    }

    pub(super) fn tensor(&self, register: Obj) -> Result<&Tensor> {
        self.value(register).as_tensor()
    }

    #[inline]
    pub(super) fn take(&mut self, argument: Argument) -> Value {
        match argument {
            Argument::Share(register) => self.value(register).clone(),
            Argument::Move(register) => match &mut self.objects[register.index()] {
                Object::Value(value) => std::mem::take(value),
                Object::Segment(_) => self.replace(register.index(), EMPTY),
            },
        }
    }

    pub(super) fn set(&mut self, register: Obj, value: Value) {
        self.free(register);
        self.objects[register.index()] = Object::Value(value);
    }

    /// Empties a register. Objects are large, so here and below they are swapped where they lie: a
    /// copy on the stack would have to wait for the stores that made it.
    pub(super) fn free(&mut self, register: Obj) {
        let object = &mut self.objects[register.index()];
        match object {
            Object::Value(Value::None) => return,
            Object::Value(Value::Tensor(tensor)) => {
                if tensor.is_worth_recycling() {
                    self.next_spare = (self.next_spare + 1) % SPARE_TENSORS;
                    std::mem::swap(object, &mut self.spare_tensors[self.next_spare]);
                }
            }
            Object::Value(_) => {}
            Object::Segment(_) => return drop(self.replace(register.index(), EMPTY)),
        }
        *object = EMPTY;
    }

    pub(super) fn assign(&mut self, register: Obj, source: Argument) {
        match source {
            Argument::Move(source) if source != register => {
                self.free(register);
                self.objects.swap(register.index(), source.index());
            }
            _ => {
                let value = self.take(source);
                self.set(register, value);
            }
        }
    }

    /// Puts a tensor with arbitrary contents in `register`.
    pub(super) fn allocate(&mut self, register: Obj, dtype: DType, dims: &[Int]) -> Result<()> {
        self.free(register);
        let sizes = dims.iter().map(|dim| self.ints[dim.index()]);
        let is_alike = |spare: &&mut Object| {
            matches!(spare, Object::Value(Value::Tensor(own))
                if own.dtype() == dtype && own.shape().iter().map(|&n| n as i128).eq(sizes.clone()))
        };
        match self.spare_tensors.iter_mut().find(is_alike) {
            Some(spare) => std::mem::swap(spare, &mut self.objects[register.index()]),
            None => {
                let tensor =
                    Tensor::pooled(dtype, &self.shape(dims)?, Some(&self.user), self.poisons)?;
                self.set(register, tensor.into());
            }
        }
        Ok(())
    }

    /// Does a `call` of `scatter.run` where its tensors lie, if the run is short and fits. A loop stacks
    /// a result so on each trip, and a call would take as long as a small recurrence's kernel.
    pub(super) fn write_short_run(&mut self, call: &Call) -> bool {
        let (&[Argument::Move(stack), Argument::Share(run)], &[offset], &[result]) =
            (&call.inputs[..], &call.ints[..], &call.results[..])
        else {
            return false;
        };
        let Ok([Object::Value(Value::Tensor(whole)), Object::Value(Value::Tensor(run))]) =
            self.objects.get_disjoint_mut([stack.index(), run.index()])
        else {
            return false;
        };
        let (bytes, offset) = (run.bytes(), self.ints[offset.index()]);
        if whole.dtype() != run.dtype() || bytes.len() > MAX_SHORT_RUN_BYTES {
            return false;
        }
        let start = usize::try_from(offset).ok().and_then(|n| n.checked_mul(run.dtype().size()));
        let place =
            whole.own_bytes_mut().and_then(|all| all.get_mut(start?..)?.get_mut(..bytes.len()));
        let Some(place) = place else { return false };
        place.copy_from_slice(bytes);
        self.assign(result, Argument::Move(stack));
        true
    }

    fn replace(&mut self, index: usize, object: Object) -> Value {
        match std::mem::replace(&mut self.objects[index], object) {
            Object::Value(value) => value,
            Object::Segment(mut segment) => {
                if self.poisons {
                    segment.block.poison();
                }
                segment.release(&mut self.spare_segments);
                Value::None
            }
        }
    }

    #[inline]
    pub(super) fn address(&self, buffer: Buffer) -> Result<*mut u8> {
        let start = match &self.objects[buffer.object.index()] {
            Object::Value(value) => value.as_tensor()?.address(),
            Object::Segment(segment) => segment.block.start().as_ptr(),
        };
        Ok(start.wrapping_add(self.int(buffer.offset) as usize))
    }

    /// Puts an arena segment of at least `bytes` in `register`.
    pub(super) fn take_segment(&mut self, register: Obj, bytes: usize) -> Result<()> {
        let mut segment = match bytes {
            ..=MAX_PRIVATE_SEGMENT => Segment::private(&mut self.spare_segments, bytes),
            _ => Segment::shared(&self.user, bytes),
        }?;
        if self.poisons {
            segment.block.poison();
        }
        self.replace(register.index(), Object::Segment(segment));
        Ok(())
    }

    pub(super) fn scratch(&mut self, bytes: usize) -> Result<&Block> {
        let fits = |block: &Block| block.capacity() >= bytes;
        if bytes > MAX_PRIVATE_SEGMENT
            && !self.large_scratch.as_ref().is_some_and(|segment| fits(&segment.block))
        {
            self.release_large_scratch();
            self.large_scratch = Some(Segment::shared(&self.user, bytes)?);
        }
        let block = match &mut self.large_scratch {
            Some(segment) => &mut segment.block,
            None => {
                self.small_scratch.take_if(|block| !fits(block));
                match &mut self.small_scratch {
                    Some(block) => block,
                    none => none.insert(Block::with_room_to_grow(bytes)?),
                }
            }
        };
        if self.poisons {
            block.poison();
        }
        Ok(block)
    }

    fn release_large_scratch(&mut self) {
        if let Some(segment) = self.large_scratch.take() {
            segment.release(&mut self.spare_segments);
        }
    }

    /// Lets go of everything that a run, finished or failed, left in the registers.
    pub(super) fn clear(&mut self, program: &Program) {
        self.release_large_scratch();
        self.spare_tensors.fill_with(|| EMPTY);
        for (index, constant) in program.objects.iter().enumerate() {
            if constant.is_none() && !matches!(self.objects[index], Object::Value(Value::None)) {
                self.replace(index, EMPTY);
            }
        }
    }
}

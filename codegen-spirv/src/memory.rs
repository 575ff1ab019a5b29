//! Loads and stores: in the device's memory by address, and in the arrays that a workgroup shares.
//! Four lanes are one access where they are sure to be aligned.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{MemoryAccess, Op, StorageClass};
use tensmith_ir::runtime::program::{Parameter, Shader};
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Expr};

use crate::Result;
use crate::emitter::{Class, Emitter, Id, references};
use crate::kernel::Kernel;

const VECTOR: usize = 4;

/// Where a buffer is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// `is_exchanged` says that the kernel both writes and reads it.
    Global { address: Id, is_exchanged: bool },
    /// An array of scalars, or of vectors of so many.
    Shared { variable: Id, grouped_by: usize },
}

impl Place {
    pub fn is_exchanged_globally(&self) -> bool {
        matches!(self, Self::Global { is_exchanged: true, .. })
    }

    /// The type of one element there. Shared memory holds nothing narrower than a register.
    fn class(self, dtype: DType) -> Class {
        match (self, dtype.size()) {
            (Self::Global { .. }, 1) => Class::U8,
            (Self::Global { .. }, 2) => Class::U16,
            (_, 1 | 2) => Class::U32,
            _ => Class::of(dtype),
        }
    }
}

fn is_aligned_vector(address: Address, lanes: usize) -> bool {
    lanes == VECTOR && (address.offset % VECTOR).is(0)
}

/// Some consecutive lanes that one instruction loads or stores.
struct Piece {
    place: Place,
    /// In bytes, or for shared memory in elements.
    offset: Id,
    offset_class: Class,
    dtype: DType,
    lanes: usize,
    condition: Option<Id>,
}

impl Kernel<'_> {
    pub fn place_buffers(&mut self) -> Result<Vec<Place>> {
        // For each buffer, whether it is read, written, and accessed as vectors.
        let mut uses = vec![[false; 3]; self.code.buffers.len()];
        self.code.walk(&mut |stmt| {
            let (address, var, writes) = match *stmt {
                Stmt::Let(var, Rvalue::Load(address, _) | Rvalue::Gather(address, ..)) => {
                    (address, var, false)
                }
                Stmt::Store(address, var, _) => (address, var, true),
                _ => return,
            };
            uses[address.buffer.0][usize::from(writes)] = true;
            uses[address.buffer.0][2] |= is_aligned_vector(address, self.code.vars[var.0].lanes);
        });
        let (mut places, mut shared_bytes) = (Vec::new(), 0_usize);
        for (buffer, [is_read, is_written, has_vectors]) in self.code.buffers.iter().zip(uses) {
            let is_exchanged = is_read && is_written;
            places.push(match buffer.storage {
                Storage::Argument(position) => {
                    let address =
                        self.parameter(Parameter::FIXED + self.code.sizes.len() + position);
                    Place::Global { address, is_exchanged }
                }
                Storage::Scratch(start) if (start % Shader::ALIGNMENT).is(0) => {
                    let (all, start) =
                        (self.parameter(Parameter::Scratch as usize), self.index(start)?);
                    Place::Global {
                        address: self.emit.advanced(all, start, self.indices.class),
                        is_exchanged,
                    }
                }
                Storage::Shared => {
                    let grouped_by = if has_vectors { VECTOR } else { 1 };
                    let count =
                        (buffer.len.as_const().unwrap_or(0).max(1) as usize).div_ceil(grouped_by);
                    let class = Place::Shared { variable: 0, grouped_by }.class(buffer.dtype);
                    let bytes = count.saturating_mul(grouped_by * class.bits() as usize / 8);
                    shared_bytes = shared_bytes.saturating_add(bytes.saturating_add(15) / 16 * 16);
                    let (element, count) =
                        (self.emit.values(class, grouped_by), self.emit.word(count as u32));
                    let array = self.emit.b.type_array(element, count);
                    Place::Shared {
                        variable: self.emit.global(StorageClass::Workgroup, array),
                        grouped_by,
                    }
                }
                other => return Err(format!("{other:?} has no translation")),
            });
        }
        match shared_bytes {
            ..=Shader::MAX_SHARED_BYTES => Ok(places),
            _ => Err(format!(
                "it shares {shared_bytes} bytes, of at most {}",
                Shader::MAX_SHARED_BYTES
            )),
        }
    }

    /// The accesses for a variable of type `ty`. `gathered` has each lane's distance from `address`.
    fn pieces(
        &mut self,
        address: Address,
        ty: VarType,
        gathered: Option<&[Id]>,
        mask: Option<Var>,
    ) -> Result<Vec<Piece>> {
        let (BufferId(buffer), class) = (address.buffer, self.indices.class);
        let (place, stored) = (self.places[buffer], self.code.buffers[buffer].dtype);
        let (unit, step) = match place {
            Place::Global { .. } => (stored.size(), ty.dtype.size()),
            Place::Shared { .. } if stored == ty.dtype => (1, 1),
            Place::Shared { .. } => return Err(format!("shared {stored} is used as {}", ty.dtype)),
        };
        let (masks, is_alive) = (mask.map(|mask| self.var(mask)), self.is_alive());
        let is_whole = gathered.is_none()
            && unit == step
            && is_aligned_vector(address, ty.lanes)
            && masks.iter().all(|masks| masks.iter().all(|&own| own == masks[0]));
        let lanes = if is_whole { ty.lanes } else { 1 };
        let piece = |lane: usize| {
            let mut offset =
                self.index(address.offset * unit + gathered.map_or(lane * step, |_| 0))?;
            if let Some(distances) = gathered {
                let distance = self.emit.cast(DType::I64, self.index_dtype(), distances[lane])?;
                let unit = self.index(Expr::from(unit))?;
                let distance = self.emit.op(Op::IMul, class, &[distance, unit]);
                offset = self.emit.op(Op::IAdd, class, &[offset, distance]);
            }
            let conditions = masks.iter().map(|masks| masks[lane]).chain(is_alive);
            let condition = conditions.reduce(|a, b| self.emit.test(Op::LogicalAnd, a, b));
            Ok(Piece { place, offset, offset_class: class, dtype: ty.dtype, lanes, condition })
        };
        (0..ty.lanes).step_by(lanes).map(piece).collect()
    }

    pub fn load(
        &mut self,
        address: Address,
        ty: VarType,
        gathered: Option<&[Id]>,
        mask: Option<Var>,
    ) -> Result<Vec<Id>> {
        let mut lanes = Vec::new();
        for piece in self.pieces(address, ty, gathered, mask)? {
            lanes.extend(
                self.emit.when(piece.condition, piece.register_class(), |emit| piece.load(emit)),
            );
        }
        let extended = |lane: Id| match ty.dtype.size() {
            ..4 => self.emit.bitcast(DType::U32, ty.dtype, lane),
            _ => Ok(lane),
        };
        lanes.into_iter().map(extended).collect()
    }

    pub fn store(&mut self, address: Address, value: Var, mask: Option<Var>) -> Result<()> {
        let (ty, mut lanes) = (self.code.vars[value.0], self.var(value));
        for lane in lanes.iter_mut().filter(|_| ty.dtype == DType::Bool) {
            *lane = self.emit.cast(DType::Bool, DType::U32, *lane)?;
        }
        let pieces = self.pieces(address, ty, None, mask)?;
        for (piece, lanes) in pieces.iter().zip(lanes.chunks(pieces[0].lanes)) {
            self.emit.when(piece.condition, Class::U32, |emit| {
                piece.store(emit, lanes);
                Vec::new()
            });
        }
        Ok(())
    }
}

impl Emitter {
    /// `address` plus some bytes, which are not negative.
    fn advanced(&mut self, address: Id, bytes: Id, class: Class) -> Id {
        let bytes =
            if class == Class::U64 { bytes } else { self.op(Op::UConvert, Class::U64, &[bytes]) };
        self.op(Op::IAdd, Class::U64, &[address, bytes])
    }
}

impl Piece {
    /// What holds an element's bits on their way to or from memory.
    fn register_class(&self) -> Class {
        if self.dtype.size() < 4 { Class::U32 } else { Class::of(self.dtype) }
    }

    /// The pointer, and the operands that say how it is accessed.
    fn pointer(&self, emit: &mut Emitter) -> (Id, Vec<Operand>) {
        let (class, ty) =
            (self.offset_class, emit.values(self.place.class(self.dtype), self.lanes));
        match self.place {
            Place::Global { address, is_exchanged } => {
                let address = emit.advanced(address, self.offset, class);
                let ty = emit.pointer(StorageClass::PhysicalStorageBuffer, ty);
                let mut access = MemoryAccess::ALIGNED;
                access.set(MemoryAccess::NON_PRIVATE_POINTER, is_exchanged);
                let alignment = Operand::LiteralBit32((self.dtype.size() * self.lanes) as u32);
                (
                    emit.instruction(Op::ConvertUToPtr, ty, references(&[address])),
                    vec![access.into(), alignment],
                )
            }
            Place::Shared { variable, grouped_by } => {
                let mut path = vec![variable, self.offset];
                if grouped_by > 1 {
                    let size = emit.constant(class, grouped_by as u64);
                    path[1] = emit.op(Op::UDiv, class, &[self.offset, size]);
                    path.extend(
                        (self.lanes == 1).then(|| emit.op(Op::UMod, class, &[self.offset, size])),
                    );
                }
                let ty = emit.pointer(StorageClass::Workgroup, ty);
                let pointer = emit.instruction(Op::AccessChain, ty, references(&path));
                (pointer, vec![MemoryAccess::NON_PRIVATE_POINTER.into()])
            }
        }
    }

    /// All the lanes as one value of another class, if that differs.
    fn resized(&self, emit: &mut Emitter, value: Id, [from, to]: [Class; 2]) -> Id {
        let ty = emit.values(to, self.lanes);
        if from == to { value } else { emit.instruction(Op::UConvert, ty, references(&[value])) }
    }

    fn load(&self, emit: &mut Emitter) -> Vec<Id> {
        let classes = [self.place.class(self.dtype), self.register_class()];
        let ((pointer, access), ty) = (self.pointer(emit), emit.values(classes[0], self.lanes));
        let stored = emit.instruction(Op::Load, ty, [references(&[pointer]), access].concat());
        let value = self.resized(emit, stored, classes);
        emit.split(classes[1], value, self.lanes)
    }

    fn store(&self, emit: &mut Emitter, lanes: &[Id]) {
        let classes = [self.register_class(), self.place.class(self.dtype)];
        let value = emit.join(classes[0], lanes);
        let (stored, (pointer, access)) = (self.resized(emit, value, classes), self.pointer(emit));
        let operands = [references(&[pointer, stored]), access].concat();
        emit.push(Instruction::new(Op::Store, None, None, operands));
    }
}

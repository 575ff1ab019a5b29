//! One node as an operator's row sees it. Every argument that the file gives has to be read.

use std::cell::{Cell, RefCell};

use tensmith_ir::{Builder, DType, Error, Result, Value};

use crate::argument::{Arg, FromArg, TensorArg};
use crate::exporter::Exporter;
use crate::heap::Heap;
use crate::program::TensorMeta;
use crate::schema::{self, Parameter};
use crate::sizes::Symbols;

/// Arguments that say where results lie or how gradients flow, and change no value.
const WITHOUT_EFFECT: &[&str] = &[
    "cudnn_enable",
    "cudnn_enabled",
    "device",
    "implicit",
    "layout",
    "memory_format",
    "non_blocking",
    "pin_memory",
    "scale_grad_by_freq",
    "sparse",
    "sparse_grad",
];

struct Slot<'p> {
    parameter: Parameter,
    arg: Arg<'p>,
    /// Whether the file gives it, and the row has not read it yet.
    is_pending: Cell<bool>,
}

pub(crate) struct Node<'a, 'p> {
    /// The operator's name without its overload or a variant's suffix, such as `add`.
    pub name: &'p str,
    pub heap: &'a Heap<'p>,
    pub symbols: &'a Symbols,
    pub exporter: Exporter,
    /// What the exporter recorded of the first result.
    pub recorded: Option<&'p TensorMeta>,
    /// How many results the file names, with each tensor of a list.
    pub result_count: usize,
    slots: Vec<Slot<'p>>,
    writes: RefCell<Vec<(TensorArg<'p>, Value)>>,
}

impl<'a, 'p> Node<'a, 'p> {
    /// Matches the arguments that the file gives with the parameters of `schema`.
    pub fn new(
        name: &'p str,
        schema: &'static str,
        mut given: Vec<(&'p str, Arg<'p>)>,
        (heap, symbols, exporter): (&'a Heap<'p>, &'a Symbols, Exporter),
        (recorded, result_count): (Option<&'p TensorMeta>, usize),
    ) -> Result<Self> {
        let mut slots = Vec::new();
        for parameter in schema::parameters(schema) {
            let position = given.iter().position(|(name, _)| *name == parameter.name);
            let arg = position.map(|n| given.swap_remove(n).1).or_else(|| parameter.default());
            let missing = || Error::invalid(format!("argument `{}` is missing", parameter.name));
            let arg = match (arg.ok_or_else(missing)?, parameter.length) {
                (one @ Arg::Number(_), Some(length)) => Arg::List(vec![one; length]),
                (Arg::List(one), Some(length)) if one.len() == 1 => {
                    Arg::List(vec![one[0].clone(); length])
                }
                (arg, _) => arg,
            };
            let matters = !parameter.is_destination && !WITHOUT_EFFECT.contains(&parameter.name);
            let is_pending = position.is_some() && matters && !matches!(arg, Arg::None);
            slots.push(Slot { parameter, arg, is_pending: is_pending.into() });
        }
        match given.first() {
            Some((name, _)) => Err(unread(name)),
            None => Ok(Self {
                name,
                heap,
                symbols,
                exporter,
                recorded,
                result_count,
                slots,
                writes: RefCell::default(),
            }),
        }
    }

    /// A copy with the arguments that `change` gives. It takes over the duty to read them.
    pub fn with_arguments(
        &self,
        mut change: impl FnMut(&str, &Arg<'p>) -> Result<Arg<'p>>,
    ) -> Result<Self> {
        let slots = self.slots.iter().map(|Slot { parameter, arg, is_pending }| {
            let (parameter, is_pending) = (*parameter, is_pending.take().into());
            Ok(Slot { parameter, arg: change(parameter.name, arg)?, is_pending })
        });
        Ok(Self { slots: slots.collect::<Result<_>>()?, writes: RefCell::default(), ..*self })
    }

    /// The arguments in order, with their names. They do not count as read.
    pub fn arguments(&self) -> impl Iterator<Item = (&'static str, &Arg<'p>)> {
        self.slots.iter().map(|slot| (slot.parameter.name, &slot.arg))
    }

    /// Whether the first result is complex.
    pub fn gives_complex(&self) -> bool {
        self.recorded.is_some_and(TensorMeta::is_complex)
    }

    /// The argument `name`. One that this overload lacks reads as None.
    pub fn get<T: FromArg<'p>>(&self, name: &str) -> Result<T> {
        read(name, self.slots.iter().find(|slot| slot.parameter.name == name))
    }

    /// The argument `name`, which this does not count as read.
    pub fn peek(&self, name: &str) -> &Arg<'p> {
        self.slots.iter().find(|slot| slot.parameter.name == name).map_or(&Arg::None, |s| &s.arg)
    }

    /// The argument `name`, or `default` if it is None or this overload lacks it.
    pub fn get_or<T: FromArg<'p>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get::<Option<T>>(name)?.unwrap_or(default))
    }

    /// The argument at a position, for operators that call the same thing by different names.
    pub fn at<T: FromArg<'p>>(&self, position: usize) -> Result<T> {
        let slot = self.slots.get(position);
        read(slot.map_or("?", |slot| slot.parameter.name), slot)
    }

    /// The first argument, a tensor.
    pub fn input(&self) -> Result<Value> {
        self.at(0)
    }

    /// The first `N` arguments.
    pub fn first<T: FromArg<'p> + Copy, const N: usize>(&self) -> Result<[T; N]> {
        let mut all = [self.at(0)?; N];
        (1..N).try_for_each(|position| self.at(position).map(|arg| all[position] = arg))?;
        Ok(all)
    }

    /// Whether this overload has the argument.
    pub fn has(&self, name: &str) -> bool {
        self.slots.iter().any(|slot| slot.parameter.name == name)
    }

    /// Accepts arguments that have no bearing on the results.
    pub fn ignore(&self, names: &[&str]) {
        let slots = self.slots.iter().filter(|slot| names.contains(&slot.parameter.name));
        slots.for_each(|slot| slot.is_pending.set(false));
    }

    /// The argument `name` as an axis of `x`.
    pub fn axis(&self, b: &Builder, name: &str, x: Value) -> Result<usize> {
        axis(b, self.get(name)?, b.rank(x)?)
    }

    /// What stands beside the word that the argument `name` holds.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        tensmith_frontend::choose(&format!("argument `{name}`"), Some(self.get(name)?), choices)
    }

    /// The argument `dtype`. Without one it follows PyTorch's default dtype at the time of export,
    /// which only the recorded result tells.
    pub fn result_dtype(&self) -> Result<DType> {
        match self.get("dtype")? {
            Some(dtype) => Ok(dtype),
            None => self.recorded.ok_or_else(|| Error::invalid("its result has no dtype"))?.dtype(),
        }
    }

    /// The number of spatial axes that a name such as `conv2d` states.
    pub fn spatial_rank(&self) -> usize {
        ["1d", "2d", "3d"].iter().position(|mark| self.name.contains(mark)).map_or(2, |n| n + 1)
    }

    /// The argument `name`, a list with `count` entries.
    pub fn list<T: FromArg<'p> + Clone>(&self, name: &str, count: usize) -> Result<Vec<T>> {
        match self.get::<Vec<T>>(name)? {
            one if one.len() == 1 => Ok(vec![one[0].clone(); count]),
            list if list.len() == count => Ok(list),
            list => Err(Error::invalid(format!(
                "argument `{name}` has {} entries, but must have {count}",
                list.len()
            ))),
        }
    }

    /// Changes an argument in place as a side effect.
    pub fn write(&self, tensor: TensorArg<'p>, value: Value) {
        self.writes.borrow_mut().push((tensor, value));
    }

    /// The arguments that results are written into, with their names.
    pub fn destinations(&self) -> Result<Vec<(&'static str, TensorArg<'p>)>> {
        let slots = self.slots.iter().filter(|slot| slot.parameter.is_destination);
        slots
            .map(|slot| Ok((slot.parameter.name, read(slot.parameter.name, Some(slot))?)))
            .collect()
    }

    /// Gives the side effects, or refuses a node that says something which its row did not read.
    pub fn finish(self) -> Result<Vec<(TensorArg<'p>, Value)>> {
        match self.slots.iter().find(|slot| slot.is_pending.get()) {
            Some(slot) => Err(unread(slot.parameter.name)),
            None => Ok(self.writes.into_inner()),
        }
    }
}

fn read<'p, T: FromArg<'p>>(name: &str, slot: Option<&Slot<'p>>) -> Result<T> {
    let arg = slot.inspect(|slot| slot.is_pending.set(false)).map_or(&Arg::None, |slot| &slot.arg);
    T::from_arg(arg).ok_or_else(|| {
        Error::unsupported(format!("argument `{name}` cannot be {}", arg.describe()))
    })
}

fn unread(name: &str) -> Error {
    Error::unsupported(format!("argument `{name}` is not supported"))
}

/// An axis of a tensor of `rank`. PyTorch lets a tensor of rank 0 have the axes 0 and -1.
pub(crate) fn axis(b: &Builder, axis: i64, rank: usize) -> Result<usize> {
    tensmith_ops::normalize_axis(b, axis, rank.max(1))
}

//! Which inputs a model has, and their types.

use std::collections::{HashMap, HashSet};

use tensmith_ir::{Builder, DType, Error, Expr, MAX_RANK, Result, Tensor, TensorType, Type, Value};

use crate::names::Sizes;
use crate::proto::{Dimension, GraphProto, TensorProto, ValueInfo};
use crate::signature::{container_type, fixed_size, map_type};
use crate::weights::Weights;
use crate::{Options, order, tensor};

/// Before this version of the format, every initializer had to be listed as an input.
const FIRST_IR_WITH_DEFAULTS: i64 = 4;

/// Listed initializers of up to this many bytes in all can be fed without being asked for.
const MAX_UNASKED_BYTES: usize = 64 << 10;

/// An initializer that a call may replace.
pub(crate) struct Fed<'a> {
    name: &'a str,
    declared: Option<&'a ValueInfo>,
    default: Tensor,
}

pub(crate) struct Inputs<'a> {
    graph: &'a GraphProto,
    options: &'a Options,
    /// The inputs that have no initializer.
    pub required: Vec<&'a ValueInfo>,
    /// The names that the outputs depend on.
    used: HashSet<&'a str>,
}

impl<'a> Inputs<'a> {
    /// An input of a type that Tensmith lacks is left out if nothing reads it.
    pub fn new(graph: &'a GraphProto, options: &'a Options) -> Result<Self> {
        let constants: HashSet<&str> = graph.constant_names().collect();
        let used = order::needed(&graph.node, graph.output_names())?.names;
        let is_known = |input: &ValueInfo| {
            input.ty.as_ref().is_some_and(|ty| match (&ty.tensor, &ty.map) {
                (Some(own), _) if own.elem_type == tensor::STRING => own.shape.is_some(),
                (_, Some(map)) => map_type(map, Vec::new()).is_ok(),
                _ => container_type(ty, None).is_ok(),
            })
        };
        let is_required = |input: &&ValueInfo| {
            !constants.contains(&*input.name) && (used.contains(&*input.name) || is_known(input))
        };
        let required: Vec<&ValueInfo> = graph.input.iter().filter(is_required).collect();
        options.check_pinned(&required.iter().map(|input| &*input.name).collect::<Vec<_>>())?;
        Ok(Self { graph, options, required, used })
    }

    /// The tensors that are read, and whose rank neither the file nor the options give.
    pub fn unranked(&self) -> Vec<&'a str> {
        let is_unranked = |input: &&&ValueInfo| {
            let (name, tensor) =
                (&*input.name, input.ty.as_ref().and_then(|ty| ty.tensor.as_ref()));
            let is_told =
                self.options.shapes().contains_key(name) || self.options.rank(name).is_some();
            tensor.is_some_and(|tensor| tensor.shape.is_none())
                && !is_told
                && self.used.contains(name)
        };
        self.required.iter().filter(is_unranked).map(|input| &*input.name).collect()
    }

    /// The initializers that the options ask to be fed.
    pub fn asked_for(&self, weights: &Weights) -> Result<Vec<Fed<'a>>> {
        let known: HashSet<&str> = self.graph.initializer.iter().map(|t| &*t.name).collect();
        if let Some(name) = self.options.feeds().iter().find(|name| !known.contains(name.as_str()))
        {
            return Err(Error::invalid(format!("{name:?} is to be fed, but is no initializer")));
        }
        self.fed(weights, &|tensor| self.options.feeds().contains(&tensor.name))
    }

    /// Those, and the initializers that the file lists as inputs if it seems to mean that.
    ///
    /// Some exporters list every weight, and a weight that can be fed cannot be prepared while
    /// compiling. So listed ones count only if they are small, or the lesser part of the model.
    /// Where all are listed, matrices among them, integers and filters never count: shapes that
    /// are not known and filters that are not packed slow even a small model.
    pub fn meant(&self, weights: &Weights, ir_version: i64) -> Result<Vec<Fed<'a>>> {
        let listed: HashSet<&str> = self.graph.input.iter().map(|input| &*input.name).collect();
        let (ours, others): (Vec<&TensorProto>, Vec<_>) =
            self.graph.initializer.iter().partition(|tensor| listed.contains(&*tensor.name));
        let total = |tensors: &[&TensorProto]| {
            tensors.iter().fold(0_usize, |sum, proto| sum.saturating_add(tensor::bytes(proto)))
        };
        let is_meant = ir_version >= FIRST_IR_WITH_DEFAULTS
            && total(&ours) <= MAX_UNASKED_BYTES.max(total(&others));
        let is_habit = others.is_empty() && ours.iter().any(|tensor| tensor.dims.len() > 1);
        let convolutions = self.graph.node.iter().filter(|node| node.op_type.starts_with("Conv"));
        let filters: HashSet<&String> = convolutions.filter_map(|node| node.input.get(1)).collect();
        self.fed(weights, &|proto| {
            let dtype = tensor::dtype(proto.data_type.into());
            let slows = |dtype: DType| dtype.is_int() || filters.contains(&proto.name);
            let counts = dtype.is_ok_and(|dtype| !(is_habit && slows(dtype)));
            self.options.feeds().contains(&proto.name)
                || (is_meant && counts && listed.contains(&*proto.name))
        })
    }

    fn fed(
        &self,
        weights: &Weights,
        is_fed: &dyn Fn(&TensorProto) -> bool,
    ) -> Result<Vec<Fed<'a>>> {
        let declared: HashMap<&str, _> = self.graph.input.iter().map(|i| (&*i.name, i)).collect();
        let chosen = self.graph.latest_initializers().into_iter().filter(|proto| is_fed(proto));
        let fed = |proto: &'a TensorProto| {
            let (name, default) = (&*proto.name, weights.dense(proto)?);
            Ok(Fed { name, declared: declared.get(name).copied(), default })
        };
        chosen.map(fed).collect()
    }

    /// Declares the required inputs and then the `fed` ones. `ranks` has those of the unranked.
    pub fn declare(
        &self,
        b: &mut Builder,
        sizes: &Sizes<'a>,
        ranks: &HashMap<&str, usize>,
        fed: &[Fed<'a>],
    ) -> Result<Vec<(&'a str, Value)>> {
        for &(size, said) in sizes.0.values() {
            let Some(symbol) = size.as_sym() else { continue };
            b.reserve(symbol);
            if said != size {
                b.name_says(symbol, said);
            }
        }
        let mut values = Vec::new();
        for input in &self.required {
            let name = &*input.name;
            let rank = self.options.rank(name).or(ranks.get(name).copied());
            let ty = self.type_of(b, input, sizes, rank);
            values.push((name, b.input(name, ty.map_err(|e| e.at(&format!("input {name:?}")))?)?));
        }
        for Fed { name, declared, default } in fed {
            let ty = fed_type(b, declared.and_then(ValueInfo::dims), default);
            values.push((name, b.input_with_default(name, ty, Some(default.clone()))?));
        }
        Ok(values)
    }

    fn type_of(
        &self,
        b: &mut Builder,
        input: &'a ValueInfo,
        sizes: &Sizes<'a>,
        rank: Option<usize>,
    ) -> Result<Type> {
        let ty = input.ty.as_ref().ok_or_else(|| Error::invalid("it has no type"))?;
        if let Some(map) = &ty.map {
            return map_type(map, Vec::new());
        }
        let pinned = self.options.shapes().get(&input.name);
        let declared = input.dims().filter(|dims| rank.is_none_or(|rank| rank == dims.len()));
        let rank = pinned.map(Vec::len).or(rank).or(declared.map(<[_]>::len));
        // A tensor that still has no rank is never read. As an optional, it can be anything.
        let (Some(tensor), Some(rank)) = (&ty.tensor, rank) else {
            return container_type(ty, pinned);
        };
        let dim = |axis: usize| {
            let named = sizes.0.get(&(&*input.name, axis)).map(|&(size, _)| size);
            (named.or(pinned.map(|pinned| pinned[axis].into())))
                .or_else(|| fixed_size(&declared?[axis]))
                .unwrap_or_else(|| b.fresh_size().into())
        };
        Ok(Type::array(tensor::element_type(tensor.elem_type.into())?, (0..rank).map(dim)))
    }
}

/// The type of `default`, with any size for a dim that is `declared` as dynamic. Names count for
/// nothing here: a default for a batch of 1 may be broadcast.
fn fed_type(b: &mut Builder, declared: Option<&[Dimension]>, default: &Tensor) -> Type {
    let own = TensorType::of(default);
    // A rank may depend on the length of a list of sizes or axes.
    let is_list = own.dtype() == DType::I64 && matches!(*default.shape(), [..=MAX_RANK]);
    let Some(declared) = declared.filter(|dims| dims.len() == own.dims().len() && !is_list) else {
        return Type::Tensor(own);
    };
    let dim = |(declared, &size): (_, &Expr)| match fixed_size(declared) {
        Some(_) => size,
        None => b.fresh_size().into(),
    };
    Type::tensor(own.dtype(), declared.iter().zip(own.dims()).map(dim))
}

//! Checks the rules that every function obeys, so that a pass's fault is found where it is made.

mod kernel;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};
use tensmith_arith::{Expr, Sym};

use crate::fused::{GroupTensor, Stage};
use crate::graph::{Node, NodeKind, Region};
use crate::tir::Code;
use crate::{Error, Function, PartialType, Result, TensorType, Type, Value};

/// Makes sure that each value and symbol is defined once and used in its scope, that each node has
/// the operands and results of its kind, and that kernels are well typed.
///
/// Sizes must not differ by a constant; that they are equal is the builder's to prove.
pub fn verify(function: &Function) -> Result<()> {
    let mut verifier = Verifier {
        function,
        defined: FxHashSet::default(),
        values: IndexSet::default(),
        symbols: IndexSet::default(),
        codes: FxHashSet::default(),
    };
    ensure(function.output_names.len() == function.body.results.len(), || {
        "an output has no name".into()
    })?;
    verifier.region(&function.body, &[], true.into())?;
    function.check_states()
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::internal(fault())) }
}

fn may_be_equal(a: Expr, b: Expr) -> bool {
    (a - b).as_const().is_none_or(|difference| difference == 0)
}

/// Whether a value of type `ty` may stand where `wanted` is declared.
fn fits(ty: &Type, wanted: &Type) -> bool {
    use Type::{Optional, OptionalSequence, Sequence};
    match (ty, wanted) {
        (Type::Tuple(a), Type::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| fits(a, b))
        }
        (Type::Tensor(a), Optional(b)) => PartialType::of(a).join(b).is_some(),
        (Sequence(a) | OptionalSequence(a), OptionalSequence(b))
        | (Sequence(a), Sequence(b))
        | (Optional(a), Optional(b)) => a.join(b).is_some(),
        _ => ty.same_form(wanted),
    }
}

struct Verifier<'f> {
    function: &'f Function,
    defined: FxHashSet<Value>,
    values: IndexSet<Value, FxBuildHasher>,
    symbols: IndexSet<Sym, FxBuildHasher>,
    /// The code that has been verified.
    codes: FxHashSet<*const Code>,
}

impl<'f> Verifier<'f> {
    /// `own` is bound for the whole region, and `again` is evaluated at its end.
    fn region(&mut self, region: &Region, own: &[Sym], again: Expr) -> Result<()> {
        let outer = (self.values.len(), self.symbols.len());
        self.define(&region.params, &[own, &region.binds].concat())?;
        for node in &region.nodes {
            self.node(node).map_err(|error| error.at(&node.source))?;
        }
        self.use_values(&region.results)?;
        self.use_symbols(again.symbols())?;
        self.values.truncate(outer.0);
        self.symbols.truncate(outer.1);
        Ok(())
    }

    fn define(&mut self, values: &[Value], binds: &[Sym]) -> Result<()> {
        for &symbol in binds {
            ensure(self.symbols.insert(symbol), || format!("`{symbol}` is bound twice"))?;
        }
        for &value in values {
            let is_new = value.index() < self.function.value_count() && self.defined.insert(value);
            ensure(is_new, || "a value is defined twice".into())?;
            self.use_symbols(&self.function.ty(value).symbols())?;
            self.values.insert(value);
        }
        Ok(())
    }

    fn use_values(&self, values: &[Value]) -> Result<()> {
        let in_scope = values.iter().all(|value| self.values.contains(value));
        ensure(in_scope, || "a value is used outside its scope".into())
    }

    fn use_symbols(&self, symbols: &[Sym]) -> Result<()> {
        symbols.iter().try_for_each(|symbol| {
            ensure(self.symbols.contains(symbol), || {
                format!("`{symbol}` is used outside its scope")
            })
        })
    }

    fn types(&self, values: &[Value]) -> Vec<&'f Type> {
        values.iter().map(|&value| self.function.ty(value)).collect()
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        self.use_values(&node.inputs)?;
        match (&node.kind, &node.regions[..]) {
            (NodeKind::Loop { index, limit, again }, [body]) => {
                self.use_symbols(limit.symbols())?;
                self.region(body, &[*index], *again)?;
            }
            (kind, regions) => {
                self.use_symbols(&kind.symbols())?;
                regions.iter().try_for_each(|region| self.region(region, &[], true.into()))?;
            }
        }
        self.define(&node.outputs, &node.binds)?;
        let (inputs, outputs) = (self.types(&node.inputs), self.types(&node.outputs));
        let alone: FxHashSet<Sym> =
            outputs.iter().flat_map(|ty| ty.sizes()).filter_map(Expr::as_sym).collect();
        let is_bound = node.binds.iter().all(|symbol| alone.contains(symbol));
        ensure(is_bound, || "a node binds a symbol that is none of its results' sizes".into())?;
        if let NodeKind::Launch(kernel) = &node.kind
            && self.codes.insert(&*kernel.code)
        {
            kernel::verify(&kernel.code)?;
        }
        ensure(self.has_its_form(node, &inputs, &outputs), || {
            let text = |types: &[&Type]| Type::Tuple(types.iter().copied().cloned().collect());
            format!("a node of this kind cannot take {} and give {}", text(&inputs), text(&outputs))
        })
    }

    fn has_its_form(&self, node: &Node, inputs: &[&Type], outputs: &[&Type]) -> bool {
        use Type::{Scalar, Shape, Tensor, Tuple};
        let all_fit = |values: &[Value], wanted: &[&Type]| {
            values.len() == wanted.len()
                && self.types(values).into_iter().zip(wanted).all(|(ty, wanted)| fits(ty, wanted))
        };
        let is_plain = node.regions.is_empty() && node.binds.is_empty();
        match (&node.kind, inputs, outputs, &node.regions[..]) {
            (NodeKind::If(_), [], _, regions @ [_, _]) => {
                regions.iter().all(|r| r.params.is_empty() && all_fit(&r.results, outputs))
            }
            (NodeKind::Loop { .. }, _, _, [body]) => {
                let params = self.types(&body.params);
                all_fit(&node.inputs, &params)
                    && all_fit(&body.results, &params)
                    && all_fit(&body.params, outputs)
            }
            (NodeKind::Builtin(..), _, _, []) => {
                !inputs.iter().chain(outputs).any(|ty| matches!(ty, Tuple(_)))
            }
            (NodeKind::MatchCast, [Tensor(ty)], [sizes @ (Shape(_) | Scalar(_))], []) => {
                !ty.dtype().is_float() && may_be_equal(ty.elements(), sizes.sizes().len().into())
            }
            (NodeKind::MatchCast, [ty], [pattern], []) => ty.same_form(pattern),
            _ if !is_plain => false,
            (NodeKind::Constant(tensor), [], [Tensor(ty)], _) => *ty == TensorType::of(tensor),
            (NodeKind::Ints(elements), [], [Tensor(ty)], _) => {
                !ty.dtype().is_float() && ty.elements() == elements.len().into()
            }
            (NodeKind::Sizes, [], [Shape(_) | Scalar(_)], _)
            | (NodeKind::Check { .. }, [], [], _)
            | (NodeKind::Op(_), ..) => true,
            (NodeKind::Compute(compute), _, [Tensor(ty)], _) => {
                (ty.dtype(), ty.dims()) == (compute.body().dtype(), compute.dims())
                    && compute.has_closed_body()
                    && compute.body().loads().all(|load| {
                        let ty = inputs.get(load.input).and_then(|ty| ty.as_tensor());
                        ty.is_some_and(|ty| {
                            (ty.dtype(), ty.dims().len()) == (load.dtype, load.indices.len())
                        })
                    })
            }
            (NodeKind::Reshape, [Tensor(from)], [Tensor(to)], _) => {
                from.dtype() == to.dtype() && may_be_equal(from.elements(), to.elements())
            }
            (NodeKind::Fused(group), ..) => {
                let is_declared = |(ty, declared): (&&Type, &GroupTensor)| {
                    ty.same_form(&Tensor(declared.ty.clone()))
                };
                let is_well_numbered = |stage: &Stage| {
                    (inputs.len()..group.tensors.len()).contains(&stage.output)
                        && stage.loads().all(|load| {
                            let dtype = group.tensors.get(load.input).map(|read| read.ty.dtype());
                            dtype == Some(load.dtype) && load.indices.len() == 1
                        })
                };
                inputs.len() + outputs.len() == group.arguments
                    && group.arguments <= group.tensors.len()
                    && inputs.iter().chain(outputs).zip(&group.tensors).all(is_declared)
                    && group.stages.iter().all(is_well_numbered)
            }
            (NodeKind::Launch(kernel), ..) => {
                kernel.sizes.len() == kernel.code.sizes.len()
                    && kernel::argument_count(&kernel.code) <= inputs.len() + outputs.len()
                    && inputs.iter().chain(outputs).all(|ty| ty.as_tensor().is_some())
            }
            (NodeKind::Tuple, _, [Tuple(fields)], _) => fields.iter().eq(inputs.iter().copied()),
            (NodeKind::Field(index), [Tuple(fields)], [ty], _) => fields.get(*index) == Some(ty),
            _ => false,
        }
    }
}

//! Builds one function's body inside another.

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, MAX_SIZE, Sym};

use super::{Rewriter, Visit};
use crate::{Builder, Error, Function, Input, Node, NodeKind, Result, Type, Value};

impl Builder {
    /// **Unstable.** Adds the body of `function`, with `arguments` for its inputs, and gives its
    /// outputs. The nodes get the present source, or keep their own if there is none.
    ///
    /// The function's symbols are its own, whatever they are called. Those in its inputs' types
    /// stand for the arguments' sizes, and a size that the types state twice is checked. An
    /// argument must have the dtype and the rank of its input; for a shape or a scalar it may also
    /// be a tensor of integers.
    pub fn call(&mut self, function: &Function, arguments: &[Value]) -> Result<Vec<Value>> {
        let source = self.source().to_owned();
        let (arguments, symbols) =
            bind_inputs(self, function, arguments).map_err(|error| error.at(&source))?;
        let mut rewriter = Rewriter {
            old: function,
            values: vec![None; function.value_count()],
            symbols,
            learnt: Vec::new(),
            folds: true,
            flattens: false,
        };
        rewriter.receive(self, function.body().params(), &arguments, &[])?;
        rewriter.region(self, function.body(), &mut |rewriter, b, node| {
            if !source.is_empty() {
                b.set_source(&source);
            }
            if !node.regions().is_empty() {
                return Ok(Visit::Keep);
            }
            copy_renamed(rewriter, b, node).map(Visit::Replace).map_err(|error| error.at(&source))
        })?;
        self.set_source(&source);
        rewriter.values(function.body().results())
    }
}

/// Copies a node without regions. A symbol that it binds becomes the size that it must be, where
/// that is known, and else a new symbol.
fn copy_renamed(rewriter: &mut Rewriter<'_>, b: &mut Builder, node: &Node) -> Result<Vec<Value>> {
    let inputs = rewriter.values(node.inputs())?;
    let renamed: Vec<(Sym, Sym)> =
        node.binds().iter().map(|&own| (own, b.fresh_like(own))).collect();
    renamed.iter().for_each(|&(own, fresh)| rewriter.learn(own, fresh.into()));
    if matches!(node.kind(), NodeKind::MatchCast) {
        let (known, _) = b.learn_from_cast(inputs[0], &rewriter.ty(node.outputs()[0]))?;
        let known: FxHashMap<Sym, Expr> = known.into_iter().collect();
        for (own, fresh) in renamed {
            known.get(&fresh).into_iter().for_each(|&size| rewriter.learn(own, size));
        }
    }
    rewriter.copy(b, node, &inputs)
}

/// One size in the type of an input, and the argument's size in that place.
struct Size<'f> {
    input: &'f Input,
    declared: Expr,
    given: Expr,
}

/// The arguments in the form of their inputs, and what each symbol of the inputs stands for.
fn bind_inputs(
    b: &mut Builder,
    function: &Function,
    arguments: &[Value],
) -> Result<(Vec<Value>, FxHashMap<Sym, Expr>)> {
    let inputs = function.inputs();
    if arguments.len() != inputs.len() {
        let (taken, given) = (inputs.len(), arguments.len());
        return Err(Error::invalid(format!("the function takes {taken} arguments, not {given}")));
    }
    let (mut values, mut sizes) = (Vec::new(), Vec::new());
    for (input, &argument) in inputs.iter().zip(arguments) {
        let ty = function.ty(input.value());
        let value = in_form_of(b, ty, argument)?;
        if !ty.same_form(b.ty(value)) {
            return Err(mismatch(input, ty, b.ty(argument)));
        }
        let pairs = ty.sizes_beside(b.ty(value)).into_iter();
        sizes.extend(pairs.map(|(declared, given)| Size { input, declared, given }));
        values.push(value);
    }

    let symbols = solve(&sizes);
    let lookup = |symbol| symbols.get(&symbol).copied();
    for &Size { input, declared, given } in &sizes {
        let (name, ty) = (input.name(), function.ty(input.value()));
        let mut holds = declared.substitute(&lookup).equals(given);
        for &symbol in declared.symbols() {
            let value = lookup(symbol).ok_or_else(|| {
                Error::invalid(format!("`{symbol}` cannot be worked out from `%{name}: {ty}`"))
                    .with_remedy("let it stand alone as a dim of some parameter")
            })?;
            // The function relies on the range of a size, which only a tensor's dim is sure to have.
            let is_dim = ty.dims().is_some() && declared == symbol.into();
            if symbol.is_size() && !is_dim {
                holds = holds.and(value.greater_eq(0)).and(value.less_eq(MAX_SIZE));
            }
        }
        let (message, shown) = match declared.substitute(&lookup) {
            expected if expected == given => ("a size cannot be {}".to_owned(), vec![given]),
            _ if declared.symbols().is_empty() => {
                (format!("a size must be {declared}, but is {{}}"), vec![given])
            }
            expected => (format!("`{declared}` is {{}}, but is given {{}}"), vec![expected, given]),
        };
        let remedy = "change that type, or the sizes that reach it";
        b.require(holds, &format!("in `%{name}: {ty}`, {message}; {remedy}"), &shown)?;
    }
    for (input, &value) in inputs.iter().zip(&values) {
        let ty = function.ty(input.value());
        if !b.ty(value).implies_partial_types(&ty.map(&mut |size| size.substitute(&lookup))) {
            return Err(mismatch(input, ty, b.ty(value)));
        }
    }
    Ok((values, symbols))
}

/// `argument`, with its elements read into a shape or a scalar if `ty` is one.
fn in_form_of(b: &mut Builder, ty: &Type, argument: Value) -> Result<Value> {
    let integers = b.ty(argument).as_tensor().filter(|tensor| !tensor.dtype().is_float());
    let sizes = match (ty, integers.map(|tensor| tensor.dims().len())) {
        (Type::Scalar(_), Some(0)) => Type::Scalar(b.read_int(argument)?),
        (Type::Shape(_), Some(1)) => Type::Shape(b.read_ints(argument)?),
        _ => return Ok(argument),
    };
    b.sizes(sizes)
}

/// What each symbol stands for: the first size where it stands alone, or else the solution of a
/// size such as `2*n + 1`. The caller checks that every size then comes out right.
fn solve(sizes: &[Size<'_>]) -> FxHashMap<Sym, Expr> {
    let mut symbols = FxHashMap::default();
    for size in sizes {
        if let Some(symbol) = size.declared.as_sym() {
            symbols.entry(symbol).or_insert(size.given);
        }
    }
    for size in sizes {
        let mut unknown = size.declared.symbols().iter().filter(|s| !symbols.contains_key(*s));
        if let (Some(&symbol), None) = (unknown.next(), unknown.next())
            && let Some((scale, offset)) = size.declared.linear_in(symbol)
            && scale.as_const().is_some()
        {
            let offset = offset.substitute(&|symbol| symbols.get(&symbol).copied());
            symbols.insert(symbol, (size.given - offset) / scale);
        }
    }
    symbols
}

fn mismatch(input: &Input, declared: &Type, given: &Type) -> Error {
    Error::invalid(format!("the parameter `%{}: {declared}` is given {given}", input.name()))
        .with_remedy("give the parameter that dtype and rank; a function takes only one of each")
}

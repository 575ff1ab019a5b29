//! The function's inputs and outputs: the user's, the stored tensors, and what is changed in place.

use std::collections::{HashMap, HashSet};

use tensmith_frontend::operators::Operators;
use tensmith_ir::{Builder, DType, Error, Expr, Function, Result, Sym, Type, Value};

use crate::archive::{Archive, Stored, damaged};
use crate::argument::{Arg, TensorArg};
use crate::exporter::Exporter;
use crate::graph::State;
use crate::nesting::Nesting;
use crate::number::Number;
use crate::ops::complex;
use crate::program::{Argument, Bounds, InputSpec, OutputSpec, Program, SymInt, TensorMeta};
use crate::{Options, guards, sizes};

/// PyTorch takes a lower bound up to this for an accident of tracing, and does not enforce it.
const TRACED_MINIMUM: i64 = 2;

/// Builds the whole function.
pub(crate) fn build(
    program: &Program,
    archive: &Archive,
    options: &Options,
    operators: &Operators<'_>,
) -> Result<Function> {
    let exporter = Exporter::of(program, archive.default_dtype()?);
    let importer = || Importer::new(program, archive, options, State::new(exporter, operators));
    let (function, changed) = importer().build(&HashSet::new())?;
    if changed.is_empty() {
        return Ok(function);
    }
    // Only now is it known which buffers are state, which callers must be able to pass back in.
    Ok(importer().build(&changed)?.0)
}

struct Importer<'p> {
    b: Builder,
    state: State<'p>,
    program: &'p Program,
    archive: &'p Archive,
    options: &'p Options,
    ranges: HashMap<Expr, &'p Bounds>,
    /// The stored tensors by the entry that holds their storage.
    stored: HashMap<String, Vec<(Stored<'p>, TensorArg<'p>)>>,
}

/// An input of the graph under the name that the user knows.
type Named<'p> = (&'p str, Arg<'p>);

impl<'p> Importer<'p> {
    fn new(
        program: &'p Program,
        archive: &'p Archive,
        options: &'p Options,
        state: State<'p>,
    ) -> Self {
        Self {
            b: Builder::new("main"),
            state,
            program,
            archive,
            options,
            ranges: ranges(program),
            stored: HashMap::new(),
        }
    }

    /// Gives the function, and the names of the stored tensors that it changes. Those in
    /// `carried` become optional inputs, and states.
    fn build(mut self, carried: &HashSet<&str>) -> Result<(Function, HashSet<&'p str>)> {
        let module = &self.program.graph_module;
        let (graph, signature) = (&module.graph, &module.signature);
        if signature.input_specs.len() != graph.inputs.len()
            || signature.output_specs.len() != graph.outputs.len()
        {
            return Err(damaged("its signature does not fit its graph"));
        }
        let specs = || signature.input_specs.iter().zip(&graph.inputs);
        let of_user = specs().filter_map(|(spec, input)| match spec {
            InputSpec::UserInput {} => Some((input.name().unwrap_or_default(), input)),
            InputSpec::ConstantInput { name } => Some((name.as_str(), input)),
            _ => None,
        });
        let mut user = self.declare_user_inputs(&of_user.collect::<Vec<_>>())?.into_iter();
        let mut inputs: Vec<Named<'p>> = Vec::new();
        let mut stored = HashSet::new();
        for (spec, input) in specs() {
            inputs.push(match spec {
                InputSpec::UserInput {} | InputSpec::ConstantInput { .. } => {
                    user.next().unwrap_or(("", Arg::None))
                }
                InputSpec::Parameter { parameter_name: name }
                | InputSpec::Buffer { buffer_name: name }
                | InputSpec::TensorConstant { tensor_constant_name: name }
                | InputSpec::CustomObj { custom_obj_name: name } => {
                    let label = format!("weight {name:?}");
                    self.b.set_source(&label);
                    let tensor = self.load(name, self.meta(input), carried.contains(&**name));
                    stored.insert(name.as_str());
                    (name, Arg::Tensor(tensor.map_err(|error| error.at(&label))?))
                }
                InputSpec::Token {} => ("", Arg::None),
            });
        }
        self.b.set_source("");
        let arguments = inputs.iter().map(|(_, input)| input.clone()).collect();
        let results = self.state.run(&mut self.b, graph, arguments)?;
        let mut outputs = self.outputs(&signature.output_specs, results, &inputs)?;
        let changed = self.changed(&inputs)?;
        outputs.extend(changed.iter().map(|(name, value)| (format!("{name}_updated"), *value)));
        if outputs.is_empty() {
            return Err(Error::invalid("the program has no outputs"));
        }
        let changed =
            changed.into_iter().map(|(name, _)| name).filter(|name| stored.contains(name));
        let changed: Vec<&str> = changed.collect();
        let states = changed.iter().filter(|name| carried.contains(*name));
        let ties = states.map(|name| (name.to_string(), format!("{name}_updated")));
        Ok((self.b.finish(outputs)?.with_tied(ties)?, changed.into_iter().collect()))
    }

    fn meta(&self, input: &Argument) -> Option<&'p TensorMeta> {
        self.program.graph_module.graph.tensor_values.get(input.name()?)
    }

    fn declare_user_inputs(&mut self, inputs: &[(&'p str, &Argument)]) -> Result<Vec<Named<'p>>> {
        let tensors: Vec<(&str, &TensorMeta)> =
            inputs.iter().filter_map(|&(name, input)| Some((name, self.meta(input)?))).collect();
        self.pin(&tensors)?;
        self.name_symbols(&tensors);
        let mut declared = Vec::new();
        for &(name, input) in inputs {
            let label = format!("input {name:?}");
            self.b.set_source(&label);
            declared.push((name, self.declare(name, input).map_err(|error| error.at(&label))?));
        }
        for (&(name, input), (_, arg)) in inputs.iter().zip(&mut declared) {
            self.b.set_source(&format!("input {name:?}"));
            if let (None, Arg::Tensor(number)) = (self.meta(input), &arg) {
                *arg = Arg::Number(Number::item(&mut self.b, number.value)?);
            }
            self.enforce_ranges(name, arg)?;
        }
        self.b.set_source("");
        let nesting = Nesting::of(&self.program.graph_module, &declared);
        for guard in &self.program.guards_code {
            guards::enforce(&mut self.b, guard, &nesting)?;
        }
        Ok(declared)
    }

    /// Binds the symbols that pinned shapes decide.
    fn pin(&mut self, tensors: &[(&str, &TensorMeta)]) -> Result<()> {
        self.options.check_pinned(&tensors.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
        for (name, meta) in tensors {
            let Some(shape) = self.options.shapes().get(*name) else { continue };
            for (size, &pinned) in meta.sizes.iter().zip(shape) {
                if let Some((symbol, scale, offset)) = self.sole_unknown(size) {
                    self.state
                        .symbols
                        .bind(symbol, ((Expr::from(pinned) - offset) / scale).maximum(0));
                }
            }
        }
        Ok(())
    }

    /// Gives the function a symbol for each of the file's that can be read off the inputs' dims.
    fn name_symbols(&mut self, tensors: &[(&str, &TensorMeta)]) {
        for size in tensors.iter().flat_map(|(_, meta)| &meta.sizes) {
            self.state.symbols.note_example(size);
            if let Some((symbol, ..)) = self.sole_unknown(size) {
                let own = Sym::size(symbol.name());
                self.b.reserve(own);
                self.state.symbols.bind(symbol, own.into());
            }
        }
    }

    /// The parts of a size that is `scale * symbol + offset`, if the symbol is not bound yet.
    fn sole_unknown(&self, size: &SymInt) -> Option<(Sym, Expr, Expr)> {
        let size = sizes::parse(size)?;
        let &[symbol] = size.symbols() else { return None };
        let (scale, offset) = size.linear_in(symbol)?;
        self.state.symbols.get(symbol).is_none().then_some((symbol, scale, offset))
    }

    /// Declares one input. A dynamic Python number is given as a tensor of rank 0.
    fn declare(&mut self, name: &str, input: &Argument) -> Result<Arg<'p>> {
        let (meta, b) = (self.meta(input), &mut self.b);
        let ty = match (meta, input) {
            (Some(meta), _) if meta.is_complex() => return Err(complex::at_the_edge()),
            (Some(meta), _) => {
                let dim = |size| {
                    self.state.symbols.resolve(size).unwrap_or_else(|| b.fresh_size().into())
                };
                let dims: Vec<Expr> = meta.sizes.iter().map(dim).collect();
                let fits =
                    |(dim, &size): (&Expr, &usize)| dim.as_const().is_none() || *dim == size.into();
                match self.options.shapes().get(name) {
                    None => Type::tensor(meta.dtype()?, dims),
                    Some(shape)
                        if shape.len() == dims.len() && dims.iter().zip(shape).all(fits) =>
                    {
                        Type::tensor(meta.dtype()?, shape.iter().copied())
                    }
                    Some(shape) => {
                        let ty = Type::tensor(meta.dtype()?, dims);
                        let cause = format!("it is pinned to {shape:?}, but must be {ty}");
                        return Err(Error::invalid(cause).with_remedy(
                            "pin only its dynamic dims; the others were fixed when it was exported",
                        ));
                    }
                }
            }
            (None, Argument::Int(value)) => return Ok(Arg::Number(Number::literal(*value)?)),
            (None, Argument::Float(value)) => return Ok(Arg::Number(Number::Float(value.0))),
            (None, Argument::Bool(value)) => return Ok(Arg::Number(Number::Bool((*value).into()))),
            _ if self.program.graph_module.graph.sym_int_values.contains_key(name) => {
                Type::tensor(DType::I64, [0; 0])
            }
            _ if input.name().is_some() => {
                return Err(Error::unsupported("only tensors and integers can be dynamic inputs"));
            }
            _ => return Ok(Arg::None),
        };
        let value = b.input(name, ty)?;
        Ok(Arg::Tensor(self.state.allocate(value, meta)))
    }

    /// Checks an input against the declared ranges of its symbols.
    fn enforce_ranges(&mut self, name: &str, input: &Arg<'p>) -> Result<()> {
        let recorded = self.program.graph_module.graph.sym_int_values.get(name);
        let sizes: Vec<(String, Expr, &SymInt)> = match (input, recorded) {
            (Arg::Tensor(TensorArg { value, meta: Some(meta), .. }), _) => {
                let dims = self.b.dims(*value)?.into_iter().zip(&meta.sizes).enumerate();
                dims.map(|(axis, (dim, size))| (format!("dim {axis}"), dim, size)).collect()
            }
            (&Arg::Number(Number::Int(value)), Some(size)) => vec![("it".to_owned(), value, size)],
            _ => Vec::new(),
        };
        for (what, value, size) in sizes {
            self.state.symbols.conform_size(&mut self.b, value, size)?;
            let Some(size) = sizes::parse(size).filter(|size| size.as_const().is_none()) else {
                continue;
            };
            let Some(bounds) = self.ranges.get(&size) else { continue };
            let least = bounds.min_val.filter(|&least| least > TRACED_MINIMUM);
            let least = least.map(|least| (value.greater_eq(least), format!("at least {least}")));
            let most = bounds.max_val.map(|most| (value.less_eq(most), format!("at most {most}")));
            for (holds, bound) in least.into_iter().chain(most) {
                let message = format!(
                    "{what} is {{}}, but the program was exported for {bound}; keep within that, \
                     or export the model's source with a wider `Dim`"
                );
                self.b.require(holds, &message, &[value])?;
            }
        }
        Ok(())
    }

    /// A stored tensor. Tied ones are one tensor.
    fn load(
        &mut self,
        name: &str,
        meta: Option<&'p TensorMeta>,
        is_carried: bool,
    ) -> Result<TensorArg<'p>> {
        let stored = self.archive.find(name)?;
        let sharers = self.stored.entry(stored.entry.clone()).or_default();
        if let Some((_, tied)) = sharers.iter().find(|(other, _)| *other == stored) {
            return Ok(*tied);
        }
        let value = if is_carried {
            let initial = self.archive.dense(&stored)?;
            let ty = Type::tensor(initial.dtype(), initial.shape().iter().copied());
            self.b.input_with_default(name, ty, Some(initial))?
        } else {
            self.archive.load(&mut self.b, &stored)?
        };
        let tensor = self.state.allocate(value, meta);
        sharers.push((stored, tensor));
        Ok(tensor)
    }

    /// The named results. A functional graph's new values of its inputs are written to those.
    fn outputs(
        &mut self,
        specs: &[OutputSpec],
        results: Vec<Arg<'p>>,
        inputs: &[Named<'p>],
    ) -> Result<Vec<(String, Value)>> {
        let by_name: HashMap<&str, &Arg<'p>> =
            inputs.iter().map(|(name, arg)| (*name, arg)).collect();
        let (mut outputs, mut position) = (Vec::new(), 0);
        for (spec, result) in specs.iter().zip(results) {
            position += usize::from(matches!(spec, OutputSpec::UserOutput {}));
            if result.is_complex() && !matches!(spec, OutputSpec::Mutation { .. }) {
                let name = format!("output \"output_{}\"", position.saturating_sub(1));
                return Err(complex::at_the_edge().at(&name));
            }
            let value = match result {
                Arg::Tensor(tensor) => tensor.value,
                Arg::Number(number) => number.tensor(&mut self.b, number.dtype())?,
                Arg::None => continue,
                _ => return Err(Error::unsupported(format!("an output is {}", result.describe()))),
            };
            match spec {
                OutputSpec::UserOutput {} => {
                    outputs.push((format!("output_{}", position - 1), value))
                }
                OutputSpec::Gradient { target } => {
                    outputs.push((format!("{target}_gradient"), value))
                }
                OutputSpec::Mutation { target } => {
                    let Some(Arg::Tensor(input)) = by_name.get(target.as_str()) else {
                        return Err(damaged(format!("it changes {target:?}, which is no input")));
                    };
                    let value =
                        crate::ops::like(&mut self.b, self.state.exporter, value, input.value)?;
                    self.state.heap.write(&mut self.b, input.id, value)?;
                }
                OutputSpec::Token {} => {}
            }
        }
        Ok(outputs)
    }

    /// The last value of each input and stored tensor that was changed in place.
    fn changed(&mut self, inputs: &[Named<'p>]) -> Result<Vec<(&'p str, Value)>> {
        let windows = self.stored.values().filter(|sharers| sharers.len() > 1).flatten();
        let shared: HashSet<_> = windows.map(|(_, tensor)| tensor.id).collect();
        let (mut changed, mut seen) = (Vec::new(), HashSet::new());
        for &(name, ref input) in inputs {
            let Arg::Tensor(TensorArg { id, .. }) = *input else { continue };
            if !self.state.heap.was_written(id) || !seen.insert(id) {
                continue;
            }
            if shared.contains(&id) {
                let cause = format!("{name:?} is changed in place, but shares its storage");
                return Err(Error::unsupported(cause)
                    .with_remedy("in the model's source, register a clone of it"));
            }
            changed.push((name, self.state.heap.read(&mut self.b, id)?));
        }
        Ok(changed)
    }
}

/// The declared ranges by their sizes, in the symbols that [`sizes::parse`] gives.
fn ranges(program: &Program) -> HashMap<Expr, &Bounds> {
    let signed = |size: Expr| size.substitute(&|symbol| Some(Sym::int(symbol.name()).into()));
    let all = program.range_constraints.iter();
    all.filter_map(|(text, bounds)| Some((signed(text.parse().ok()?), bounds))).collect()
}

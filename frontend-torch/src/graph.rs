//! Walks a graph, keeping track of what each name stands for.

use std::collections::HashMap;

use tensmith_frontend::operators::{Operators, Unsupported};
use tensmith_ir::{Builder, Error, Expr, Result, Value};

use crate::argument::{Arg, FromArg, TensorArg};
use crate::autocast::Autocast;
use crate::exporter::Exporter;
use crate::heap::{Heap, TensorId};
use crate::layout::{Layout, MemoryFormat};
use crate::node::Node;
use crate::number::{self, Number};
use crate::ops::{Output, Row, Variant, complex};
use crate::program::{self, Argument, Call, Graph, TensorMeta};
use crate::sizes::Symbols;
use crate::step::Step;
use crate::support::{self, Target};
use crate::{control, outside, schema};

/// What lasts from one graph to the next.
pub(crate) struct State<'p> {
    pub heap: Heap<'p>,
    pub symbols: Symbols,
    pub autocast: Autocast<'p>,
    pub exporter: Exporter,
    operators: &'p Operators<'p>,
}

impl<'p> State<'p> {
    pub fn new(exporter: Exporter, operators: &'p Operators<'p>) -> Self {
        let (heap, symbols, autocast) = Default::default();
        Self { heap, symbols, autocast, exporter, operators }
    }

    /// A new tensor with these elements.
    pub fn allocate(&mut self, value: Value, meta: Option<&'p TensorMeta>) -> TensorArg<'p> {
        TensorArg { id: self.heap.allocate(value, meta), value, meta }
    }

    /// Builds `graph` on `inputs`, and gives its outputs. Tensors are passed by reference.
    pub fn run(
        &mut self,
        b: &mut Builder,
        graph: &'p Graph,
        inputs: Vec<Arg<'p>>,
    ) -> Result<Vec<Arg<'p>>> {
        if inputs.len() != graph.inputs.len() {
            let (declared, given) = (graph.inputs.len(), inputs.len());
            return Err(b.invalid(format!("its graph takes {declared} inputs, not {given}")));
        }
        let source = b.source().to_owned();
        let mut scope = Scope { state: self, graph, names: HashMap::new() };
        for (declared, input) in graph.inputs.iter().zip(inputs) {
            if let Some(name) = declared.name() {
                let defined = scope.define(b, name, Output::Existing(input));
                defined.map_err(|error| error.at(&format!("input {name:?}")))?;
            }
        }
        for call in &graph.nodes {
            let label = call.label();
            b.set_source(&label);
            scope.call(b, call).map_err(|error| error.at(&label))?;
        }
        b.set_source(&source);
        graph.outputs.iter().map(|output| scope.argument(b, output)).collect()
    }
}

/// The names of one graph.
struct Scope<'s, 'p> {
    state: &'s mut State<'p>,
    graph: &'p Graph,
    names: HashMap<&'p str, Arg<'p>>,
}

impl<'p> Scope<'_, 'p> {
    fn lookup(&mut self, b: &mut Builder, name: &str) -> Result<Arg<'p>> {
        match self.names.get(name) {
            Some(&Arg::Tensor(tensor)) => {
                Ok(Arg::Tensor(TensorArg { value: self.state.heap.read(b, tensor.id)?, ..tensor }))
            }
            Some(other) => Ok(other.clone()),
            None => Err(Error::invalid(format!("no input or earlier node defines {name:?}"))),
        }
    }

    fn argument(&mut self, b: &mut Builder, argument: &'p Argument) -> Result<Arg<'p>> {
        let int = |value: &i64| Arg::Number(Number::Int((*value).into()));
        let float = |value: &program::Float| Arg::Number(Number::Float(value.0));
        let truth = |value: &bool| Arg::Number(Number::Bool((*value).into()));
        Ok(match argument {
            Argument::None(_) => Arg::None,
            Argument::Name(name) => self.lookup(b, name)?,
            Argument::Tensor(tensor) => self.lookup(b, &tensor.name)?,
            Argument::Tensors(list) => {
                Arg::List(list.iter().map(|x| self.lookup(b, &x.name)).collect::<Result<_>>()?)
            }
            Argument::Int(value) => Arg::Number(Number::literal(*value)?),
            Argument::Ints(list) => Arg::List(list.iter().map(int).collect()),
            Argument::Float(value) => float(value),
            Argument::Floats(list) => Arg::List(list.iter().map(float).collect()),
            Argument::Complex { real, imag } => Arg::Complex([real.0, imag.0]),
            Argument::Bool(value) => truth(value),
            Argument::Bools(list) => Arg::List(list.iter().map(truth).collect()),
            Argument::Text(text) => Arg::Text(text),
            Argument::DType(code) => Arg::DType(program::dtype(*code)?),
            Argument::MemoryFormat(code) => Arg::MemoryFormat(MemoryFormat::from_code(*code)?),
            Argument::Graph { graph } => Arg::Graph(graph),
            Argument::Either(inner) => self.argument(b, inner)?,
            Argument::List(list) => {
                Arg::List(list.iter().map(|item| self.argument(b, item)).collect::<Result<_>>()?)
            }
            Argument::Operator(target) => Arg::Text(target),
            Argument::Opaque(_) => Arg::Opaque("a Python object"),
        })
    }

    fn call(&mut self, b: &mut Builder, call: &'p Call) -> Result<()> {
        let mut given = Vec::new();
        for input in &call.inputs {
            given.push((input.name.as_str(), self.argument(b, &input.arg)?));
        }
        let names: Vec<Option<&str>> = call.outputs.iter().flat_map(Argument::names).collect();
        let is_from_outside = self.state.operators.find(call.operator()).is_some();
        let outputs = match support::find(call.operator()).filter(|_| !is_from_outside) {
            Some(Target::Aten { name, row, variant, schema }) => {
                let meta = |name: &Option<&str>| self.graph.tensor_values.get((*name)?);
                let recorded: Vec<_> = names.iter().map(meta).collect();
                // Autocast leaves alone what writes into an argument, and complex numbers.
                let writes = schema::parameters(schema).any(|parameter| parameter.is_destination);
                if !writes && !has_complex(&given, &recorded) {
                    self.state.autocast.cast(
                        b,
                        &mut self.state.heap,
                        name,
                        &mut given,
                        &recorded,
                    )?;
                }
                self.aten(b, call, (name, row, variant, schema), given, &recorded)?
            }
            Some(Target::Python) => {
                // `round` is given None for its digits, and `sym_sum` a list.
                let given = given.iter().filter(|(_, arg)| !matches!(arg, Arg::None));
                let lists: Option<Vec<Vec<Number>>> = given.map(|a| Vec::from_arg(&a.1)).collect();
                let operands =
                    lists.ok_or_else(|| Error::invalid("it takes only numbers"))?.concat();
                vec![Output::Existing(Arg::Number(number::apply(b, &call.target, &operands)?))]
            }
            Some(Target::HigherOrder(build)) => {
                build(b, self.state, &control::Arguments(given.into_iter().map(|a| a.1).collect()))?
            }
            None => return self.outside(b, call, &given, &names),
        };
        let mut outputs = outputs.into_iter();
        for name in names {
            let absent = || Output::Existing(Arg::Opaque("a result that only training needs"));
            let output = outputs.next().unwrap_or_else(absent);
            name.map(|name| self.define(b, name, output)).transpose()?;
        }
        Ok(())
    }

    /// Builds a node that no row serves by an operator from outside, and names its results.
    fn outside(
        &mut self,
        b: &mut Builder,
        call: &Call,
        given: &[(&str, Arg<'p>)],
        names: &[Option<&'p str>],
    ) -> Result<()> {
        let operator =
            self.state.operators.find(call.operator()).ok_or_else(Unsupported::reached)?;
        let meta = |name: &Option<&str>| self.graph.tensor_values.get((*name)?);
        if has_complex(given, &names.iter().map(meta).collect::<Vec<_>>()) {
            return Err(complex::refusal());
        }
        let results = outside::build(b, operator, call, given, names.len())?;
        for (name, value) in names.iter().zip(results) {
            let Some(name) = *name else { continue };
            let output = match self.graph.tensor_values.contains_key(name) {
                true => Ok(Output::Fresh(value)),
                false => Number::item(b, value).map(|number| Output::Existing(Arg::Number(number))),
            };
            let defined = output.and_then(|output| self.define(b, name, output));
            let remedy = "let the operator give what PyTorch's does";
            defined.map_err(|error| error.at(b.source()).with_remedy(remedy))?;
        }
        Ok(())
    }

    /// Applies a row, and carries out what the overload changes in place.
    fn aten(
        &mut self,
        b: &mut Builder,
        call: &'p Call,
        (name, row, variant, schema): (&'static str, &Row, Variant, &'static str),
        given: Vec<(&'p str, Arg<'p>)>,
        recorded: &[Option<&'p TensorMeta>],
    ) -> Result<Vec<Output<'p>>> {
        let State { heap, symbols, exporter, .. } = &*self.state;
        let context = (heap, symbols, exporter.at(self.graph, call));
        let results = (recorded.first().copied().flatten(), recorded.len());
        let is_complex = has_complex(&given, recorded);
        let node = Node::new(name, schema, given, context, results)?;
        let mut outputs = match is_complex {
            true => complex::build(b, &node, row, variant)?,
            false => row.build(b, &node, variant)?,
        };
        let destinations = node.destinations()?;
        for (tensor, value) in node.finish()? {
            self.write(b, tensor, value)?;
        }
        let results = outputs.iter_mut().zip(recorded);
        for ((output, &meta), (parameter, tensor)) in results.zip(destinations) {
            let may_resize = parameter != "self" || name == "resize";
            let id = match std::mem::replace(output, Output::Existing(Arg::None)) {
                Output::Fresh(value) if may_resize && is_resized(b, tensor, value, meta)? => {
                    self.resize(b, tensor, value, meta)?
                }
                Output::Fresh(value) | Output::CopyIf(value, ..) => self.write(b, tensor, value)?,
                Output::View(of, steps) => self.state.heap.view(b, of.id, steps)?,
                Output::Existing(_) => return Err(Error::invalid("it has no tensor to write")),
            };
            let input = call.inputs.iter().find(|input| input.name == parameter);
            if let Some(name) = input.and_then(|input| input.arg.name()) {
                self.names.insert(name, Arg::Tensor(TensorArg { id, meta, ..tensor }));
            }
            *output = Output::Existing(Arg::Tensor(TensorArg { id, ..tensor }));
        }
        Ok(outputs)
    }

    fn write(&mut self, b: &mut Builder, tensor: TensorArg<'p>, value: Value) -> Result<TensorId> {
        let old = self.state.heap.read(b, tensor.id)?;
        let value = crate::ops::like(b, self.state.exporter, value, old)?;
        self.state.heap.write(b, tensor.id, value)?;
        Ok(tensor.id)
    }

    /// Writes `value` into a tensor of another shape, and gives what that tensor becomes. It keeps
    /// its storage, in which the new elements follow each other from its first on.
    fn resize(
        &mut self,
        b: &mut Builder,
        tensor: TensorArg<'p>,
        value: Value,
        meta: Option<&'p TensorMeta>,
    ) -> Result<TensorId> {
        let State { heap, symbols, exporter, .. } = self.state;
        let value = exporter.cast(b, value, b.dtype(tensor.value)?)?;
        if heap.is_alone(tensor.id) {
            heap.resize(tensor.id, value, meta);
            return Ok(tensor.id);
        }
        let (dims, room) = (b.dims(value)?, b.tensor(heap.base(tensor.id).value)?.elements());
        if room.is(0) {
            return Ok(heap.allocate(value, meta));
        }
        let offset = tensor.meta.and_then(|meta| symbols.resolve(&meta.storage_offset));
        let fits = |&offset: &Expr| b.holds((offset + dims.iter().product::<Expr>()).less_eq(room));
        let offset = offset.filter(fits).filter(|_| !tensor.is_complex()).ok_or_else(|| {
            Error::unsupported("it may grow a tensor whose storage others share")
                .with_remedy("in the model's source, give `out` the shape of the result")
        })?;
        let strides = Layout::contiguous(&dims).strides();
        let (base, steps) = crate::ops::window(b, (heap, symbols), tensor, dims, &strides, offset)?;
        let id = heap.view(b, base.id, steps)?;
        heap.write(b, id, value).map(|()| id)
    }

    /// Checks a value against what the exporter recorded, and names it.
    fn define(&mut self, b: &mut Builder, name: &'p str, output: Output<'p>) -> Result<()> {
        let State { heap, symbols, .. } = self.state;
        let meta = self.graph.tensor_values.get(name);
        let mut id = match output {
            Output::Fresh(value) => heap.allocate(value, meta),
            Output::CopyIf(value, original, is_copy) => {
                let copy = heap.allocate(value, meta);
                heap.pair(copy, original.id, is_copy);
                copy
            }
            Output::View(of, steps) => {
                if let (Some(Step::Slice { axis, span }), Some(whole), Some(part)) =
                    (steps.first(), of.meta, meta)
                {
                    symbols.bind_offset(whole, part, *axis, span.start());
                }
                heap.view(b, of.id, steps)?
            }
            Output::Existing(Arg::Tensor(tensor)) => tensor.id,
            Output::Existing(mut other) => {
                if let (Arg::Number(Number::Int(size)), Some(recorded)) =
                    (&mut other, self.graph.sym_int_values.get(name))
                {
                    *size = symbols.conform_size(b, *size, recorded)?;
                }
                self.names.insert(name, other);
                return Ok(());
            }
        };
        let value = heap.read(b, id)?;
        if let Some(meta) = meta {
            let dims = symbols.conform(b, value, meta)?;
            if dims != b.dims(value)? {
                id = heap.view(b, id, vec![Step::Reshape(dims)])?;
            }
        }
        self.names.insert(name, Arg::Tensor(TensorArg { id, value, meta }));
        Ok(())
    }
}

/// Whether a node takes or gives anything complex.
fn has_complex(given: &[(&str, Arg<'_>)], recorded: &[Option<&TensorMeta>]) -> bool {
    given.iter().any(|(_, arg)| arg.is_complex())
        || recorded.iter().flatten().any(|meta| meta.is_complex())
}

/// Whether `value`, which was recorded as `meta`, has another shape than the tensor that gets it.
fn is_resized(
    b: &Builder,
    tensor: TensorArg<'_>,
    value: Value,
    meta: Option<&TensorMeta>,
) -> Result<bool> {
    let (old, new) = (b.dims(tensor.value)?, b.dims(value)?);
    let was_resized = tensor.meta.zip(meta).is_none_or(|(old, new)| old.sizes != new.sizes);
    let differs = |(old, new): (&Expr, Expr)| {
        b.holds(old.differs(new)) || (was_resized && !b.holds(old.equals(new)))
    };
    Ok(old.len() != new.len() || old.iter().zip(new).any(differs))
}

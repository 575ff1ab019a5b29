//! Operators that gain attributes, and what the registry knows of them.

use tensmith_ir::{Attr, Builder, Function, NodeKind, Op, Registry, Result, Value, arity, op};

use crate::floats;

/// The operator as a release had it.
mod first {
    tensmith_ir::op! {
        pub struct Scale = "scale" { factor: f64 } optional {}
    }
}

op! {
    /// Multiplies,
    /// then adds.
    #[allow(dead_code)]
    struct Scale = "scale" {
        /// What it multiplies by.
        factor: f64,
    }
    optional {
        offset: f64 = 0.0,
        limit: Option<i64> = Some(100),
    }
}

impl Op for first::Scale {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        Scale::new(self.factor).define(b, inputs)
    }
}

impl Op for Scale {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let limit = self.limit.map_or(f64::INFINITY, |limit| limit as f64);
        let y =
            b.compute(&b.dims(x)?, |k, i| (k.load(x, i) * self.factor + self.offset).min(limit));
        Ok(vec![y?])
    }
}

fn registry_of<T: tensmith_ir::schema::Declared>() -> Registry {
    let mut registry = Registry::default();
    registry.declare::<T>();
    registry
}

fn scaling(registry: &Registry, attrs: &str) -> Result<Function> {
    let text = format!("func f(%x: f32[1]) {{ %y = scale(%x, {attrs})  return y = %y }}");
    tensmith_ir::parse(&text, registry)
}

#[test]
fn attributes_that_are_left_out_have_their_defaults_and_are_not_written() {
    for (attrs, result, written) in [
        ("factor=2.0", 100.0, &["factor"][..]),
        ("factor=1.0, offset=0.0, limit=100", 60.0, &["factor"]),
        ("offset=0.5, factor=1.0", 60.5, &["factor", "offset"]),
        ("factor=2.0, limit=?", 120.0, &["factor", "limit"]),
    ] {
        let function = scaling(&registry_of::<Scale>(), attrs).unwrap();
        assert_eq!(
            tensmith_ir::interpret(&function, &[floats(&[60.0])]).unwrap(),
            [floats(&[result])]
        );
        let NodeKind::Op(op) = function.body().nodes()[0].kind() else { panic!("{function}") };
        assert_eq!(op.written_attrs().iter().map(|(name, _)| *name).collect::<Vec<_>>(), written);
        assert_eq!(op.attrs().len(), 3);

        let printed = function.to_string();
        assert_eq!(printed.contains("offset"), written.contains(&"offset"), "{printed}");
        let again = tensmith_ir::parse(&printed, &registry_of::<Scale>()).unwrap();
        assert_eq!(
            tensmith_ir::interpret(&again, &[floats(&[60.0])]).unwrap(),
            [floats(&[result])]
        );
    }
}

#[test]
fn a_required_attribute_is_needed_and_a_later_one_is_refused_by_name() {
    let missing = scaling(&registry_of::<Scale>(), "offset=1.0").unwrap_err();
    assert_eq!(missing.cause(), "attribute `factor` of `scale` is missing");
    let later = scaling(&registry_of::<first::Scale>(), "factor=1.0, offset=1.0").unwrap_err();
    assert_eq!(later.cause(), "`scale` has no attribute `offset`");
}

#[test]
fn setters_change_one_attribute_each() {
    let Scale { factor, offset, limit } = Scale::new(2.0).limit(None);
    assert_eq!((factor, offset, limit), (2.0, 0.0, None));
    assert_eq!(first::Scale::new(3.0).factor, 3.0);
}

#[test]
fn the_registry_describes_what_was_declared() {
    let mut registry = registry_of::<Scale>();
    let schema = registry.schemas().next().unwrap();
    assert_eq!((schema.name, schema.doc), ("scale", " Multiplies,\n then adds.\n"));
    let attrs = schema.attrs.iter().map(|a| (a.name, a.doc, (a.kind)(), (a.default)()));
    assert_eq!(
        attrs.collect::<Vec<_>>(),
        [
            ("factor", " What it multiplies by.\n", "number".to_owned(), None),
            ("offset", "", "number".to_owned(), Some(Attr::Float(0))),
            ("limit", "", "integer, or absent".to_owned(), Some(Attr::Int(100.into()))),
        ]
    );
    registry.add(first::Scale::NAME, first::Scale::from_attrs);
    assert_eq!(registry.schemas().count(), 0);
}

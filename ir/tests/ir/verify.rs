use std::sync::Arc;

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{
    Address, Buffer, BufferId, Code, Kernel, Rvalue, Stmt, Storage, Var, VarType,
};
use tensmith_ir::{Builder, DType, Expr, Function, Result, Sym, Type, Value, symbols, verify};

fn built(build: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Function {
    let mut b = Builder::new("f");
    let x = b.input("x", Type::tensor(DType::F32, [Sym::size("n")])).unwrap();
    let y = build(&mut b, x).unwrap();
    b.finish([("y".to_owned(), y)]).unwrap()
}

#[track_caller]
fn assert_refused(function: &Function, cause: &str) {
    let error = verify(function).unwrap_err();
    assert!(error.cause().contains(cause), "{error}");
}

#[test]
fn a_value_cannot_leave_its_region() {
    let function = built(|b, x| {
        let mut inner = x;
        b.branch(Expr::from(Sym::size("n")).greater(1), &mut |b, _| {
            inner = b.number(DType::F32, 1.0)?;
            Ok(Vec::new())
        })?;
        Ok(inner)
    });
    assert_refused(&function, "a value is used outside its scope");
}

#[test]
fn symbols_must_be_bound() {
    let unbound = built(|b, _| b.compute(&[Sym::size("m").into()], |k, _| k.index(0)));
    assert_refused(&unbound, "`m` is used outside its scope");
    let no_such_axis = built(|b, x| b.compute(&[], |k, _| k.load(x, &[symbols::axis(0).into()])));
    assert_refused(&no_such_axis, "cannot take (f32[n]) and give (f32[])");
}

#[test]
fn a_reshape_keeps_the_number_of_elements() {
    assert_refused(&built(|b, x| b.reinterpret(x, &[Sym::size("n") + 1])), "give (f32[n + 1])");
}

fn doubling(change: impl FnOnce(&mut Code)) -> Function {
    let [n, task, i] = ["n", "t0", "i0"].map(Sym::size);
    let buffer =
        |n_th| Buffer { dtype: DType::F32, len: n.into(), storage: Storage::Argument(n_th) };
    let at = |buffer| Address { buffer: BufferId(buffer), offset: i.into() };
    let step = vec![
        Stmt::Let(Var(0), Rvalue::Load(at(0), None)),
        Stmt::Let(Var(1), Rvalue::Binary(BinaryOp::Add, Var(0), Var(0))),
        Stmt::Store(at(1), Var(1), None),
    ];
    let mut code = Code {
        sizes: vec![n],
        task,
        buffers: vec![buffer(0), buffer(1)],
        vars: vec![VarType { dtype: DType::F32, lanes: 1 }; 2],
        body: vec![Stmt::For(i, 0.into(), n.into(), step)],
    };
    change(&mut code);
    let [tasks, scratch_bytes, work, flops] = [1, 0, 1, 1].map(Expr::from);
    let (name, code, sizes) = ("map".to_owned(), Arc::new(code), vec![n.into()]);
    let kernel = Arc::new(Kernel { name, code, sizes, tasks, scratch_bytes, work, flops });
    built(|b, x| {
        let once = b.launch(kernel.clone(), &[x], vec![b.ty(x).clone()])?;
        Ok(b.launch(kernel, &once, vec![b.ty(x).clone()])?[0])
    })
}

#[test]
fn kernels_are_printed_once_and_verified() {
    let function = doubling(|_| {});
    verify(&function).unwrap();
    insta::assert_snapshot!(function);

    assert_refused(
        &doubling(|code| code.vars[1].lanes = 8),
        "cannot take (f32, f32) and give f32x8",
    );
    assert_refused(&doubling(|code| code.body.push(Stmt::Assign(Var(0), Var(1)))), "out of scope");
    assert_refused(
        &doubling(|code| code.sizes[0] = Sym::size("m")),
        "`n` is used outside its scope",
    );
    assert_refused(&doubling(|code| code.buffers[1].storage = Storage::Argument(2)), "cannot take");
}

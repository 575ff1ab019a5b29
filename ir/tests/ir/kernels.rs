//! The text of kernels and of fused groups.

use insta::assert_snapshot;
use tensmith_ir::symbols::Role;
use tensmith_ir::tir::{Code, MAX_BLOCK_NESTING, Rvalue, Stmt, Var, VarType};
use tensmith_ir::{DType, ErrorKind, Function, Registry, Result, Sym, dot, parse_trusted};

use crate::text::damaged;
use crate::try_parse;

const EVERY_STATEMENT: &str = r#"kernel(n, $"a shift") task t {
  @x: f32[8*n] = argument 0
  @bytes: u8[64] = argument 1
  @tile: f32[8] = scratch from 64*n
  @padding: f32[8] = zeros
  %total: f32x8 = -0.0
  %payload: f32 = 0x7fc00001
  %lanes: i64x8 = iota
  for i in min(t, 1)..n + 1 {
    let start = 8*i + $"a shift"
    @row = view @x[start] if start >= 0 && i < n else @padding
    @raw: u8 = view @tile[1]
    if i == 3 { prefetch @x[start + 64] } else { claim @tile[0] }
    %limit: i64x8 = index(n - 1)
    %inside: boolx8 = %lanes <= %limit
    %x: f32x8 = @row[0] where %inside
    %picked: f32x8 = gather(@x[1], %lanes) where %inside
    %before: f32x8 = %total
    %next: f32x8 = mul_add(%x, %picked, %before)
    %total <- %next
    fail invalid_value if %inside
    @tile[0] <- %total where %inside
  }
  %wide: f32x8 = splat(%payload)
  %root: f32x8 = sqrt(%wide)
  %larger: f32x8 = max(%root, %total)
  %differ: boolx8 = %larger != %root
  %chosen: f32x8 = select(%differ, %larger, %wide)
  %ends: f32x2 = shuffle(%chosen, %total, [0, 15])
  %least: f32 = reduce_min(%ends)
  %at: i64 = cast(%least)
  bind $at = %at
  %unsigned: u8x32 = @bytes[$at]
  %signed: i8x32 = bitcast(%chosen)
  %pairs: i16x16 = pair_sum(%unsigned, %signed)
  %none: i32x8 = -1
  %quads: i32x8 = quad_sum(%none, %unsigned, %signed)
  @x[0] <- %quads
}"#;

const LAUNCHES: &str = r#"func f(%x: f32[n]) {
  %y: f32[n] = loop trip < 3 (%a = %x) {
    %b: f32[n + 1] = launch copy "grow" (%a) sizes [n] tasks 1 scratch 64 work unknown() flops n
    %c = if trip > 0 { yield %b } else { yield %a }
    %d = match_cast %c as f32[m]
    %e: f32[n] = launch idle "idle" () sizes [] tasks m @ "Idle"
    yield %e
  }
  %z: f32[k] = loop trip < 3 (%a = %y) {
    %b = match_cast %a as f32[m]
    %c: f32[2*m] = launch copy "again" (%b) sizes [m] tasks 1
    yield %c
  }
  %last: f32[1] = launch idle "last" () sizes [] tasks 0
  return y = %z
}
kernel idle() task t {}
kernel copy(n) task t {
  @from: f32[n] = argument 0
  @to: f32[n] = argument 1
  for i in 0..n { %x: f32 = @from[i]  @to[i] <- %x }
}"#;

const GROUPS: &str = r#"func f(%x: f32[n, 8], %total: f32[8, 16], %ids: i64[n]) {
  %y: f32[n, 16], %z: f16[2*n] = fused (%x, constant %total, %ids) rows n {
    local %product: f32[n, 16]
    for [i0 < n, i1 < 16] @ "MatMul" {
      total = sum [r0 < 8] panels 16 { %x[8*i0 + r0] * %total[128*p0 + 16*r0 + j0] }
      %product[16*i0 + i1] = { total * total }
    }
    for [i0 < n, i1 < 16] {
      %y[16*i0 + i1] = {
        bind column < 16 = %ids[i0]
        %product[16*i0 + i1] - %product[16*i0 + column]
      }
    }
    for [i0 < n] unrolled [k0 < 2] {
      %z[2*i0 + k0 | i0 > 0] = { f16(%x[8*i0 + k0 - 8 | i0 > 0]) }
    }
    # A plan is a comment.
  } @ "Layer"
  return y = %y, z = %z
}"#;

/// Parses `text`, and makes sure that the code is valid and survives printing.
#[track_caller]
fn code(text: &str) -> Code {
    let code: Code = text.parse().unwrap_or_else(|error| panic!("{error}"));
    code.verify().unwrap();
    assert_eq!(code.to_string().parse::<Code>().unwrap(), code);
    code
}

fn try_function(text: &str) -> Result<Function> {
    parse_trusted(text, &Registry::default())
}

#[track_caller]
fn function(text: &str) -> Function {
    let function = try_function(text).unwrap_or_else(|error| panic!("{error}"));
    let printed = function.to_string();
    assert_eq!(try_function(&printed).unwrap().to_string(), printed);
    function
}

#[test]
fn prints_every_kind_of_statement() {
    assert_snapshot!(code(EVERY_STATEMENT));
}

#[test]
fn each_launch_gets_the_kernel_that_it_names() {
    assert_snapshot!(function(LAUNCHES));
}

#[test]
fn prints_every_part_of_a_group() {
    assert_snapshot!(function(GROUPS));
}

#[test]
fn a_condition_is_kept_in_the_form_that_a_pass_gave_it() {
    let condition = "holds(select(n >= 3, 1, i0 < 1))";
    let text = format!("func f(%x: f32[n]) {{ %y = compute bool[n] {{ {condition} }} return %y }}");
    assert!(function(&text).to_string().contains(condition));
}

#[test]
fn draws_groups_kernels_and_regions_as_clusters() {
    assert_snapshot!(format!("{}{}", dot(&function(GROUPS)), dot(&function(LAUNCHES))));
}

#[test]
fn a_models_text_may_not_have_kernels() {
    for text in [LAUNCHES, GROUPS, "func f() { return } kernel k() task t {}"] {
        let error = try_parse(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
}

#[test]
fn the_examples_in_the_docs_parse() {
    let examples = |fence| {
        let starts = include_str!("../../../docs/loop-ir.md").split(fence).skip(1);
        starts.map(|start| start.split("```").next().unwrap())
    };
    assert!(examples("```kernel").map(code).count() > 0);
    assert!(examples("```tsir").map(function).count() > 0);
}

#[test]
fn constants_survive_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut constants = code("kernel() task t {}");
    for &dtype in DType::ALL {
        for _ in 0..64 {
            let bits = random.u64(..) >> (64 - 8 * dtype.size());
            constants.body.push(Stmt::Let(Var(constants.vars.len()), Rvalue::Const(bits)));
            constants.vars.push(VarType { dtype, lanes: random.usize(1..4) });
        }
    }
    assert_eq!(code(&constants.to_string()), constants);
}

#[test]
fn a_size_is_spelled_apart_from_the_kernels_own_symbols() {
    let text = "kernel(a, b, c) task t0 { for v1 in a..b + c {} }";
    let clashing = code(text).with_sizes(&["t0", "v1", "v1_"].map(Sym::size));
    assert_eq!(Role::of(clashing.task), Role::Task);
    let printed = code(&clashing.to_string()).to_string();
    assert_eq!(
        printed,
        "kernel(t0_, v1__, v1_) task t0 {\n  for v1 in t0_..v1_ + v1__ {\n  }\n}\n"
    );
}

#[test]
fn errors_say_where_and_why() {
    let statements = [
        "%y: f32x4 = %x + %x",
        "%y: f32x8 = %x + %z",
        "%x: f32x8 = 1.0",
        "%y: f32x0 = 1.0",
        "%y: f32x99999 = 1.0",
        "%y: u8 = 256",
        "%y: u8 = 0x100",
        "%y = %x",
        "%y: f32x8 = relu(%x)",
        "%y: f32x8 = max(%x)",
        "%y: f32 = shuffle(%x, %x, [16])",
        "@x[m] <- %x",
        "@y[0] <- %x",
        "@x[0] <- %x where %x",
        "@late: f32[1] = zeros",
        "bind i = %x",
        "let n = 1",
        "let i = i + 1",
        "for i in 0..i {}",
        "for i in 0..n { %y: f32 = 1.0 } @x[0] <- %y",
        "if n > 0 { let i = 1 } else { prefetch @x[i] }",
        "fail sadly if %x",
        "return",
    ];
    let kernels = statements.map(|line| {
        (line, format!("kernel(n) task t {{ @x: f32[n] = argument 0  %x: f32x8 = 0.0\n{line} }}"))
    });
    let headers = [
        "kernel(n, n) task t {}",
        "kernel(n) task n {}",
        "kernel(n) task t { @z: f32[n] = zeros }",
        "kernel(n) task t { @s: f32[n] = scratch from t }",
        "kernel() task t {} kernel() task t {}",
    ];
    let kernels = kernels.into_iter().chain(headers.map(|line| (line, line.to_owned())));
    let kernels = kernels.map(|(line, text)| (line, text.parse::<Code>().unwrap_err()));
    let launches = [
        "%y: f32[n] = launch other \"\" (%x) sizes [n] tasks 1",
        "%y: f32[n] = launch k \"\" (%x) sizes [] tasks 1",
        "%y: i32[n] = launch k \"\" (%x) sizes [n] tasks 1",
        "launch k \"\" (%x) sizes [n] tasks 1",
        "%y: shape[n] = launch k \"\" (%x) sizes [n] tasks 1",
        "%y = launch k \"\" (%x) sizes [n] tasks 1",
        "%y: f32[m] = launch k \"\" (%x) sizes [n] tasks 1",
        "%y = reshape %x to [n + 1]",
        "%y = fused (%x) {}",
        "%y: f32[n] = fused (%x, %x) {}",
        "%y: f32[n] = fused () { for [i0 < n] { %y[i0] = { %x[i0] } } }",
        "%y: f32[n] = fused (%x) { for [i0 < n] { %x[i0] = { 1.0 } } }",
        "%y: f32[n] = fused (%x) { for [row < n] { %y[row] = { 1.0 } } }",
        "%y: f32[n] = fused (%x) { for [i0 < n, i0 < n] { %y[i0] = { 1.0 } } }",
        "%y: f32[n] = fused (%x) { for [i0 < n] { %y[i0] = { total } } }",
        "%y: f32[] = fused (%x) { for [] { total = sum [r0 < n] { %x[r0] } %y[r0] = { total } } }",
        "%y: i32[n] = fused (%x) { for [i0 < n] { %y[i0] = { %x[i0] } } }",
    ];
    let launches = launches.map(|line| {
        let kernel = "kernel k(n) task t { @y: f32[n] = argument 1 }";
        let text = format!("func f(%x: f32[n]) {{\n{line}\nreturn }} {kernel}");
        (line, try_function(&text).unwrap_err())
    });
    let errors = kernels.chain(launches).map(|(line, error)| format!("{line}\n  {error}\n"));
    assert_snapshot!(errors.collect::<String>());
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["if t > 0 {", "for i in 0..t {", "if t > 0 {} else {"] {
        let nested =
            |depth| format!("kernel() task t {{{}{}}}", opening.repeat(depth), "}".repeat(depth));
        code(&nested(MAX_BLOCK_NESTING));
        assert_eq!(nested(100_000).parse::<Code>().unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn damaged_text_gives_an_error_with_its_line_or_valid_code() {
    let has_line = |error: tensmith_ir::Error| {
        assert!(error.node().is_some_and(|at| at.starts_with("line")), "{error}");
    };
    for text in damaged(EVERY_STATEMENT) {
        text.parse::<Code>().map_or_else(has_line, |_| drop(code(&text)));
    }
    for text in damaged(LAUNCHES).chain(damaged(GROUPS)) {
        try_function(&text)
            .map_or_else(has_line, |function| tensmith_ir::verify(&function).unwrap());
    }
}

//! Prints a scalar body as nested infix expressions.

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, MAX_SIZE, Sym};
use tensmith_runtime::DType;

use super::{list, literal};
use crate::fused::TOTAL;
use crate::scalar::{BinaryOp, Body, Fault, Inst, InstId, UnaryOp};

/// The infix operators, with how tightly each binds. One that starts another comes after it.
pub(super) const INFIX: &[(&str, BinaryOp, u8)] = &[
    ("*", BinaryOp::Mul, 7),
    ("/", BinaryOp::Div, 7),
    ("+", BinaryOp::Add, 6),
    ("-", BinaryOp::Sub, 6),
    ("<<", BinaryOp::Shl, 5),
    (">>", BinaryOp::Shr, 5),
    ("&", BinaryOp::And, 4),
    ("^", BinaryOp::Xor, 3),
    ("|", BinaryOp::Or, 2),
    ("==", BinaryOp::Eq, 1),
    ("!=", BinaryOp::Ne, 1),
    ("<=", BinaryOp::Le, 1),
    ("<", BinaryOp::Lt, 1),
];

/// How tightly a name, a call or a prefix operator binds.
const TIGHTEST: u8 = 8;

/// A longer expression gets a line of its own, which also bounds the nesting.
const MAX_NESTED_WIDTH: usize = 62;

#[derive(Clone, Default)]
struct Term {
    text: String,
    binding: u8,
    /// For a constant, its text without the dtype.
    bare: Option<String>,
}

/// The lines of `body`: its `let`s and `bind`s, and then its result.
pub(super) fn lines(body: &Body, inputs: &[&str], rename: &dyn Fn(Expr) -> Expr) -> Vec<String> {
    let insts = body.insts();
    let operands = |id: InstId| match insts[id].0 {
        Inst::Bind { value, extent, .. } => vec![unguarded(body, value, extent).unwrap_or(value)],
        ref inst => inst.operands(),
    };
    let mut uses = vec![0_usize; insts.len()];
    for id in (0..insts.len()).rev() {
        if id == body.result() || matches!(insts[id].0, Inst::Bind { .. }) {
            uses[id] += 1;
        }
        if uses[id] > 0 {
            operands(id).into_iter().for_each(|operand| uses[operand] += 1);
        }
    }
    let (mut lines, mut lets) = (Vec::new(), 0);
    let mut bound: FxHashMap<Sym, Expr> = FxHashMap::default();
    let mut terms = vec![Term::default(); insts.len()];
    for (id, (inst, dtype)) in insts.iter().enumerate().filter(|(id, _)| uses[*id] > 0) {
        let expr = |e: Expr| rename(e.substitute(&|symbol| bound.get(&symbol).copied()));
        if let Inst::Bind { symbol, extent, .. } = *inst {
            let (role, number) = (crate::symbols::Role::DataIndex, bound.len());
            let new = if extent.is_some() { role.size(number) } else { role.int(number) };
            let extent = extent.map_or(String::new(), |extent| format!(" < {}", expr(extent)));
            lines.push(format!("bind {new}{extent} = {}", terms[operands(id)[0]].text));
            terms[id] = Term { text: format!("index({new})"), binding: TIGHTEST, bare: None };
            bound.insert(symbol, new.into());
            continue;
        }
        let mut term = term(&inst.map(&mut |id| id, &mut |e| expr(e)), *dtype, &terms, inputs);
        let is_shared = uses[id] > 1
            && !matches!(inst, Inst::Const(_) | Inst::Index(_) | Inst::Load { input: TOTAL, .. });
        if id != body.result() && (is_shared || term.text.len() > MAX_NESTED_WIDTH) {
            lines.push(format!("let v{lets} = {}", term.text));
            term = Term { text: format!("v{lets}"), binding: TIGHTEST, bare: None };
            lets += 1;
        }
        terms[id] = term;
    }
    lines.push(terms.swap_remove(body.result()).text);
    lines
}

fn term(inst: &Inst, dtype: DType, terms: &[Term], inputs: &[&str]) -> Term {
    let text = |id: InstId| terms[id].text.as_str();
    // A constant takes its dtype from the operands beside it.
    let alike = |ids: &[InstId]| -> Vec<&str> {
        let typed = ids.iter().any(|&id| terms[id].bare.is_none());
        ids.iter()
            .map(|&id| terms[id].bare.as_deref().filter(|_| typed).unwrap_or(text(id)))
            .collect()
    };
    let grouped = |id: InstId, text: &str, least: u8| match terms[id].binding < least {
        true => format!("({text})"),
        false => text.to_owned(),
    };
    let text = match *inst {
        Inst::Const(bits) => {
            let bare = literal::number(dtype, bits);
            return Term { text: format!("{dtype}({bare})"), binding: TIGHTEST, bare: Some(bare) };
        }
        Inst::Index(index) if dtype == DType::Bool => format!("holds({index})"),
        Inst::Index(index) => format!("index({index})"),
        Inst::Load { input: TOTAL, .. } => "total".to_owned(),
        Inst::Load { input, ref indices, guard } => {
            let guard = if guard.is_true() { String::new() } else { format!(" | {guard}") };
            format!("{}[{}{guard}]", inputs.get(input).unwrap_or(&"%?"), list(indices))
        }
        Inst::Unary(UnaryOp::Neg, a) => format!("-{}", grouped(a, text(a), TIGHTEST)),
        Inst::Unary(UnaryOp::Not, a) => format!("!{}", grouped(a, text(a), TIGHTEST)),
        Inst::Unary(op, a) => format!("{}({})", op.word(), text(a)),
        Inst::Binary(op, a, b) => {
            let texts = alike(&[a, b]);
            let Some(&(sign, _, binding)) = INFIX.iter().find(|(_, infix, _)| *infix == op) else {
                let text = format!("{}({})", op.word(), list(texts));
                return Term { text, binding: TIGHTEST, bare: None };
            };
            let left = grouped(a, texts[0], binding + u8::from(op.is_comparison()));
            let right = grouped(b, texts[1], binding + 1);
            return Term { text: format!("{left} {sign} {right}"), binding, bare: None };
        }
        Inst::MulAdd(a, b, c) => format!("mul_add({})", list(alike(&[a, b, c]))),
        Inst::Select(c, a, b) => format!("select({}, {})", text(c), list(alike(&[a, b]))),
        Inst::Cast(a) => format!("{dtype}({})", text(a)),
        Inst::Bitcast(a) => format!("bitcast({}, {dtype})", text(a)),
        Inst::Checked(a, ok, fault) => {
            format!("checked({}, {}, {})", text(a), text(ok), fault.word())
        }
        Inst::Bind { value, .. } => text(value).to_owned(),
    };
    Term { text, binding: TIGHTEST, bare: None }
}

/// The number inside the range check or the clamp that `bind` implies in the text form.
fn unguarded(body: &Body, value: InstId, extent: Option<Expr>) -> Option<InstId> {
    let inst = |id: InstId| &body.insts()[id].0;
    let operands = |id: InstId, expected: BinaryOp| match *inst(id) {
        Inst::Binary(op, a, b) if op == expected => Some((a, b)),
        _ => None,
    };
    let is = |id: InstId, expected: Expr| match *inst(id) {
        Inst::Const(bits) => expected.is(bits as i64),
        Inst::Index(index) => index == expected,
        _ => false,
    };
    let Some(extent) = extent else {
        let (raised, most) = operands(value, BinaryOp::Min)?;
        let (inner, least) = operands(raised, BinaryOp::Max)?;
        return (is(most, MAX_SIZE.into()) && is(least, (-MAX_SIZE).into())).then_some(inner);
    };
    let Inst::Checked(inner, ok, Fault::IndexOutOfRange) = *inst(value) else { return None };
    let (above, below) = operands(ok, BinaryOp::And)?;
    let ((zero, a), (b, end)) = (operands(above, BinaryOp::Le)?, operands(below, BinaryOp::Lt)?);
    (a == inner && b == inner && is(zero, 0.into()) && is(end, extent)).then_some(inner)
}

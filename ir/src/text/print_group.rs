//! Prints the stages of a fused group.

use super::{list, literal, print_body};
use crate::axes::Axis;
use crate::fused::{Group, Stage};
use crate::scalar::Body;
use crate::{Expr, Packing};

/// The lines between a group's braces. `names` has one for each of its tensors.
pub(super) fn lines(group: &Group, names: &[String]) -> Vec<String> {
    let own = names.iter().zip(&group.tensors).skip(group.arguments);
    let mut lines: Vec<String> =
        own.map(|(name, tensor)| format!("local {name}: {}", tensor.ty)).collect();
    lines.extend(group.stages.iter().flat_map(|stage| stage_lines(stage, names)));
    let plan = group.plan.as_ref().map(ToString::to_string).unwrap_or_default();
    lines.extend(plan.lines().map(|line| format!("# {line}")));
    lines
}

/// How a right factor is packed, with a blank in front; nothing if it is not.
pub(super) fn packing(packing: Option<Packing>) -> String {
    let Some(Packing { width, terms_per_lane, codes, is_in_place }) = packing else {
        return String::new();
    };
    let words = [
        Some(format!(" panels {width}")),
        (terms_per_lane > 1).then(|| format!(" by {terms_per_lane}")),
        codes.map(|codes| format!(" bits {}", codes.bits)),
        codes.filter(|codes| codes.is_signed).map(|_| " signed".to_owned()),
        is_in_place.then(|| " in_place".to_owned()),
    ];
    words.into_iter().flatten().collect()
}

/// What a stage does at one point of its axes.
pub(super) fn point_lines(stage: &Stage, names: &[String]) -> Vec<String> {
    let mut inner = Vec::new();
    if let Some(reduce) = &stage.reduce {
        let (kind, over) = (reduce.kind.word(), axes(&reduce.axes));
        let head = format!("total = {kind} {over}{}", packing(reduce.packing));
        inner.extend(block(&head, body_lines(&reduce.term, names)));
    }
    let guard = if stage.guard.is_true() { String::new() } else { format!(" | {}", stage.guard) };
    let head = format!("{}[{}{guard}] =", names[stage.output], stage.offset);
    inner.extend(block(&head, body_lines(&stage.element, names)));
    inner
}

pub(super) fn loops(stage: &Stage) -> String {
    match stage.unrolled.is_empty() {
        true => format!("for {}", axes(&stage.axes)),
        false => format!("for {} unrolled {}", axes(&stage.axes), axes(&stage.unrolled)),
    }
}

fn stage_lines(stage: &Stage, names: &[String]) -> Vec<String> {
    indented(&(loops(stage) + &literal::source(&stage.origin.source)), point_lines(stage, names))
}

fn axes(axes: &[Axis]) -> String {
    format!("[{}]", list(axes.iter().map(|(axis, extent)| format!("{axis} < {extent}"))))
}

fn body_lines(body: &Body, names: &[String]) -> Vec<String> {
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    print_body::lines(body, &names, &|e: Expr| e)
}

fn block(head: &str, lines: Vec<String>) -> Vec<String> {
    match &lines[..] {
        [line] => vec![format!("{head} {{ {line} }}")],
        _ => indented(head, lines),
    }
}

fn indented(head: &str, lines: Vec<String>) -> Vec<String> {
    let inner = lines.into_iter().map(|line| format!("  {line}"));
    [format!("{head} {{")].into_iter().chain(inner).chain(["}".to_owned()]).collect()
}

//! Attention.

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::{self as ops, AttentionWindow, ReduceKind};

use super::activation::inference_only;
use super::{Row, many, one};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    one("scaled_dot_product_attention", attend),
    many("_scaled_dot_product_flash_attention_for_cpu", |b, n| {
        let scores = ops::attention_scores(b, n.get("query")?, n.get("key")?, n.get("scale")?)?;
        let scores = ops::mask_scores(b, scores, n.get("attn_mask")?, &window(n)?)?;
        let totals = ops::reduce(b, ReduceKind::LogSumExp, scores, &[-1], false)?;
        let totals = ops::map(b, &[totals], |_, v| v[0].ne(f64::NEG_INFINITY).select(v[0], 0.0))?;
        Ok(vec![attend(b, n)?, totals])
    }),
];

fn window(n: &Node<'_, '_>) -> Result<AttentionWindow> {
    let mut window = AttentionWindow::default();
    window.after = n.get::<bool>("is_causal")?.then_some(0);
    Ok(window)
}

fn attend(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    // The numbers of heads say whether they are shared.
    n.ignore(&["enable_gqa"]);
    inference_only(n.get::<f64>("dropout_p")? != 0.0)?;
    ops::attention(b, n.first()?, n.get("scale")?, n.get("attn_mask")?, &window(n)?)
}

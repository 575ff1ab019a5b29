//! Block weights on a GPU. Both factors are decoded into floats as a kernel reads them.

use tensmith_ir::{Builder, DType, Result, Value};

use super::pack::PANEL_WIDTH;
use crate::blocks::operators::{Form, Product};

pub(super) const FORM: Form = Form { width: PANEL_WIDTH, has_signed_bytes: false, rounded_product };

fn rounded_product(
    b: &mut Builder,
    [codes, scales]: [Value; 2],
    product: &Product<'_>,
) -> Result<Value> {
    let column = product.dims.len() - 1;
    b.contract(product.record(1), &product.dims, &product.extents, |k, i, r| {
        let code = k.load(codes, &[&i[..column], r].concat()).cast(DType::F32);
        let left = code * k.load(scales, &[&i[..column], &r[..1]].concat());
        left * product.panels.weight(k, [i[column], r[0], r[1]])
    })
}

//! `tensmith verify`.

use super::args::Verify;
use super::{inputs, session, text};
use crate::verify::{Finding, Verifier};
use crate::{Error, Result};

pub(super) fn verify(args: &Verify) -> Result<String> {
    let call = &args.call;
    let compiler = session::compiler_for(call);
    let function = compiler.import(&call.source.model)?;
    // The function has its states now, and the parts of it that are compared have none.
    let compiler = compiler.without_states();
    let signature = crate::signature(&function)?;
    let inputs: Vec<_> = inputs::gather(call, &signature)?.into_iter().collect();
    // A target that cannot run here is no finding.
    compiler.check_runnable()?;
    let threads = call.threads.map_or(0, usize::from);
    let verifier =
        Verifier { compiler: &compiler, inputs: &inputs, threads, tolerance: args.tolerance };
    match verifier.verify(function)? {
        None => {
            let outputs = text::count(signature.outputs().len(), "output");
            Ok(format!("the optimised build agrees with the plain one on {outputs}\n"))
        }
        Some(finding) => Err(Error::file(&call.source.model, report(&finding, args))),
    }
}

fn report(finding: &Finding, args: &Verify) -> String {
    let Finding { output, at_output, node, at_node } = finding;
    let mut lines = vec![format!("differs when it is optimised, first at {node}")];
    lines.push(format!("  there: {at_node}"));
    lines.extend(output.iter().map(|name| format!("  output `{name}`: {at_output}")));
    let remedy = if args.call.build.weights.is_some_and(|dtype| dtype.size() < 4) {
        "--weights rounds the weights; leave it out, or allow for it with --tolerance"
    } else if args.call.build.cache_dtype.is_some_and(|dtype| dtype.size() < 4) {
        "--cache-dtype rounds the caches; leave it out, or allow for it with --tolerance"
    } else if finding.may_be_rounding() {
        "if this node quantises, compares or ranks floats, rounding alone can tip a few; \
         otherwise this is a bug in Tensmith, so please report it with the model"
    } else {
        "unless this node magnifies rounding, as a difference of near-equal numbers does, this is \
         a bug in Tensmith; please report it with the model"
    };
    lines.push(remedy.to_owned());
    lines.join("\n")
}

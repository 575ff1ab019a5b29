//! Calling a kernel without a program.

use std::sync::atomic::AtomicBool;

use tensmith_runtime::program::{Context, Cpu, LoadedCode};

use crate::assert_fails;
use crate::programs::{OBJECT, host};

#[test]
fn a_kernel_runs_the_tasks_that_it_is_given() {
    let code = LoadedCode::load(&host(), &[OBJECT.to_vec()]).unwrap();
    let (mut x, mut y, mut scratch) = ([0.0f32; 4], [0.0f32; 4], 0.0f32);
    let buffers = [x.as_mut_ptr().cast(), y.as_mut_ptr().cast()];
    let (sizes, stop) = ([100], AtomicBool::new(false));
    let context = Context {
        buffers: buffers.as_ptr(),
        sizes: sizes.as_ptr(),
        scratch: (&raw mut scratch).cast(),
        stop: &stop,
    };
    // SAFETY: a task touches its own element of each buffer, and one float of scratch.
    assert_eq!(unsafe { code.kernel("exp_plus").unwrap()(&context, 1, 3) }, 0);
    assert_eq!(y, [0.0, 121.0, 131.0, 0.0]);

    assert_fails(code.kernel("absent"), "no kernel `absent`");
    let other = Cpu { features: vec!["avx9000".into()], ..host() };
    assert_fails(LoadedCode::load(&other, &[OBJECT.to_vec()]).map(drop), "(avx9000)");
}

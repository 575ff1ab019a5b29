//! Sessions, which carry a model's state from run to run.

use std::borrow::Cow;
use std::ffi::c_char;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensmith_runtime as runtime;

use crate::arguments::{Slot, create, required, text};
use crate::error::{Code, Result, Status, attempt, free};
use crate::model::Model;
use crate::options::Options;
use crate::port::{Port, Ports};
use crate::run::Call;
use crate::value::{Loans, Value};

/// A `tensmith_session`.
pub(crate) struct Session {
    inner: Mutex<runtime::Session>,
    ports: Arc<Ports>,
}

/// Waits for the session's turn. A panic leaves the state as it was, like any other failure.
fn turn(session: Option<&Session>) -> Result<MutexGuard<'_, runtime::Session>> {
    Ok(required(session, "session")?.inner.lock().unwrap_or_else(PoisonError::into_inner))
}

/// # Safety
///
/// `name` is null or a C string that stays unchanged for `'a`.
unsafe fn state_name<'a>(name: *const c_char) -> Result<Cow<'a, str>> {
    // SAFETY: by the caller's promise.
    Ok(unsafe { text(name, "name") }?.to_string_lossy())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_new(
    model: Option<&Model>,
    session: Option<&Slot<Session>>,
) -> Status {
    create(session, "session", || {
        let inner = runtime::Session::new(required(model, "model")?.inner.clone());
        Ok(Session { ports: Arc::new(Ports::new(inner.signature())), inner: Mutex::new(inner) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_fork(
    session: Option<&Session>,
    fork: Option<&Slot<Session>>,
) -> Status {
    create(fork, "fork", || {
        let ports = required(session, "session")?.ports.clone();
        Ok(Session { inner: Mutex::new(turn(session)?.clone()), ports })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_free(session: Option<Box<Session>>) {
    free(session);
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_input_count(session: Option<&Session>) -> usize {
    session.map_or(0, |session| session.ports.inputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_output_count(session: Option<&Session>) -> usize {
    session.map_or(0, |session| session.ports.outputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_input(session: Option<&Session>, index: usize) -> Option<&Port> {
    session?.ports.inputs.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_output(session: Option<&Session>, index: usize) -> Option<&Port> {
    session?.ports.outputs.get(index)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_session_run(
    session: Option<&Session>,
    options: Option<&Options>,
    names: *const *const c_char,
    inputs: *const Option<&Value>,
    input_count: usize,
    outputs: *mut Option<Box<Value>>,
    output_count: usize,
) -> Status {
    let call = Call { options, names, inputs, input_count, outputs, output_count };
    // SAFETY: the header asks for what the call needs.
    unsafe {
        call.make("session", session.map(|session| &*session.ports), |inputs, options| {
            turn(session)?.run_with(inputs, options).map_err(Code::Run.by_default())
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_reset(session: Option<&Session>) -> Status {
    attempt(|| turn(session).map(|mut session| session.reset()))
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_session_truncate(session: Option<&Session>, length: usize) -> Status {
    attempt(|| turn(session)?.truncate(length).map_err(Code::Argument.by_default()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_session_state(
    session: Option<&Session>,
    name: *const c_char,
    tensor: Option<&Slot<Value>>,
) -> Status {
    create(tensor, "tensor", || {
        // SAFETY: the header asks for a C string.
        let state = turn(session)?.state(&unsafe { state_name(name) }?);
        let state = state.and_then(|tensor| Loans::default().detach(tensor.into()));
        state.map_err(Code::Argument.by_default())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_session_set_state(
    session: Option<&Session>,
    name: *const c_char,
    tensor: Option<&Value>,
) -> Status {
    attempt(|| {
        // SAFETY: the header asks for a C string.
        let (name, mut session) = (unsafe { state_name(name) }?, turn(session)?);
        // A session copies what it is only lent.
        let lent = Loans::default().lend(required(tensor, "tensor")?);
        let set = lent.and_then(|value| session.set_state(&name, value.into_tensor()?));
        set.map_err(Code::Argument.by_default())
    })
}

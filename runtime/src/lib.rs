//! Tensors, artifacts and the virtual machine that runs them.

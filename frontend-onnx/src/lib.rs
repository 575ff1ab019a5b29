//! Imports ONNX models as graph IR.

//! A deep-learning compiler: a trained model in, one file of fast native code out.

//! Differential tests: each script runs against bubblewrap 0.12 and against our `bwrap`, and both must do the same.

mod descriptors;
mod differences;
mod generated;
mod misuse;
mod process;
mod support;
mod tree;

//! Checks the source tree against `docs/architecture.md`: the layers, no import cycles, and the reviewer's list.
//! Also checks where unsafe code may be.

mod cycles;
mod imports;
mod layers;
mod review_list;
mod tree;
mod unsafe_code;

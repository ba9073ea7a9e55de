//! Checks the source tree against `docs/architecture.md`: the layers, no import cycles, and the reviewer's list.

mod cycles;
mod imports;
mod layers;
mod review_list;
mod tree;

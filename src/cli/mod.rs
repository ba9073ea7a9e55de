//! The command line. It is in the library so that the Python wheel can offer it too.

mod default_config;
mod dispatch;
mod doctor;
mod explain;
mod flags;
mod foreground;
mod launch_watch;
mod manual;
mod output;
mod pipe_resizer;
mod report;
mod run;
mod session;
mod terminal;

pub use dispatch::main;

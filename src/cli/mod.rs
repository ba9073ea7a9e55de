//! The command line. It is in the library so that the Python wheel can offer it too.

mod default_config;
mod dispatch;
mod doctor;
mod draft;
mod explain;
mod flags;
mod foreground;
mod launch_watch;
mod manual;
mod output;
mod passed_fds;
mod pipe_resizer;
mod preset;
mod progress;
mod report;
mod run;
mod session;
mod terminal;
mod trace;

pub use dispatch::main;

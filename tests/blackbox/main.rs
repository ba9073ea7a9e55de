//! Runs the real binary and the public library against the real kernel, one module per topic.
#![allow(unsafe_code)]

mod support;

mod base;
mod binds;
mod builds;
mod child;
mod cleanup;
mod config;
mod credentials;
mod descriptors;
mod desktop;
mod diagnosis;
mod drafts;
mod early_clone;
mod embedding;
mod environment;
mod hangs;
mod hidden;
mod home_layout;
mod hosts;
mod layers;
mod library;
mod library_io;
mod limits;
mod limits_under_strain;
mod manual;
mod network;
mod profiles;
mod properties;
mod real_work;
mod report;
mod roots;
mod sessions;
mod stalled_mounts;
mod static_binary;
mod strained_host;
mod teardown;
mod templates;
mod terminal;
mod trace;
mod usage;

//! End-to-end tests of the command, in one binary because linking Polars is slow.

mod calibrate;
mod calls;
mod command;
mod compare;
mod curve;
mod explain;
mod fabrics;
mod files;
mod jobs;
mod limits;
mod manual;
mod mistakes;
mod overall;
mod parquet;
mod record;
mod run;
mod safety;
mod sensitivity;
mod slurm;
mod study;
mod support;
mod truth;

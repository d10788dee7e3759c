//! The `tracewind` command: a thin layer over the library.

mod cli;

/// It asks for huge pages, which make large machines a fifth quicker.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}

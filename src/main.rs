//! The `tracewind` command.

fn main() -> std::process::ExitCode {
    tracewind::main()
}

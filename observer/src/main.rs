//! The program. It is a library too only so that the fuzzer can link it.

/// Each effect takes a dozen small allocations, which musl serves slowly.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    observer::main()
}

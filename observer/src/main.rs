//! The program. It is a library too only so that the fuzzer can link it.

/// Each effect takes a dozen small allocations, and loading the sensor takes many that are then free.
/// musl serves those slowly, and glibc keeps them resident.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    observer::main()
}

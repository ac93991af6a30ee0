//! The architectures that the observer is built for.

/// By Debian's names.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// As Rust and gcc call it.
    pub fn processor(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// A program of Debian's toolchain for it, such as `gcc`.
    pub fn tool(self, name: &str) -> String {
        format!("{}-linux-gnu-{name}", self.processor())
    }
}

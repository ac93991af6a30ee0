//! Gives each slot to one program alone.

/// This type gains a constant for each slot that a program claims.
pub enum Claimed {}

/// Defines `Claimed::$slot`. A second claim of the slot defines it twice, and does not compile.
macro_rules! claim {
    ($slot:ident) => {
        #[expect(non_upper_case_globals, reason = "the constant is named after its variant")]
        impl crate::slot::Claimed {
            pub const $slot: observer_common::Slot = observer_common::Slot::$slot;
        }
    };
}
pub(crate) use claim;

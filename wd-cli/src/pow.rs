//! The one function for which every start would load the C maths library: the progress bar's
//! estimate of time needs it.
#![allow(unsafe_code)]

// SAFETY: this has the signature and the results of the C function that it stands in for.
#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

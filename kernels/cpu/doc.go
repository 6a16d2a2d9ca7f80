// Package cpu holds the CPU's vector routines: BF16, FP8 and FP4 conversion, row sums and row copies.
//
// AVX2 code is chosen at start where it can run, and portable code otherwise. Both give the bits that an NVIDIA GPU
// gives, for every input. BF16 values are held in uint16 and FP8 (OCP E4M3) values in bytes. QuantizeFNUZ writes the
// FP8 of AMD's gfx942.
//
// Like copy, a routine works on the length that all its slices have room for, and leaves the rest alone. None
// allocates, panics or keeps state, so calls that write to separate memory may run concurrently.
package cpu

// Package dispatch sends each token of a mixture-of-experts layer to the PEs (ranks) that hold its
// experts, which is a dispatch, and sums the results that come back, which is a combine.
//
// On a GPU every call queues its kernels on the caller's stream and returns. None waits for the
// host or allocates, so calls can be captured in graphs, and what the kernels find wrong comes later
// from [Exchange.Err] or [Exchange.Wait]. On the CPU a call does its work before it returns, and
// returns those errors itself.
//
// A batch with bad input on any PE fails on all of them, and the next one works.
//
// This package checks arguments and keeps calls in order. Under internal, package plan lays out
// the memory, and packages cpu and gpu run the protocol.
package dispatch

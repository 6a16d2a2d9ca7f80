package abi

// The faults of a Triton kernel's one-sided calls, which check their arguments. They lie above those of pe.go.
const (
	FaultNoSuchPE     = iota + 64 // a call named the PE Value
	FaultNotSymmetric             // Other bytes at the address Value are not in the heap
	FaultNotNear                  // ptr named PE, which is on another machine
)

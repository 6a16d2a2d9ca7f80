//go:build cgo

// Libmoeshmem is the C library: `make lib` builds it, and include/moeshmem.h is its interface.
// It only converts arguments, statuses and messages. Every exported function runs under guard, so no panic reaches C.
// After a change to the headers, `make python-abi` brings Python up to date.
package main

func main() {}

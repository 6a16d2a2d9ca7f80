//go:build cgo

// Libmoeshmem is the C library: `make lib` builds it, and include/moeshmem.h is its interface.
// It only translates. Every exported function runs under guard, so no panic reaches C.
package main

func main() {}

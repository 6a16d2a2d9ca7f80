// Package kernels holds the device code: its public header under include/, its
// source under src/, and the code objects that `make kernels` compiles from them.
package kernels

import "embed"

//go:embed objects/*.ptx objects/*.co
var compiled embed.FS

var (
	//go:embed objects/moeshmem.sha256
	digests string
	//go:embed objects/internode.sha256
	internodeDigests string
	//go:embed objects/block_scaled.sha256
	blockScaledDigests string
	//go:embed objects/elastic.sha256
	elasticDigests string
	//go:embed objects/tiled.sha256
	tiledDigests string
	//go:embed objects/network.sha256
	networkDigests string
)

// Digests has a line for each code object of this package, which changes when the object does.
func Digests() string {
	return digests + internodeDigests + blockScaledDigests + elasticDigests + tiledDigests + networkDigests
}

// Object returns the library's code object for an architecture such as sm_90 or gfx942.
func Object(arch string) ([]byte, error) { return ObjectIn(compiled, "moeshmem", arch) }

// InternodeObject returns that of dispatch and combine across machines.
func InternodeObject(arch string) ([]byte, error) { return ObjectIn(compiled, "internode", arch) }

// BlockScaledObject returns that of 4-bit rows, and of swizzled and per-token scales.
func BlockScaledObject(arch string) ([]byte, error) { return ObjectIn(compiled, "block_scaled", arch) }

// ElasticObject returns that of the launches in which an elastic exchange waits.
func ElasticObject(arch string) ([]byte, error) { return ObjectIn(compiled, "elastic", arch) }

// TiledObject returns that of the tiled layout, and of combines that await done counters.
func TiledObject(arch string) ([]byte, error) { return ObjectIn(compiled, "tiled", arch) }

// NetworkObject returns that of the kernel by which AMD's network proxy reaches its GPU's memory.
func NetworkObject(arch string) ([]byte, error) { return ObjectIn(compiled, "network", arch) }

// Package trace reads the routing that a real model recorded, from a .npy,
// JSON Lines or CSV file. The contents decide the format, not the name.
package trace

import (
	"bytes"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/npy"
)

const (
	padding = -1

	maxExperts     = 4096
	maxTopK        = 32
	maxLayers      = 4096
	maxLayerSlots  = 1 << 25 // tokens × top-k
	maxFileBytes   = 2 << 30 // also once decompressed
	maxRecordBytes = 4 << 20 // a CSV line or a JSON object
)

// Routing is one layer's choice of experts, for each token that has the layer.
type Routing struct {
	Tokens, TopK int
	// IDs is Tokens×TopK. -1 is padding.
	IDs []int32
	// Weights is Tokens×TopK: 1/TopK each where the file has none, and 0 for padding.
	Weights []float32
	// Experts is what the file declares, or else its largest id in any layer, plus 1.
	Experts int
}

// Read returns one layer of the trace at path, ordered by token and then by
// slot. If experts is positive, the ids of that layer must lie below it.
func Read(path string, layer, experts int) (*Routing, error) {
	data, err := load(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	routing, err := parse(data, layer, experts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return routing, nil
}

func parse(data []byte, layer, experts int) (*Routing, error) {
	c := &collector{layer: layer, allowedExperts: experts}
	read := readNPY
	if !bytes.HasPrefix(data, []byte(npy.Magic)) {
		var err error
		if data, err = decodeText(data); err != nil {
			return nil, err
		}
		read = readCSV
		if jsonStart.Match(data) {
			read = readJSON
		}
	}
	if err := read(data, c); err != nil {
		return nil, err
	}
	return c.routing()
}

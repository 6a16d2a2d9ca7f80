// Package trace reads the routing that a real model recorded, from a .npy, .pt,
// JSON or CSV file. The contents decide the format, not the name.
package trace

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
	"github.com/moeshmem/moeshmem/internal/tools/textfile"
)

const (
	padding = -1

	maxExperts     = 4096
	maxTopK        = 32
	maxLayers      = 4096
	maxLayerSlots  = 1 << 25   // tokens × top-k
	maxFileBytes   = 2 << 30   // also once decompressed
	maxRecordBytes = 4 << 20   // a CSV line, or the ids of a token or a log's line in JSON
	maxValueBytes  = 256 << 20 // any JSON value, such as a response
)

// Routing is one layer's choice of experts, for each token that has the layer.
type Routing struct {
	Layer, Tokens, TopK int
	// IDs is Tokens×TopK. -1 is padding.
	IDs []int32
	// Weights is Tokens×TopK: 1/TopK each where the file has none, and 0 for padding.
	Weights []float32
	// Experts is what the file declares, or else its largest id in any layer, plus 1.
	Experts int
	// Assumed describes what the reader had to guess about the file, and is empty if nothing.
	Assumed string
}

// Options say what to read. A count is 0 where it is unknown.
type Options struct {
	// Layer is nil for the first layer that routes.
	Layer *int
	// Experts bounds the layer's ids. The next ZeroExperts ids become padding.
	Experts, ZeroExperts int
	// Layers and TopK are the model's, and settle what a file leaves open.
	Layers, TopK int
}

// Read returns one layer of the trace at path, ordered by token and then by slot.
func Read(path string, o Options) (routing *Routing, err error) {
	data, err := load(path, maxFileBytes)
	if err == nil {
		routing, err = parse(data, o)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return routing, nil
}

// A format gives a collector every pick in a file.
type format func(data []byte, c *collector) error

func parse(data []byte, o Options) (*Routing, error) {
	switch {
	case bytes.HasPrefix(data, []byte(npy.Magic)):
		return collect(readNPY, data, o)
	case bytes.HasPrefix(data, []byte(zipMagic)):
		return collect(readTorch, data, o)
	}
	text, err := textfile.Decode(data)
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("the file is empty; record the trace again")
	case !jsonStart.Match(text):
		return collectCSV(text, o)
	}
	if text = textfile.StrictJSON(text); listsStart.Match(text) {
		return collect(readLists, text, o)
	}
	return collect(readObjects, text, o)
}

// collect reads one layer. If none was named and the first that routes is not layer 0, it reads the file again.
func collect(read format, data []byte, o Options) (*Routing, error) {
	c := &collector{Options: o}
	if o.Layer != nil {
		c.layer = *o.Layer
	}
	if err := read(data, c); err != nil {
		return nil, err
	}
	if first := c.firstRoutingLayer(); o.Layer == nil && first != 0 {
		o.Layer = &first
		return collect(read, data, o)
	}
	return c.routing()
}

// load returns a file's contents, decompressed, if they fit in limit bytes.
func load(path string, limit int64) ([]byte, error) {
	data, err := textfile.Read(path, limit, tooLarge(limit))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%w; give the path of a .npy, .pt, JSON or CSV file", failure.Err)
	}
	if err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, err
	}
	// A first pass only measures, since gzip's own record of the size wraps at 4 GiB.
	size, err := gunzip(io.Discard, data, limit+1)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, tooLarge(limit)
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = gunzip(plain, data, size)
	return plain.Bytes(), err
}

func gunzip(to io.Writer, data []byte, limit int64) (size int64, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		size, err = io.Copy(to, io.LimitReader(reader, limit))
	}
	if err != nil {
		return 0, fmt.Errorf("damaged gzip data (%w); copy or compress the file again", err)
	}
	return size, nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the contents exceed the limit of %d MiB; keep fewer tokens, or only the layer needed", limit>>20)
}

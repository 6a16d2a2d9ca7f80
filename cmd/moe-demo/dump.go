package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/npy"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

// prepareOutputs makes the folder of -dump, and checks before the run that it and the file of -timeline can be
// written. It changes no file.
func prepareOutputs(o *options) error {
	if o.dump != "" {
		if err := cmp.Or(os.MkdirAll(o.dump, 0o777), tryCreating(o.dump)); err != nil {
			return cli.Usagef("-dump %s: %w; name a folder that you can write to", o.dump, err)
		}
	}
	if o.timeline == "" {
		return nil
	}
	file, err := os.OpenFile(o.timeline, os.O_WRONLY, 0)
	if err == nil {
		err = file.Close()
	} else if errors.Is(err, os.ErrNotExist) {
		err = tryCreating(filepath.Dir(o.timeline))
	}
	if err != nil {
		return cli.Usagef("-timeline %s: %w; name a file that you can write to", o.timeline, err)
	}
	return nil
}

func tryCreating(folder string) error {
	file, err := os.CreateTemp(folder, ".probe")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// writeDump saves the layer's input and the router's weights, before either is applied to the other.
func (p *plan) writeDump(b *batch, output []uint16) error {
	r, hidden := b.routed, p.Model.Hidden
	path := func(name string) string { return filepath.Join(p.flags.dump, name) }
	if err := cmp.Or(
		npy.Write(path("x.npy"), oracle.Widen(workload.Rows(p.flags.Seed, r.Tokens, hidden)), r.Tokens, hidden),
		npy.Write(path("ids.npy"), r.IDs, r.Tokens, r.TopK),
		npy.Write(path("weights.npy"), r.Weights, r.Tokens, r.TopK),
		npy.Write(path("out.npy"), oracle.Widen(output), r.Tokens, hidden),
	); err != nil {
		return fmt.Errorf("-dump: %w", err)
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/npy"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

const digestBytes = 16

// summary is a batch's line of JSON.
type summary struct {
	Batch          string   `json:"batch"`
	Backend        string   `json:"backend"`
	PEs            int      `json:"pes"`
	Tokens         int      `json:"tokens"`
	Hidden         int      `json:"hidden"`
	Experts        int      `json:"experts"`
	TopK           int      `json:"topk"`
	Router         string   `json:"router"`
	Verified       bool     `json:"verified"`
	RelError       *float64 `json:"rel_error"` // null unless finite
	Digest         string   `json:"digest"`
	DispatchUS     float64  `json:"dispatch_us,omitzero"`
	ExpertsUS      float64  `json:"experts_us,omitzero"`
	CombineUS      float64  `json:"combine_us,omitzero"`
	LayerUS        float64  `json:"layer_us,omitzero"` // in place of those three, under -overlap
	StorePuts      uint64   `json:"store_puts"`
	StoreBytes     uint64   `json:"store_bytes"`
	SDMAPackets    uint64   `json:"sdma_packets"`
	SDMABytes      uint64   `json:"sdma_bytes"`
	HeapBytesPerPE int64    `json:"heap_bytes_per_pe"`

	Overlap *overlapSummary `json:"overlap,omitempty"`
}

// report gathers the current batch on PE 0, which shows and dumps it.
func (w *worker) report(ctx context.Context, mine *figures, show func(summary, []figures) error) error {
	w.progress.begin(w.batch.name + ": gathering")
	all, err := w.gatherFigures(mine)
	if err != nil {
		return err
	}
	dumping := w.flags.dump != "" && w.batch.name == w.batches[len(w.batches)-1].name
	digest, output := sha256.New(), [][]uint16{}
	if err := w.gather(w.ownOutput(), func(_ int, chunk []byte) {
		if digest.Write(chunk); dumping {
			output = append(output, slices.Clone(shm.View[uint16](chunk)))
		}
	}); err != nil {
		return err
	}
	w.progress.clear()
	return w.withHeartbeat(ctx, func(context.Context) error {
		if w.pe.Rank() != 0 {
			return nil
		}
		err := show(w.summarize(all, digest.Sum(nil)), all)
		if err == nil && dumping {
			err = w.writeDump(w.batch, slices.Concat(output...))
		}
		if err == nil && w.flags.timeline != "" {
			w.timeline.add(w.batch.name, all)
			err = w.timeline.write(w.flags.timeline)
		}
		return err
	})
}

// gatherFigures returns every PE's figures on PE 0.
func (w *worker) gatherFigures(mine *figures) ([]figures, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	texts, all := make([][]byte, w.pes), make([]figures, w.pes)
	err = w.gather(shmem.HostBuffer(encoded), func(from int, chunk []byte) { texts[from] = append(texts[from], chunk...) })
	for pe := 0; err == nil && w.pe.Rank() == 0 && pe < w.pes; pe++ {
		err = json.Unmarshal(texts[pe], &all[pe])
	}
	return all, err
}

func (w *worker) summarize(all []figures, digest []byte) summary {
	backend, _ := w.pe.Backend()
	s := summary{
		Batch: w.batch.name, Backend: string(backend), PEs: w.pes, Tokens: w.batch.routed.Tokens,
		Hidden: w.Model.Hidden, Experts: w.Model.Experts, TopK: w.Model.TopK, Router: w.Router,
		Verified: true, Digest: hex.EncodeToString(digest[:digestBytes]), HeapBytesPerPE: w.Config.HeapBytes,
		DispatchUS: microseconds(all, dispatchStage), ExpertsUS: microseconds(all, expertStage), CombineUS: microseconds(all, combineStage),
	}
	if w.flags.overlap {
		s.LayerUS, s.Overlap = microseconds(all, layerStage), &overlapSummary{}
		for _, f := range all {
			s.Overlap.add(f.Overlap)
		}
	}
	worst := 0.0
	for _, f := range all {
		s.Verified, worst = s.Verified && f.Problem == "", max(worst, f.WorstError)
		for _, link := range f.Traffic {
			s.StorePuts, s.StoreBytes = s.StorePuts+link.StorePuts, s.StoreBytes+link.StoreBytes
			s.SDMAPackets, s.SDMABytes = s.SDMAPackets+link.Packets, s.SDMABytes+link.PacketBytes
		}
	}
	if worst != notFinite {
		s.RelError = &worst
	}
	return s
}

// microseconds returns the median, over the steps, of the slowest PE's time in a stage.
func microseconds(all []figures, stage int) float64 {
	slowest := make([]int64, len(all[0].Times))
	for _, f := range all {
		for step, times := range f.Times {
			slowest[step] = max(slowest[step], times[stage].Nanoseconds())
		}
	}
	slices.Sort(slowest)
	return float64(slowest[(len(slowest)-1)/2]+slowest[len(slowest)/2]) / 2000
}

func (w *worker) print(s summary, all []figures) error {
	return w.printEither(s, func() string { return w.describeBatch(s, all) })
}

// printEither prints a line of JSON, or without -json the text.
func (w *worker) printEither(line any, text func() string) (err error) {
	if w.flags.JSON {
		err = json.NewEncoder(os.Stdout).Encode(line)
	} else {
		_, err = os.Stdout.WriteString(text())
	}
	if err != nil {
		return fmt.Errorf("printing the report: %w", err)
	}
	return nil
}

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

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/internal/tools/oracle"
)

const (
	tolerance = 0.01
	// notFinite stands for an error of NaN or infinity, which JSON cannot carry.
	notFinite = math.MaxFloat64
)

var errNotVerified = errors.New("not verified")

// checkReceived compares all that dispatch gave this PE with the oracle, bit for bit.
func (w *worker) checkReceived(ctx context.Context) error {
	var wrong oracle.Mismatches
	if err := w.oracle.CheckBatch(ctx, w.received, &wrong); err != nil || wrong.Count == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", errNotVerified, wrong.First)
}

// reference returns a function that computes a token's output with no exchange. Its result lasts until its next call.
func (w *worker) reference() func(token int) []float32 {
	hidden, codec := w.Model.Hidden, w.oracle.NewCodec()
	input, row, scratch, sum := make([]uint16, hidden), make([]uint16, hidden), make([]float32, hidden), make([]float32, hidden)
	return func(token int) []float32 {
		w.inputRow(input, w.batch, token)
		x := codec.Decode(codec.Encode(input))
		ids, weights := w.batch.sent.Token(token)
		chosen, _ := w.batch.routed.Token(token)
		// The weights are those of the expert that the router chose, whichever slot a table sent the token to.
		weightsOf := func(id int32) []float32 { return w.experts.weightsOf(chosen[slices.Index(ids, id)]) }
		return w.oracle.Sum(sum, token, func(producer int) []uint16 {
			terms := ids
			if w.oracle.ByExpert {
				terms = []int32{int32(producer)}
			}
			w.result(row, scratch, x, producer, terms, weights, weightsOf)
			return row
		})
	}
}

// checkOutput returns the largest relative error among this PE's tokens.
func (w *worker) checkOutput(ctx context.Context) (worst float64, err error) {
	var mu sync.Mutex
	worstToken, hidden := 0, w.Model.Hidden
	err = w.oracle.EachOutput(ctx, w.output, func(first int, got []uint16) {
		reference := w.reference()
		for i := range len(got) / hidden {
			off := relativeError(got[i*hidden:], reference(first+i))
			mu.Lock()
			if off > worst {
				worst, worstToken = off, first+i
			}
			mu.Unlock()
		}
	})
	if err == nil && worst > tolerance {
		err = fmt.Errorf("%w: the output of token %d is off by %s, and %s is allowed", errNotVerified, worstToken, percent(worst), percent(tolerance))
	}
	return worst, err
}

// relativeError uses the L2 norm. If want is all zeros, any difference is an infinite error.
func relativeError(got []uint16, want []float32) float64 {
	var difference, length float64
	for i, value := range want {
		off := float64(oracle.FromBF16(got[i])) - float64(value)
		difference, length = difference+off*off, length+float64(value)*float64(value)
	}
	if difference == 0 {
		return 0
	}
	if ratio := math.Sqrt(difference / length); ratio < notFinite {
		return ratio
	}
	return notFinite
}

func percent(ratio float64) string {
	if ratio == notFinite {
		return "NaN or infinity"
	}
	return fmt.Sprintf("%.3g%%", 100*ratio)
}

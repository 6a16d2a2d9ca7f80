package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	tolerance = 0.01
	// notFinite stands for an error of NaN or infinity, which JSON cannot carry.
	notFinite = math.MaxFloat64
)

var errNotVerified = errors.New("not verified")

// checkReceived holds everything that dispatch gave this PE to its expectation, bit for bit.
func (w *worker) checkReceived(ctx context.Context) error {
	in, slots := &w.received, w.idsPerRow()
	firstExpert, _ := w.localExperts(w.pe.Rank())
	ids := slices.Repeat([]int32{-1}, in.Capacity*slots)
	var counts, offsets []int32
	for i, r := range w.expected.runs {
		counts = append(counts, int32(len(r.tokens)))
		if w.byExpert() {
			offsets = append(offsets, int32(r.firstRow))
		}
		for place, token := range r.tokens {
			chosen, _ := w.batch.sent.Token(int(token))
			if w.byExpert() {
				chosen = []int32{int32(firstExpert + i)}
			}
			copy(ids[(r.firstRow+place)*slots:], chosen)
		}
	}
	err := cmp.Or(
		w.checkWords("count", in.Counts, counts, 1),
		w.checkWords("offset", in.Offsets, offsets, 1),
		w.checkWords("id in row", in.IDs, ids, slots))
	for _, r := range w.expected.runs {
		if err != nil {
			break
		}
		err = w.inPieces(ctx, len(r.tokens), func(first, count int) error {
			return w.checkRows(r.firstRow+first, r.tokens[first:][:count])
		})
	}
	return err
}

func (w *worker) checkWords(name string, b shmem.Buffer, want []int32, perRow int) error {
	got, err := download[int32](w.pe, b)
	switch {
	case err != nil:
		return err
	case len(got) != len(want):
		return fmt.Errorf("%w: %s: there are %d and should be %d", errNotVerified, name, len(got), len(want))
	}
	if at := firstDifference(got, want); at >= 0 {
		return fmt.Errorf("%w: %s %d is %d and should be %d", errNotVerified, name, at/perRow, got[at], want[at])
	}
	return nil
}

// checkRows checks the rows from firstRow on, which should hold these tokens.
func (w *worker) checkRows(firstRow int, tokens []int32) (err error) {
	in, plain := &w.received, w.newReference()
	names := [...]string{"channels", "scales", "weights"}
	var got [len(names)][]byte
	for part, b := range [...]shmem.Buffer{in.Rows, in.Scales, in.Weights} {
		if got[part], err = download[byte](w.pe, rowsOf(b, int(b.Len()/int64(in.Capacity)), firstRow, len(tokens))); err != nil {
			return err
		}
	}
	for i, token := range tokens {
		var want [len(names)][]byte
		want[0], want[1] = plain.wire(int(token))
		if _, weights := w.batch.sent.Token(int(token)); !w.byExpert() {
			want[2] = shm.Bytes(weights)
		}
		for part, name := range names {
			if row := got[part][i*(len(got[part])/len(tokens)):]; !bytes.HasPrefix(row, want[part]) {
				return fmt.Errorf("%w: the %s in row %d differ from those of token %d at byte %d",
					errNotVerified, name, firstRow+i, token, firstDifference(row, want[part]))
			}
		}
	}
	return nil
}

// firstDifference returns where got stops starting with want, or -1.
func firstDifference[T comparable](got, want []T) int {
	for i := range want {
		if i == len(got) || got[i] != want[i] {
			return i
		}
	}
	return -1
}

// checkOutput returns the largest relative error among this PE's tokens.
func (w *worker) checkOutput(ctx context.Context) (worst float64, err error) {
	var mu sync.Mutex
	worstToken, hidden := 0, w.Model.Hidden
	err = w.inPieces(ctx, w.count, func(first, count int) error {
		got, err := download[uint16](w.pe, rowsOf(w.output, 2*hidden, first, count))
		plain := w.newReference()
		for i := 0; err == nil && i < count; i++ {
			token := w.first + first + i
			off := relativeError(got[i*hidden:][:hidden], plain.output(token))
			mu.Lock()
			if off > worst {
				worst, worstToken = off, token
			}
			mu.Unlock()
		}
		return err
	})
	if err == nil && worst > tolerance {
		err = fmt.Errorf("%w: the output of token %d is off by %s, and %s is allowed", errNotVerified, worstToken, percent(worst), percent(tolerance))
	}
	return worst, err
}

// relativeError is in the L2 norm. Where want is all zeros, so must got be.
func relativeError(got []uint16, want []float32) float64 {
	var difference, length float64
	for i, value := range want {
		off := float64(fromBF16(got[i])) - float64(value)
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

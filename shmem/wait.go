package shmem

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Comparison is how a wait compares a word with a value.
type Comparison uint32

// The comparisons.
const (
	Equal        Comparison = abi.Equal
	NotEqual     Comparison = abi.NotEqual
	Greater      Comparison = abi.Greater
	GreaterEqual Comparison = abi.GreaterEqual
	Less         Comparison = abi.Less
	LessEqual    Comparison = abi.LessEqual
)

func (c Comparison) check() error {
	if c > LessEqual {
		return fmt.Errorf("shmem: comparison %d: use one from Equal to LessEqual", c)
	}
	return nil
}

// WaitUntil waits until the comparison of this PE's own symmetric word with value holds, and returns the word.
func (pe *PE) WaitUntil(word Buffer, comparison Comparison, value uint64) (uint64, error) {
	return pe.waitOn(pe.endpoint, word, comparison, value)
}

func (pe *PE) waitOn(queue endpoint.Queue, word Buffer, comparison Comparison, value uint64) (seen uint64, err error) {
	offset, err := pe.wordOn("the word", word, 8, pe.info.Me)
	if err = cmp.Or(err, comparison.check()); err != nil {
		return 0, err
	}
	err = pe.guard(func() (err error) {
		seen, err = queue.WaitUntil(offset, uint32(comparison), value)
		return err
	})
	return seen, err
}

// Condition compares some of a PE's own symmetric words, each as a T. A wait
// with no word left to watch returns at once.
type Condition[T Word] struct {
	Words      Buffer
	Comparison Comparison
	// Values has one value for all the words, or one for each.
	Values []T
	// Skip, unless it is empty, says of each word whether to leave it out.
	Skip []bool
}

// Test returns the indexes of the words whose comparisons hold now.
func Test[T Word](pe *PE, c Condition[T]) ([]int, error) {
	return c.watch(pe, func(_, _ int) bool { return true })
}

// WaitSome waits until a word's comparison holds, and returns the indexes of all for which it does.
func WaitSome[T Word](pe *PE, c Condition[T]) ([]int, error) {
	return c.watch(pe, func(found, watched int) bool { return found > 0 || watched == 0 })
}

// WaitAny waits until a word's comparison holds, and returns the first such index, or -1 if all words are skipped.
func WaitAny[T Word](pe *PE, c Condition[T]) (int, error) {
	found, err := WaitSome(pe, c)
	if len(found) == 0 {
		return -1, err
	}
	return found[0], err
}

// WaitAll waits until each word's comparison has held, not necessarily all at once.
func WaitAll[T Word](pe *PE, c Condition[T]) error {
	_, err := c.watch(pe, func(found, watched int) bool { return found == watched })
	return err
}

// watch collects the words whose comparisons hold, until there are enough.
func (c Condition[T]) watch(pe *PE, enough func(found, watched int) bool) (found []int, err error) {
	words, err := c.check(pe)
	if err != nil || words.Count == 0 {
		return nil, err
	}
	var waiting []int
	for i := range words.Count {
		if len(c.Skip) == 0 || !c.Skip[i] {
			waiting = append(waiting, i)
		}
	}
	watched := len(waiting)
	ready := func(values []uint64) bool {
		waiting = slices.DeleteFunc(waiting, func(i int) bool {
			holds := endpoint.Compare(T(values[i]), uint32(c.Comparison), c.Values[i%len(c.Values)])
			if holds {
				found = append(found, i)
			}
			return holds
		})
		return enough(len(found), watched)
	}
	err = pe.guard(func() error { return pe.endpoint.Watch(words, ready) })
	return found, err
}

func (c Condition[T]) check(pe *PE) (w endpoint.Words, err error) {
	if err := cmp.Or(pe.usable(), c.Comparison.check()); err != nil || c.Words.Len() == 0 {
		return w, err
	}
	w.Bytes = int64(unsafe.Sizeof(T(0)))
	w.Count = int(c.Words.Len() / w.Bytes)
	switch w.Offset, err = pe.wordOn("Condition.Words", c.Words, w.Bytes, pe.info.Me); {
	case err != nil:
	case c.Words.Len()%w.Bytes != 0:
		err = fmt.Errorf("shmem: Condition.Words has %d bytes: give whole words of %d", c.Words.Len(), w.Bytes)
	case len(c.Values) != 1 && len(c.Values) != w.Count:
		err = fmt.Errorf("shmem: Condition.Values has %d values for %d words: give one, or one for each", len(c.Values), w.Count)
	case len(c.Skip) != 0 && len(c.Skip) != w.Count:
		err = fmt.Errorf("shmem: Condition.Skip has %d entries for %d words: give none, or one for each", len(c.Skip), w.Count)
	}
	return w, err
}

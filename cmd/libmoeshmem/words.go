package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/shmem"
)

// words makes the generic calls for a type that C names at run time.
type words interface {
	atomic(pe *openPE, on issuer, op shmem.AtomicOp, word unsafe.Pointer, value uint64, peer int, fetch bool) (uint64, error)
	compareSwap(pe *openPE, on issuer, word unsafe.Pointer, expected, value uint64, peer int) (uint64, error)
	wait(pe *openPE, c *C.moeshmem_condition, mode waitMode) ([]int, error)
}

type waitMode int

const (
	waitAll waitMode = iota
	waitSome
	testNow
)

type wordsOf[T shmem.Word] struct{}

func wordsFor(kind int64) (words, error) {
	all := []words{wordsOf[uint64]{}, wordsOf[int64]{}, wordsOf[uint32]{}, wordsOf[int32]{}}
	if kind < 0 || kind >= int64(len(all)) {
		return nil, fmt.Errorf("moeshmem: type is %d: use a moeshmem_word_type", kind)
	}
	return all[kind], nil
}

func (wordsOf[T]) wrap(pe *openPE, p unsafe.Pointer, count int64) shmem.Buffer {
	return pe.wrap(p, count*int64(unsafe.Sizeof(T(0))))
}

func (w wordsOf[T]) atomic(pe *openPE, on issuer, op shmem.AtomicOp, word unsafe.Pointer, value uint64, peer int, fetch bool) (uint64, error) {
	if !fetch {
		return 0, shmem.Atomic(on, op, w.wrap(pe, word, 1), T(value), peer)
	}
	old, err := shmem.FetchAtomic(on, op, w.wrap(pe, word, 1), T(value), peer)
	return uint64(old), err
}

func (w wordsOf[T]) compareSwap(pe *openPE, on issuer, word unsafe.Pointer, expected, value uint64, peer int) (uint64, error) {
	old, err := shmem.CompareSwap(on, w.wrap(pe, word, 1), T(expected), T(value), peer)
	return uint64(old), err
}

func (w wordsOf[T]) wait(pe *openPE, c *C.moeshmem_condition, mode waitMode) ([]int, error) {
	condition := shmem.Condition[T]{Words: w.wrap(pe, c.words, int64(c.count)), Comparison: shmem.Comparison(c.comparison)}
	if c.values == nil {
		condition.Values = []T{T(c.value)}
	} else {
		for _, value := range unsafe.Slice(c.values, c.count) {
			condition.Values = append(condition.Values, T(value))
		}
	}
	if c.skip != nil {
		for _, skip := range unsafe.Slice(c.skip, c.count) {
			condition.Skip = append(condition.Skip, skip != 0)
		}
	}
	switch mode {
	case waitAll:
		return nil, shmem.WaitAll(pe.PE, condition)
	case waitSome:
		return shmem.WaitSome(pe.PE, condition)
	}
	return shmem.Test(pe.PE, condition)
}

// giveWord stores what a call fetched, if the caller wants it.
func giveWord(to *C.uint64_t, value uint64, err error) error {
	if to != nil && err == nil {
		*to = C.uint64_t(value)
	}
	return err
}

//export moeshmem_atomic
func moeshmem_atomic(handle C.moeshmem_context, op C.moeshmem_atomic_op, kind C.moeshmem_word_type,
	word unsafe.Pointer, value C.uint64_t, peer C.int64_t, old *C.uint64_t,
) C.moeshmem_status {
	return onContext(handle, func(pe *openPE, on issuer) error {
		typed, err := wordsFor(int64(kind))
		if err != nil {
			return err
		}
		held, err := typed.atomic(pe, on, shmem.AtomicOp(op), word, uint64(value), int(peer), old != nil)
		return giveWord(old, held, err)
	})
}

//export moeshmem_compare_swap
func moeshmem_compare_swap(handle C.moeshmem_context, kind C.moeshmem_word_type, word unsafe.Pointer,
	expected, value C.uint64_t, peer C.int64_t, old *C.uint64_t,
) C.moeshmem_status {
	return onContext(handle, func(pe *openPE, on issuer) error {
		typed, err := wordsFor(int64(kind))
		if err != nil {
			return err
		}
		held, err := typed.compareSwap(pe, on, word, uint64(expected), uint64(value), int(peer))
		return giveWord(old, held, err)
	})
}

//export moeshmem_wait_until
func moeshmem_wait_until(handle C.moeshmem_pe, word *C.const_uint64, comparison C.moeshmem_comparison, value C.uint64_t, seen *C.uint64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		held, err := pe.WaitUntil(pe.wrap(unsafe.Pointer(word), 8), shmem.Comparison(comparison), uint64(value))
		return giveWord(seen, held, err)
	})
}

//export moeshmem_wait_until_on_stream
func moeshmem_wait_until_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, word *C.const_uint64, comparison C.moeshmem_comparison, value C.uint64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		return pe.WaitUntilOnStream(shmem.Stream(stream), pe.wrap(unsafe.Pointer(word), 8), shmem.Comparison(comparison), uint64(value))
	})
}

func await(pe *openPE, from *C.moeshmem_condition, mode waitMode) ([]int, error) {
	var c C.moeshmem_condition
	if err := read("condition", from, &c); err != nil {
		return nil, err
	}
	if _, err := pe.need("condition->words", c.words, c.count); err != nil {
		return nil, err
	}
	typed, err := wordsFor(int64(c._type))
	if err != nil {
		return nil, err
	}
	return typed.wait(pe, &c, mode)
}

//export moeshmem_wait_all
func moeshmem_wait_all(handle C.moeshmem_pe, condition *C.const_condition) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		_, err := await(pe, condition, waitAll)
		return err
	})
}

//export moeshmem_wait_any
func moeshmem_wait_any(handle C.moeshmem_pe, condition *C.const_condition, index *C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if index == nil {
			return missing("index")
		}
		some, err := await(pe, condition, waitSome)
		*index = C.int64_t(append(some, -1)[0])
		return err
	})
}

func list(handle C.moeshmem_pe, condition *C.moeshmem_condition, mode waitMode, indexes, found *C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if indexes == nil || found == nil {
			return missing("indexes or found")
		}
		some, err := await(pe, condition, mode)
		*found = C.int64_t(len(some))
		for i, index := range some {
			unsafe.Slice(indexes, len(some))[i] = C.int64_t(index)
		}
		return err
	})
}

//export moeshmem_wait_some
func moeshmem_wait_some(handle C.moeshmem_pe, condition *C.const_condition, indexes, found *C.int64_t) C.moeshmem_status {
	return list(handle, condition, waitSome, indexes, found)
}

//export moeshmem_test
func moeshmem_test(handle C.moeshmem_pe, condition *C.const_condition, indexes, found *C.int64_t) C.moeshmem_status {
	return list(handle, condition, testNow, indexes, found)
}

//go:build cgo

package main

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// handles holds every open object by a number that is never used again, so that a stale handle is
// an error and not a dangling pointer.
var (
	handles    sync.Map
	lastHandle atomic.Uint64
)

func register(object any) uint64 {
	id := lastHandle.Add(1)
	handles.Store(id, object)
	return id
}

func find[T any](kind string, id uint64) (*T, error) {
	object, _ := handles.Load(id)
	if found, ok := object.(*T); ok {
		return found, nil
	}
	return nil, fmt.Errorf("moeshmem: %s %d %w", kind, id, errClosed)
}

// life keeps an object from being closed under a call that another thread is making.
type life struct {
	mu    sync.RWMutex
	ended bool
}

func (l *life) during(kind string, call func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.ended {
		return fmt.Errorf("moeshmem: the %s %w", kind, errClosed)
	}
	return call()
}

// end waits for the calls under way and refuses later ones. Only the first runs last.
func (l *life) end(last func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return nil
	}
	l.ended = true
	return last()
}

// child is what was opened on a PE, and ends with it.
type child struct {
	life
	pe *member
}

func (pe *member) adopt(object any) uint64 {
	id := register(object)
	pe.children.Store(id, object)
	return id
}

func (c *child) use(kind string, call func() error) error {
	return c.pe.during("PE", func() error { return c.during(kind, call) })
}

// close does nothing if the child or its PE has ended already.
func (c *child) close(id uint64, last func() error) (err error) {
	_ = c.pe.during("PE", func() error {
		c.pe.children.Delete(id)
		handles.Delete(id)
		err = c.end(last)
		return nil
	})
	return err
}

package main

// #include "bridge.h"
import "C"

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

// onHandle runs a call without keeping its object open, as the calls that end the object must.
func onHandle[T any](kind string, id C.uint64_t, call func(*T) error) C.moeshmem_status {
	return guard(func() error {
		object, err := find[T](kind, uint64(id))
		if err != nil {
			return err
		}
		return call(object)
	})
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

// end waits for the calls under way and refuses later ones. Only the first call of end runs last.
func (l *life) end(last func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return nil
	}
	l.ended = true
	return last()
}

// child is embedded in what is opened on a PE. Closing the PE closes it too.
type child struct {
	life
	pe      *openPE
	release func() error
}

type hasChild interface{ base() *child }

func (c *child) base() *child { return c }

func (pe *openPE) adopt(object hasChild, release func() error) uint64 {
	object.base().pe, object.base().release = pe, release
	id := register(object)
	pe.children.Store(id, object)
	return id
}

func (c *child) use(kind string, call func() error) error {
	return c.pe.during("PE", func() error { return c.during(kind, call) })
}

// closeChild does nothing if the child or its PE is closed already.
func closeChild[T hasChild](id uint64) C.moeshmem_status {
	return guard(func() (err error) {
		object, _ := handles.Load(id)
		if found, ok := object.(T); ok {
			c := found.base()
			_ = c.pe.during("PE", func() error {
				c.pe.children.Delete(id)
				handles.Delete(id)
				err = c.end(c.release)
				return nil
			})
		}
		return err
	})
}

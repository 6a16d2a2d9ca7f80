package bootstrap

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Message is one rank's part of an all-gather: up to 64 KiB and up to 4 files.
type Message struct {
	Data  []byte
	Files []*os.File
}

// AllGather returns every rank's message, indexed by rank. The caller keeps its own files, and must
// close all those returned, which are close-on-exec duplicates. Each call has the group's timeout.
// Any error ends the group on all ranks: later calls return it too.
func (g *Group) AllGather(ctx context.Context, mine Message) (_ []Message, err error) {
	defer prefixError(&err)
	g.callMu.Lock()
	defer g.callMu.Unlock()
	if g.failure != nil {
		return nil, g.failure
	}
	entries, err := g.exchange(ctx, mine)
	if err != nil {
		for _, entry := range entries {
			entry.closeFiles()
		}
		g.fail(err)
		return nil, err
	}
	messages := make([]Message, g.size)
	for rank, entry := range entries {
		messages[rank].Data = entry.data
		for i, fd := range entry.fds {
			messages[rank].Files = append(messages[rank].Files, os.NewFile(uintptr(fd), fmt.Sprintf("file %d of rank %d", i, rank)))
		}
	}
	return messages, nil
}

// GatherBytes is AllGather with no files.
func (g *Group) GatherBytes(ctx context.Context, mine []byte) (all [][]byte, err error) {
	messages, err := g.AllGather(ctx, Message{Data: mine})
	for _, message := range messages {
		for _, file := range message.Files {
			_ = file.Close()
		}
		all = append(all, message.Data)
	}
	return all, err
}

// GatherJSON returns every rank's value.
func GatherJSON[T any](ctx context.Context, g *Group, mine T) ([]T, error) {
	data, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	texts, err := g.GatherBytes(ctx, data)
	all := make([]T, len(texts))
	for rank, text := range texts {
		if json.Unmarshal(text, &all[rank]) != nil {
			return nil, fmt.Errorf("bootstrap: rank %d sent %.80q, which is no %T: run one moeshmem release on all ranks", rank, text, mine)
		}
	}
	return all, err
}

// Agree fails on every rank unless all give the same description, such as "runs version 1".
// The error shows two that differ, and then the cure.
func (g *Group) Agree(ctx context.Context, description, cure string) error {
	all, err := g.GatherBytes(ctx, []byte(description))
	for rank, theirs := range all {
		if !bytes.Equal(theirs, all[0]) {
			return fmt.Errorf("bootstrap: rank %d %s but rank 0 %s: %s", rank, theirs, all[0], cure)
		}
	}
	return err
}

// exchange returns the entries it received, even with an error.
func (g *Group) exchange(ctx context.Context, mine Message) (entries []packet, err error) {
	select {
	case <-g.closed:
		return nil, errClosed
	case <-ctx.Done():
		return nil, g.cancelled(ctx)
	default:
	}
	deadline, stop := newDeadline(g.timeout)
	defer stop()
	if _, remote := g.transport.(tcpTransport); remote && len(mine.Files) > 0 {
		return nil, errors.New("files cannot go to another host: pass them with GatherNear")
	}
	own, err := newEntry(mine)
	if err != nil {
		return nil, fmt.Errorf("rank %d cannot send its message: %w", g.rank, err)
	}
	if g.rank != 0 {
		defer own.closeFiles()
		err = g.askRoot(ctx, deadline, own, g.size, func(entry packet) { entries = append(entries, entry) })
		return entries, err
	}
	entries = make([]packet, g.size)
	entries[0] = own
	if err := g.gather(ctx, deadline, entries); err != nil {
		return entries, err
	}
	return entries, g.broadcast(ctx, deadline, entries...)
}

func newEntry(m Message) (packet, error) {
	if len(m.Data) > maxDataBytes || len(m.Files) > maxFiles {
		return packet{}, fmt.Errorf("it has %d bytes and %d files: send at most %d and %d in one call",
			len(m.Data), len(m.Files), maxDataBytes, maxFiles)
	}
	entry := packet{kind: kindEntry, data: bytes.Clone(m.Data)}
	for i, file := range m.Files {
		fd, err := duplicate(file)
		if err != nil {
			entry.closeFiles()
			return packet{}, fmt.Errorf("file %d: %w: pass open files, or raise ulimit -n if they ran out", i, err)
		}
		entry.fds = append(entry.fds, fd)
	}
	return entry, nil
}

// gather fills in the other ranks' entries on rank 0.
func (g *Group) gather(ctx context.Context, deadline deadline, entries []packet) error {
	arrived := func(rank int) bool { return entries[rank].kind == kindEntry }
	timeUp, expire := deadline.plus(context.Background(), 0)
	defer expire()
	for waiting := g.size - 1; waiting > 0; {
		select {
		case e := <-g.events:
			switch {
			case e.kind == kindEntry && !arrived(e.from):
				entries[e.from] = e.packet
				waiting--
			case e.kind != kindOverdue:
				return g.unexpected(e)
			case arrived(e.from): // otherwise the notice is left over from the previous call
				time.AfterFunc(drainWait, expire)
			}
		case <-timeUp.Done():
			return g.missing("reach the all-gather", arrived)
		case <-g.closed:
			return errClosed
		case <-ctx.Done():
			return g.cancelled(ctx)
		}
	}
	return nil
}

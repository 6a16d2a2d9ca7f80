package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
)

// Conn is a connection between two ranks of a running job. It carries a question and its answer, each a value in
// JSON with any number of files, and may then become a link of a Mesh.
type Conn struct {
	Rank int  // the peer's
	link link // nil once a Mesh has it
}

// Refusal is a peer's reason for not answering.
type Refusal struct{ Reason string }

func (e *Refusal) Error() string { return e.Reason }

// Local says whether the peer is on this host, and so can be sent files.
func (c *Conn) Local() bool {
	_, local := c.link.(*unixLink)
	return local
}

// Process names the peer's process, for errors.
func (c *Conn) Process() string { return c.link.process() }

// Hosts returns where this rank should listen, given where the peer does.
func (c *Conn) Hosts(theirs Hosts) Hosts {
	if c.Local() {
		return theirs
	}
	own := hostOf(c.link.(*tcpLink).conn.LocalAddr().String())
	return Hosts{own, []string{own}}
}

// Send sends a value and files, in as many packets as they need and then an empty one.
func (c *Conn) Send(ctx context.Context, value any, files ...*os.File) error {
	// A duplicate is not sent, since closing it would drop this process's locks on the file.
	defer runtime.KeepAlive(files)
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var packets []packet
	for sent := 0; len(data) > 0 || sent < len(files); {
		p := packet{kind: kindEntry, data: data[:min(len(data), maxDataBytes)]}
		for data = data[len(p.data):]; sent < len(files) && len(p.fds) < maxFiles; sent++ {
			p.fds = append(p.fds, int(files[sent].Fd()))
		}
		packets = append(packets, p)
	}
	return c.link.send(ctx, append(packets, packet{kind: kindEntry})...)
}

// Receive undoes Send, or returns the peer's *Refusal. The caller closes the files. If ctx ends, the connection does too.
func (c *Conn) Receive(ctx context.Context, value any) (files []*os.File, err error) {
	const mostBytes = 64 << 20
	stop := context.AfterFunc(ctx, c.link.close)
	var data []byte
	for more := true; more && err == nil; {
		var p packet
		p, err = c.link.receive()
		for _, fd := range p.fds {
			files = append(files, os.NewFile(uintptr(fd), fmt.Sprintf("file %d of rank %d", len(files), c.Rank)))
		}
		switch data, more = append(data, p.data...), len(p.data)+len(p.fds) > 0; {
		case err != nil:
		case p.kind == kindFailure:
			err = &Refusal{string(p.data)}
		case p.kind != kindEntry || len(data) > mostBytes || !more && json.Unmarshal(data, value) != nil:
			err = &Refusal{fmt.Sprintf("rank %d sent a malformed message: run one moeshmem release on all ranks", c.Rank)}
		}
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, CloseFiles(files))
	}
	return files, nil
}

// CloseFiles closes them all.
func CloseFiles(files []*os.File) (err error) {
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// Refuse has the peer's Receive fail with reason.
func (c *Conn) Refuse(reason error) { c.link.notify(kindFailure, reason.Error()) }

// Close ends the connection, unless a Mesh has adopted it.
func (c *Conn) Close() {
	if c.link != nil {
		c.link.close()
	}
}

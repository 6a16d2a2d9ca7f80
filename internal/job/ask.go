package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

// caller is a process that can find a running job, and ask its PEs.
type caller struct {
	*bootstrap.Running
	rank  int
	build string
}

// target is a PE to ask: at its addresses or, with none, on this machine.
type target struct {
	pe        int
	addresses string
}

// replies is the outcome of asking several PEs.
type replies struct {
	description
	files    []*os.File
	answered bool
	refusal  error
	silent   []string // the processes that took the question, and had not answered when the time was up
}

func (r *replies) silence() string {
	if len(r.silent) == 0 {
		return ""
	}
	slices.Sort(r.silent)
	return fmt.Sprintf("; processes %v listen but do not answer: resume or kill them if they are stopped", r.silent)
}

// askAll asks at once, so that a stopped PE delays nothing, and takes the first answer.
func (c caller) askAll(ctx context.Context, targets []target, kind string) (r replies) {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var askers sync.WaitGroup
	for _, to := range targets {
		askers.Go(func() {
			var d description
			conn, files, err := c.ask(asking, to, question{Kind: kind}, &d)
			mu.Lock()
			defer mu.Unlock()
			_, refused := errors.AsType[*bootstrap.Refusal](err)
			switch {
			case err == nil:
				defer conn.Close()
				if r.answered {
					_ = bootstrap.CloseFiles(files) // no lock has been taken yet
					return
				}
				if d.Hosts = conn.Hosts(d.Hosts); !conn.Local() && d.HostPEs != d.PEs && d.isSound(c.rank) {
					d.HostPEs = homeOf(d.Machines, c.rank).Count
				}
				r.description, r.files, r.answered = d, files, true
				cancel()
			case refused:
				// Another token at one address may only mean that a dead PE's port has been reused.
				if r.refusal = err; conn != nil {
					cancel()
				}
			case conn != nil && ctx.Err() != nil:
				r.silent = append(r.silent, conn.Process())
			}
		})
	}
	askers.Wait()
	return r
}

// ask puts a question to a PE. After an error the connection is closed, or nil if there never was one.
func (c caller) ask(ctx context.Context, to target, q question, answer any) (*bootstrap.Conn, []*os.File, error) {
	conn, err := c.Dial(ctx, c.rank, to.pe, to.addresses)
	if err != nil {
		return nil, nil, err
	}
	q.Build = c.build
	_ = conn.Send(ctx, q) // if the PE has refused and closed, its reason says more than this error
	files, err := conn.Receive(ctx, answer)
	if err != nil {
		conn.Close()
	}
	return conn, files, err
}

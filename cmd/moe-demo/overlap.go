package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/shmem"
)

// resolveOverlap settles -overlap and -layout tiled, each of which implies the other, and refuses the flags that do
// not go with them.
func (o *options) resolveOverlap() error {
	if strings.EqualFold(o.Layout, string(dispatch.Tiled)) {
		if o.Given("overlap") && !o.overlap {
			return cli.Usagef("-layout tiled is the layout of -overlap: leave out -overlap=false, or use -layout expert")
		}
		o.overlap = true
	} else if _, err := cli.OneOf("-layout", o.Layout, dispatch.ByRank, dispatch.ByExpert, dispatch.Tiled); err != nil {
		return err
	}
	switch {
	case !o.overlap:
		return nil
	case o.Given("layout") && strings.EqualFold(o.Layout, string(dispatch.ByRank)):
		return cli.Usagef("-overlap computes tiles of one expert's rows, which -layout rank does not have: leave out -layout")
	case o.elastic || o.doctor:
		return cli.Usagef("-overlap and -layout tiled do not go with -elastic or -doctor: leave out one or the other")
	}
	o.Layout = string(dispatch.ByExpert) // which the plan divides into tiles
	return nil
}

// runOverlapped is runStages with nothing between the stages, so only the whole layer has a time.
func (w *worker) runOverlapped(ctx context.Context, checksRows bool, f *figures, calls stages) error {
	before, err := w.pe.Traffic()
	if err := cmp.Or(err, w.withHeartbeat(ctx, w.poisonOutputs)); err != nil {
		return err
	}
	start := time.Now()
	if err = w.runLayer(ctx, calls); err == nil {
		err = w.exchange.Wait(w.pe.Stream())
	}
	f.Times, w.stepsRun = append(f.Times, [stageCount]time.Duration{layerStage: time.Since(start)}), w.stepsRun+1
	if _, late := errors.AsType[*shmem.TimeoutError](err); late {
		return fmt.Errorf("%w (with -overlap the combine waits for the experts: if those are only slow, raise -timeout)", err)
	} else if err != nil {
		return err
	}
	// The rows are still in place, as no PE has begun another dispatch.
	if f.Traffic, err = w.trafficSince(before); err != nil || !checksRows {
		return err
	}
	return w.withHeartbeat(ctx, func(ctx context.Context) error { return f.note(w.checkReceived(ctx)) })
}

// expertsBesideCombine says that the experts run on other goroutines during the combine. On a GPU the calls only queue
// kernels, and without signals the combine must follow the experts.
func (w *worker) expertsBesideCombine() bool { return w.pe.Device() == nil && w.signals }

func (w *worker) runLayer(ctx context.Context, calls stages) error {
	if err := calls[dispatchStage](ctx); err != nil {
		return err
	}
	if !w.expertsBesideCombine() {
		if err := calls[expertStage](ctx); err != nil {
			return err
		}
		return calls[combineStage](ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	experts := make(chan error, 1)
	go func() { experts <- calls[expertStage](ctx) }()
	err := calls[combineStage](ctx)
	if err != nil {
		cancel()
	}
	return cmp.Or(err, <-experts)
}

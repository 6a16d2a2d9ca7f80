// Package shmem is one-sided communication between processing elements (PEs, or ranks), in the manner of OpenSHMEM and
// rocSHMEM, on the CPU or on GPUs.
//
// Every PE makes the same allocations in a symmetric heap, so a [Buffer] in one PE's heap also names the same bytes in
// every other's. A short put is made of stores. One of 128 KiB or more becomes SDMA (system DMA) packets, which a copy
// engine or a proxy carries out while the caller goes on.
//
// [Run] starts PEs as goroutines, and [Init] makes this process one PE of a job. Every wait has a timeout, and ends
// early when the context is cancelled. Collective calls must come in the same order on every PE.
package shmem

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/job"
)

// Run calls body once for each PE, each in a goroutine, and waits for them all. The first to fail aborts the others,
// and its error is the one returned. The errors of excluded PEs are dropped.
func Run(ctx context.Context, config Config, body func(pe *PE) error) error {
	settings, err := config.settings()
	if err != nil {
		return err
	}
	if config.Join || config.Invitation != "" || settings.PEs != config.PEs {
		return errors.New("shmem: only processes join a job: call Init, or leave out Config.Join, Config.Invitation and Config.MaxPEs (MOESHMEM_MAX_PES)")
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ErrAborted, context.Cause(ctx))
	}
	process, err := job.Open(ctx, settings, nil)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { process.Abort(context.Cause(ctx)) })
	var failure error
	var first sync.Once
	var running sync.WaitGroup
	for _, own := range process.Endpoints {
		running.Go(func() {
			pe := newPE(own)
			err := errors.New("its goroutine exited")
			defer func() {
				if err != nil {
					settings.Log.Error("failed", "pe", pe.Rank(), "error", err)
					if pe.info.Excluded() == nil {
						first.Do(func() { failure = fmt.Errorf("PE %d: %w", pe.Rank(), err) })
						process.Abort(failure)
					}
					_ = own.Quiet() // its kernels must end before their memory is freed
				}
				pe.closed.Store(true)
			}()
			if err = body(pe); err == nil {
				err = own.Quiet()
			}
		})
	}
	running.Wait()
	for _, own := range process.Endpoints {
		own.Info().Retire()
	}
	stop()
	return errors.Join(failure, process.Close())
}

// ErrNotLaunched marks the error of an Init that finds no job to join.
var ErrNotLaunched = errors.New("shmem: this process is not part of a job")

// Init joins this process to its job as one PE. It finds the others through
// Config.AllGather, or else through the environment of torchrun, Open MPI's
// mpirun or Slurm's srun; a launcher of your own sets MOESHMEM_RANK,
// MOESHMEM_PES and MOESHMEM_JOB. Across machines, MOESHMEM_ADDRESS names that of
// PE 0 where the launcher does not. ctx covers the PE's whole life, up to Close.
//
// With Config.Join or Config.Invitation it takes a place of a job that is already running, and no other PE waits for it.
// The PE is masked, and alone. It makes the same buffers, exchanges and communicators as the others have, and gets their
// offsets. It may warm up and capture graphs, and then calls [PE.Rejoin].
func Init(ctx context.Context, config Config) (*PE, error) {
	config, err := config.withJoining()
	if err != nil {
		return nil, err
	}
	open := openWithOthers
	if config.Join {
		open = openAsJoiner
	}
	process, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	pe := newPE(process.Endpoints[0])
	pe.stop = context.AfterFunc(ctx, func() { pe.abort(context.Cause(ctx)) })
	return pe, nil
}

func openAsJoiner(ctx context.Context, config Config) (*endpoint.Process, error) {
	config.PEs = 0 // the job knows its size
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	var running *bootstrap.Running
	switch {
	case config.AllGather != nil:
		err = errors.New("shmem: a joiner starts alone: leave out Config.AllGather, and give Config.Invitation and Config.Rank")
	case config.Invitation != "":
		running, err = bootstrap.ParseInvitation(config.Invitation, settings.Machine)
	default:
		var identity bootstrap.Identity
		identity, err = identify(config)
		running, config.Rank = bootstrap.RunningJob(identity, settings.Machine), identity.Rank
	}
	if err != nil {
		return nil, err
	}
	if config.Rank < 0 || config.Rank >= MaxPEs {
		return nil, fmt.Errorf("shmem: the joiner's rank is %d: give the place to take, from 0 to %d", config.Rank, MaxPEs-1)
	}
	return job.Join(ctx, settings, running, config.Rank)
}

func openWithOthers(ctx context.Context, config Config) (*endpoint.Process, error) {
	identity, err := identify(config)
	if err != nil {
		return nil, err
	}
	defer identity.Forget()
	config.PEs = identity.Size
	settings, err := config.settings()
	if err != nil {
		if config.AllGather != nil {
			bootstrap.Refuse(ctx, identity, err)
		}
		return nil, err
	}
	group, err := bootstrap.Join(ctx, identity, settings.Timeout)
	if err != nil {
		return nil, err
	}
	defer func() { _ = group.Close() }()
	if err := group.Agree(ctx, "runs "+settings.Build, "use one build of moeshmem on all ranks"); err != nil {
		return nil, err
	}
	process, err := job.Open(ctx, settings, &job.Launch{Identity: identity, Group: group})
	if err != nil {
		group.Abandon(err)
	}
	return process, err
}

func identify(config Config) (bootstrap.Identity, error) {
	if config.AllGather != nil {
		return bootstrap.FromAllGather(config.Rank, config.PEs, config.AllGather)
	}
	identity, found, err := bootstrap.FromEnvironment(os.Getenv)
	switch {
	case err != nil:
	case !found:
		err = fmt.Errorf("%w: start it with torchrun, mpirun or srun, set Config.AllGather, or call Run", ErrNotLaunched)
	case config.PEs != 0 && config.PEs != identity.Size:
		err = fmt.Errorf("shmem: Config.PEs is %d but %s started %d: make them equal, or leave PEs zero",
			config.PEs, identity.Launcher, identity.Size)
	}
	return identity, err
}

// Abort ends every wait of every PE with an error that gives cause. A PE that
// cannot go on calls it before Close, so that the others need not time out.
func (pe *PE) Abort(cause error) {
	if cause == nil {
		cause = errors.New("it gave no cause")
	}
	// A PE counts as closed from the start of Close, but an abort must still end Close's wait for the others.
	if !pe.closed.Load() || pe.stop != nil && !pe.departed.Load() {
		pe.abort(fmt.Errorf("PE %d: %w", pe.Rank(), cause))
	}
}

func (pe *PE) abort(cause error) {
	pe.info.Log.Error("aborting", "pe", pe.Rank(), "error", cause)
	pe.info.AbortUnlessExcluded(cause)
}

// Close waits for every PE to call it, and frees all that Init made, the heap
// included. After an abort or a lost collective it does not wait. Run closes its
// own PEs, so there it does nothing.
func (pe *PE) Close() error {
	if pe.stop == nil || pe.freed.Swap(true) {
		return nil
	}
	err := endpoint.Depart(pe.endpoint)
	pe.stop()
	pe.departed.Store(true)
	return errors.Join(err, pe.info.Process.Close())
}

package shmem_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/build"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func Example() {
	err := shmem.Run(context.Background(), shmem.Config{PEs: 2}, func(pe *shmem.PE) error {
		memory, err := pe.Calloc(16)
		if err != nil {
			return err
		}
		text, word := memory.Slice(0, 5), memory.Slice(8, 8)
		if pe.Rank() == 0 {
			return pe.PutSignal(text, shmem.HostBuffer([]byte("hello")), shmem.Signal{Word: word, Value: 1}, 1)
		}
		_, err = pe.WaitUntil(word, shmem.Equal, 1)
		fmt.Printf("%s\n", shmem.View[byte](text))
		return err
	})
	fmt.Println(err)
	// Output:
	// hello
	// <nil>
}

func TestAWaitHasADeadline(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = 500 * time.Millisecond
		target.Run(t, 2, func(pe *shmem.PE) {
			word := Must(pe.Calloc(8))(t)
			if pe.Rank() == 1 {
				return
			}
			var timeout *shmem.TimeoutError
			_, err := pe.WaitUntil(word, shmem.Equal, 1)
			require.ErrorAs(t, err, &timeout)
			require.Zero(t, Must(pe.WaitUntil(word, shmem.Equal, 0))(t), "the PE still works")
			require.ErrorAs(t, pe.Barrier(), &timeout)
			require.Equal(t, 1, timeout.Peer)
		})
	})
}

func TestFailureAndCancellationEndEveryWait(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Hour
		for _, cancels := range []bool{false, true} {
			cause := errors.New("out of tokens")
			ctx, cancel := context.WithCancelCause(t.Context())
			err := shmem.Run(ctx, target.With(3), func(pe *shmem.PE) (err error) {
				word := Must(pe.Calloc(8))(t)
				switch {
				case pe.Rank() == 0:
					_, err = pe.WaitUntil(word, shmem.Equal, 1)
				case pe.Rank() == 1:
					err = pe.Barrier()
				case cancels:
					cancel(cause)
					return nil
				default:
					return cause
				}
				assert.ErrorIs(t, err, shmem.ErrAborted)
				return err
			})
			cancel(nil)
			require.ErrorIs(t, err, cause)
		}
	})
}

func TestAClosedPERefusesCalls(t *testing.T) {
	var kept *shmem.PE
	var b shmem.Buffer
	CPU.Run(t, 1, func(pe *shmem.PE) { kept, b = pe, Must(pe.Malloc(8))(t) })
	for _, err := range []error{kept.Put(b, b, 0), kept.Barrier(), kept.Fill(b, 0), kept.Free(b)} {
		require.ErrorIs(t, err, shmem.ErrClosed)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	run := func(config shmem.Config) error {
		return shmem.Run(t.Context(), config, func(*shmem.PE) error { return nil })
	}
	require.ErrorContains(t, run(shmem.Config{PEs: 65}), "65 PEs: use 1 to 64")
	require.ErrorContains(t, run(shmem.Config{PEs: 257, Split: 8}), "257 PEs: use 1 to 256")
	require.ErrorContains(t, run(shmem.Config{PEs: 1, SDMA: "sometimes"}), `"sometimes"`)
	for variable, value := range map[string]string{
		"MOESHMEM_HEAP_SIZE": "lots", "MOESHMEM_TIMEOUT": "30", "MOESHMEM_BACKEND": "tpu", "MOESHMEM_DEVICES": "0,x",
		"MOESHMEM_SPLIT": "-2",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			err := run(shmem.Config{PEs: 1})
			require.ErrorContains(t, err, variable)
			require.ErrorContains(t, err, value)
		})
	}
	_, err := shmem.Init(t.Context(), shmem.Config{})
	require.ErrorIs(t, err, shmem.ErrNotLaunched)
}

func TestTheEnvironmentFillsZeroFields(t *testing.T) {
	t.Setenv("MOESHMEM_HEAP_SIZE", "1KiB")
	t.Setenv("MOESHMEM_SDMA", "off")
	require.NoError(t, shmem.Run(t.Context(), shmem.Config{PEs: 2, SDMA: shmem.SDMAAuto}, func(pe *shmem.PE) error {
		assert.True(t, pe.UsesPackets())
		_, err := pe.Malloc(1025)
		assert.Error(t, err)
		_, err = pe.Malloc(1024)
		return err
	}))
}

// initThroughAllGather starts a PE for each configuration, as if each were a process.
func initThroughAllGather(t *testing.T, configs []shmem.Config, body func(*shmem.PE, error)) {
	payloads := make([][]byte, len(configs))
	var arrived, running sync.WaitGroup
	arrived.Add(len(configs))
	for rank, config := range configs {
		config.PEs, config.Rank = len(configs), rank
		config.AllGather = func(mine []byte) ([][]byte, error) {
			payloads[rank] = mine
			arrived.Done()
			arrived.Wait()
			return payloads, nil
		}
		running.Go(func() { body(shmem.Init(t.Context(), config)) })
	}
	running.Wait()
}

func passAround(t *testing.T, pe *shmem.PE) {
	ptr(newMember(t, CPU, pe))
	require.NoError(t, pe.Close())
}

func TestInitThroughTheCallersAllGather(t *testing.T) {
	initThroughAllGather(t, make([]shmem.Config, 3), func(pe *shmem.PE, err error) {
		require.NoError(t, err)
		passAround(t, pe)
	})
}

func TestInitShowsBothSettingsThatDiffer(t *testing.T) {
	initThroughAllGather(t, []shmem.Config{{HeapBytes: 4096}, {HeapBytes: 8192}}, func(_ *shmem.PE, err error) {
		assert.ErrorContains(t, err, "4096")
		assert.ErrorContains(t, err, "8192")
	})
}

func TestInitShowsBothBuildsThatDiffer(t *testing.T) {
	job := rand.Text()
	t.Setenv("MOESHMEM_RANK", "0")
	t.Setenv("MOESHMEM_PES", "2")
	t.Setenv("MOESHMEM_JOB", job)
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() {
		group, err := bootstrap.Join(t.Context(), bootstrap.Identity{Rank: 1, Size: 2, Job: job}, time.Minute)
		if assert.NoError(t, err) {
			assert.Error(t, group.Agree(t.Context(), "runs v9.9.9", "change it"))
			assert.NoError(t, group.Close())
		}
	})
	_, err := shmem.Init(t.Context(), shmem.Config{})
	require.ErrorContains(t, err, "rank 1 runs v9.9.9 but rank 0 runs "+build.Describe())
}

func TestEveryPELearnsWhyOneCouldNotStart(t *testing.T) {
	for unlucky := range 2 {
		configs, causes := make([]shmem.Config, 3), make(chan error, 3)
		configs[unlucky] = shmem.Config{Backend: shmem.GPU, Devices: []int{99}}
		own := shmem.Run(t.Context(), shmem.Config{PEs: 1, Backend: shmem.GPU, Devices: []int{99}}, nil)
		require.Error(t, own)
		initThroughAllGather(t, configs, func(_ *shmem.PE, err error) { causes <- err })
		for range configs {
			require.ErrorContains(t, <-causes, own.Error())
		}
	}
}

func TestACancelledContextStartsNothing(t *testing.T) {
	cause := errors.New("shutting down")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	require.ErrorIs(t, shmem.Run(ctx, shmem.Config{PEs: 2}, func(*shmem.PE) error { return errors.New("a PE ran") }), cause)
	_, err := shmem.Init(ctx, shmem.Config{PEs: 1, AllGather: func(mine []byte) ([][]byte, error) { return [][]byte{mine}, nil }})
	require.ErrorIs(t, err, cause)
}

func TestInitUnderLaunchers(t *testing.T) {
	const pes, asPE = 2, "MOESHMEM_TEST_AS_PE"
	if os.Getenv(asPE) != "" {
		pe := Must(shmem.Init(t.Context(), shmem.Config{}))(t)
		require.Equal(t, pes, pe.Size())
		passAround(t, pe)
		return
	}
	t.Setenv(asPE, "1")
	only, job := OnlyThis(t), strconv.Itoa(os.Getpid())
	t.Run("mpirun", func(t *testing.T) {
		need.Program(t, need.MPI, "mpirun")
		output, err := exec.Command("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo",
			"-n", strconv.Itoa(pes), os.Args[0], only).CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	for name, c := range map[string]struct {
		rank, local string
		rest        []string
	}{
		"torchrun's variables": {"RANK", "LOCAL_RANK", []string{"WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2", "MASTER_ADDR=localhost", "MASTER_PORT=29500", "TORCHELASTIC_RUN_ID=" + job}},
		"srun's variables":     {"SLURM_PROCID", "SLURM_LOCALID", []string{"SLURM_NTASKS=2", "SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_ID=0", "SLURM_JOB_ID=" + job}},
	} {
		t.Run(name, func(t *testing.T) {
			var running sync.WaitGroup
			for rank := range pes {
				command := exec.Command(os.Args[0], only)
				command.Env = append(append(os.Environ(), c.rest...), fmt.Sprint(c.rank, "=", rank), fmt.Sprint(c.local, "=", rank))
				running.Go(func() {
					output, err := command.CombinedOutput()
					assert.NoError(t, err, "%s", output)
				})
			}
			running.Wait()
		})
	}
}

func TestOnlyAGivenLoggerHearsAnything(t *testing.T) {
	var given, standard bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&standard, nil)))
	fail := func(*shmem.PE) error { return errors.New("no experts") }
	for _, logger := range []*slog.Logger{nil, slog.New(slog.NewTextHandler(&given, nil))} {
		require.Error(t, shmem.Run(t.Context(), shmem.Config{PEs: 1, Backend: shmem.CPU, Logger: logger}, fail))
	}
	require.Empty(t, standard.String())
	require.Regexp(t, `(?s)msg=started pe=0 .*msg=failed pe=0 error="no experts"`, given.String())

	t.Setenv("MOESHMEM_LOG", "loud")
	require.ErrorContains(t, shmem.Run(t.Context(), shmem.Config{PEs: 1}, fail), `MOESHMEM_LOG: "loud" is no level`)
}

// keepCalling starts a goroutine that waits for ever and one that puts for ever, and returns their errors.
func keepCalling(t *testing.T, pe *shmem.PE) <-chan error {
	memory, ended := Must(pe.Calloc(1<<20))(t), make(chan error, 2)
	go func() { ended <- errorOf(pe.WaitUntil(memory, shmem.Equal, 1)) }()
	go func() {
		var err error
		for err == nil {
			err = pe.Put(memory.Slice(1<<19, 1<<16), memory.Slice(1<<18, 1<<16), pe.Rank())
		}
		ended <- err
	}()
	time.Sleep(10 * time.Millisecond)
	return ended
}

func TestCallsInProgressEndBeforeTheHeapIsFreed(t *testing.T) {
	check := func(t *testing.T, ended <-chan error) {
		for range 2 {
			err := <-ended
			assert.True(t, errors.Is(err, shmem.ErrAborted) || errors.Is(err, shmem.ErrClosed), err)
		}
	}
	Each(t, []Target{CPU}, func(t *testing.T, target Target) {
		for _, cause := range []error{nil, errors.New("out of tokens")} {
			var ended <-chan error
			require.ErrorIs(t, shmem.Run(t.Context(), target.With(1), func(pe *shmem.PE) error {
				ended = keepCalling(t, pe)
				return cause
			}), cause)
			check(t, ended)

			config := target.With(1)
			config.AllGather = func(mine []byte) ([][]byte, error) { return [][]byte{mine}, nil }
			pe := Must(shmem.Init(t.Context(), config))(t)
			ended = keepCalling(t, pe)
			if cause != nil {
				pe.Abort(cause)
			}
			require.NoError(t, pe.Close())
			check(t, ended)
		}
	})
}

func TestAMaskedPEThatClosesDuringACallAbortsNobody(t *testing.T) {
	masked, closed := newEvent(), newEvent()
	CPU.Run(t, 2, func(pe *shmem.PE) {
		if pe.Rank() == 0 {
			defer masked.announce()
			require.NoError(t, pe.Mask(1))
			masked.announce()
			<-closed.happened
			require.NoError(t, endpoint.Of(pe).Info().Aborted())
			return
		}
		defer closed.announce()
		<-masked.happened
		// This stands for a call that outlasts the time limit of Close, as a long copy may.
		info := endpoint.Of(pe).Info()
		require.True(t, info.Enter())
		time.AfterFunc(400*time.Millisecond, info.Leave)
		require.NoError(t, endpoint.Depart(endpoint.Of(pe)))
	})
}

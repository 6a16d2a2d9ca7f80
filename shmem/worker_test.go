package shmem_test

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// The tests of joining direct processes, each of which runs TestWorker. That reads a command from each line of its
// input, and answers with a line.

const (
	workerVariable = "MOESHMEM_TEST_WORKER"
	answerPrefix   = "answer: "
	messageBytes   = 8 + threshold
)

// workerState is a PE and what its set-up made.
type workerState struct {
	pe                *shmem.PE
	memory, src       shmem.Buffer
	elastic, ordinary *collective.Communicator
	send              func() error // puts src to every PE. On a GPU it replays a graph that was captured once.
}

func TestWorker(t *testing.T) {
	if os.Getenv(workerVariable) == "" {
		return
	}
	if version := os.Getenv("MOESHMEM_TEST_VERSION"); version != "" {
		shmem.PretendVersion(version)
	}
	var w workerState
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		var numbers []int
		for _, word := range words[1:] {
			numbers = append(numbers, Must(strconv.Atoi(word))(t))
		}
		answer, err := w.obey(t, words[0], numbers)
		if err != nil {
			answer = "error: " + strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		fmt.Println(answerPrefix + fmt.Sprint(answer))
	}
}

func (w *workerState) obey(t *testing.T, command string, numbers []int) (answer any, err error) {
	pe, start := w.pe, time.Now()
	switch command {
	case "init":
		w.pe, err = shmem.Init(t.Context(), shmem.Config{})
	case "set-up":
		err = w.setUp(t, numbers)
	case "communicators":
		if w.elastic, err = collective.New(pe, collective.Config{Elastic: true, Workgroups: numbers[0]}); err == nil {
			w.ordinary, err = collective.New(pe, collective.Config{Workgroups: 1})
		}
	case "sums":
		return []float32{w.sum(t, w.elastic), w.sum(t, w.ordinary)}, nil
	case "move":
		err = w.move()
	case "check":
		w.check(t, numbers[0])
	case "exclude":
		err = pe.Exclude(numbers...)
	case "await-masked":
		awaitMasked(t, pe, numbers[0])
	case "await-joining":
		require.Eventually(t, func() bool { return slices.Equal(pe.Joining(), numbers) }, time.Minute, time.Millisecond)
	case "timeout":
		SetTimeout(pe, time.Duration(numbers[0])*time.Millisecond)
	case "admit":
		return pe.Admit(numbers...)
	case "rejoin":
		err = pe.Rejoin()
	case "barrier":
		err = pe.Barrier()
	case "close":
		err = pe.Close()
	case "masked":
		return pe.Masked(), nil
	case "machines":
		return pe.Machines(), nil
	case "invitation":
		return pe.Invitation()
	case "proxy-holds-place":
		pid, held := shm.LockHolder(endpoint.Of(pe).Info().ProxyLock())
		return held && slices.Contains(ProxyPIDs(t), pid), nil
	case "resources":
		return resources(t), nil
	case "time-admit":
		_, err = pe.Admit()
		return time.Since(start), err
	case "time-join":
		for _, step := range []string{"init", "set-up", "rejoin"} {
			if _, err := w.obey(t, step, nil); err != nil {
				return nil, err
			}
		}
		return time.Since(start), nil
	default:
		err = errors.New("no such command")
	}
	return "ok", err
}

// setUp makes a temporary block before the lasting one. A number makes the latter longer.
func (w *workerState) setUp(t *testing.T, longer []int) (err error) {
	pe, bytes := w.pe, int64(w.pe.Size())*messageBytes
	temporary := Must(pe.Calloc(4096))(t)
	for _, more := range longer {
		bytes += int64(more)
	}
	if w.memory, err = pe.Malloc(bytes); err != nil {
		return errors.Join(err, pe.Free(temporary))
	}
	require.NoError(t, pe.Free(temporary))
	w.src = Must(pe.Alloc(messageBytes))(t)
	w.send = func() (err error) {
		region := w.memory.Slice(messageBytes*int64(pe.Rank()), messageBytes)
		for peer := range pe.Size() {
			err = errors.Join(err, pe.PutOnStream(pe.Stream(), region, w.src.Slice(0, 8), peer),
				pe.PutOnStream(pe.Stream(), region.Slice(8, threshold), w.src.Slice(8, threshold), peer))
		}
		return err
	}
	return nil
}

// move makes the lasting block anew, at another offset.
func (w *workerState) move() error {
	old := w.memory
	moved, err := w.pe.Realloc(old, old.Len())
	if w.memory = moved; err == nil && moved.Address() == old.Address() {
		err = errors.New("the block has not moved")
	}
	return err
}

// sum adds up 2 to the power of each member's rank, or gives -1 if the communicator takes no calls.
func (w *workerState) sum(t *testing.T, c *collective.Communicator) float32 {
	word := w.src.Slice(0, 4)
	Write(t, w.pe, word, []float32{float32(int(1) << w.pe.Rank())})
	if c.AllReduce(w.pe.Stream(), word, word, collective.Float32, collective.Sum) != nil {
		return -1
	}
	require.NoError(t, c.Wait(w.pe.Stream()))
	return Read[float32](t, w.pe, word)[0]
}

// check has every live PE put to every other, and compares what has arrived.
func (w *workerState) check(t *testing.T, round int) {
	pe := w.pe
	if device := pe.Device(); device != nil && round == 0 {
		graph := Must(device.Capture(pe.Stream(), w.send))(t)
		w.send = func() error { return graph.Launch(pe.Stream()) }
	}
	require.NoError(t, pe.Fill(w.memory, 0xEE))
	Write(t, pe, w.src, Random(messageBytes, round, pe.Rank()))
	require.NoError(t, errors.Join(pe.Barrier(), w.send(), pe.Barrier()))
	for peer := range endpoint.Of(pe).Info().Live() {
		Same(t, Random(messageBytes, round, peer), Read[byte](t, pe, w.memory.Slice(messageBytes*int64(peer), messageBytes)),
			"round %d, from PE %d to PE %d", round, peer, pe.Rank())
	}
	require.NoError(t, pe.Barrier())
}

// resources returns the counts of descriptors, goroutines and mappings of shared memory, and the KiB of Go's heap and
// of resident private memory.
func resources(t *testing.T) string {
	var memory runtime.MemStats
	debug.FreeOSMemory()
	runtime.ReadMemStats(&memory)
	private := regexp.MustCompile(`RssAnon:\s*(\d+)`).FindStringSubmatch(string(Must(os.ReadFile("/proc/self/status"))(t)))
	shared := strings.Count(string(Must(os.ReadFile("/proc/self/maps"))(t)), "memfd:")
	return fmt.Sprint(len(Must(os.ReadDir("/proc/self/fd"))(t)), runtime.NumGoroutine(), shared, memory.HeapAlloc>>10, " ", private[1])
}

// worker is the test's side of a process.
type worker struct {
	t       testing.TB
	command *exec.Cmd
	input   io.Writer
	output  *bufio.Scanner
}

func (w *worker) tell(command string, numbers ...int) {
	_, err := fmt.Fprintln(w.input, command, strings.Trim(fmt.Sprint(numbers), "[]"))
	require.NoError(w.t, err)
}

func (w *worker) answer() string {
	w.t.Helper()
	var other []string
	for w.output.Scan() {
		if answer, is := strings.CutPrefix(w.output.Text(), answerPrefix); is {
			return answer
		}
		other = append(other, w.output.Text())
	}
	require.FailNow(w.t, "a worker has ended", strings.Join(other, "\n"))
	return ""
}

func (w *worker) ask(command string, numbers ...int) string {
	w.t.Helper()
	w.tell(command, numbers...)
	return w.answer()
}

func (w *worker) do(command string, numbers ...int) {
	w.t.Helper()
	require.Equal(w.t, "ok", w.ask(command, numbers...), command)
}

func (w *worker) kill() {
	_ = w.command.Process.Kill() // it may have ended
	_ = w.command.Wait()
}

// elasticJob has a worker in each place that is taken.
type elasticJob struct {
	t           testing.TB
	environment []string
	workers     []*worker
	round       int
}

// startJob starts some PEs of a job with so many places. Each gets the variables that perRank returns, if that is given.
func startJob(t testing.TB, target Target, pes, places int, perRank ...func(rank int) string) *elasticJob {
	c := target.With(pes)
	j := &elasticJob{t: t, workers: make([]*worker, places), environment: []string{
		workerVariable + "=1", "MOESHMEM_JOB=" + rand.Text(), fmt.Sprint("MOESHMEM_MAX_PES=", places), "MOESHMEM_ADDRESS=",
		"MOESHMEM_BACKEND=" + string(c.Backend), "MOESHMEM_HEAP=" + string(c.Heap), "MOESHMEM_SDMA=" + string(c.SDMA),
		fmt.Sprint("MOESHMEM_HEAP_SIZE=", cmp.Or(target.Config.HeapBytes, 8<<20)), "MOESHMEM_TIMEOUT=1m", fmt.Sprint("MOESHMEM_SPLIT=", c.Split),
	}}
	for rank := range pes {
		variables := []string{fmt.Sprint("MOESHMEM_PES=", pes)}
		for _, more := range perRank {
			variables = append(variables, more(rank))
		}
		j.workers[rank] = j.spawn(rank, variables...)
	}
	j.all("ok", "init")
	j.all("ok", "set-up")
	j.check()
	return j
}

func (j *elasticJob) spawn(rank int, variables ...string) *worker {
	command := exec.Command(os.Args[0], "-test.run=^TestWorker$")
	command.Env = slices.Concat(os.Environ(), j.environment, []string{fmt.Sprint("MOESHMEM_RANK=", rank)}, variables)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	w := &worker{t: j.t, command: command, input: Must(command.StdinPipe())(j.t), output: bufio.NewScanner(Must(command.StdoutPipe())(j.t))}
	command.Stderr = command.Stdout
	require.NoError(j.t, command.Start())
	j.t.Cleanup(w.kill)
	return w
}

// spawnJoiner starts a process for a place, which has yet to call Init.
func (j *elasticJob) spawnJoiner(rank int, variables ...string) *worker {
	return j.spawn(rank, append([]string{"MOESHMEM_JOIN=1", fmt.Sprint("MOESHMEM_PES=", max(len(j.workers), rank+1))}, variables...)...)
}

// all gives every worker of the job a command, and requires one answer of them all.
func (j *elasticJob) all(want, command string, numbers ...int) {
	j.t.Helper()
	live := slices.DeleteFunc(slices.Clone(j.workers), func(w *worker) bool { return w == nil })
	for _, w := range live {
		w.tell(command, numbers...)
	}
	for _, w := range live {
		require.Equal(j.t, want, w.answer(), "%s %v, on PE %d", command, numbers, slices.Index(j.workers, w))
	}
}

func (j *elasticJob) check() {
	j.t.Helper()
	j.all("ok", "check", j.round)
	j.round++
}

// take returns a worker, to which the job's commands no longer go.
func (j *elasticJob) take(rank int) (w *worker) {
	w, j.workers[rank] = j.workers[rank], nil
	return w
}

// admit has the job admit workers that have been told to rejoin, and checks it.
func (j *elasticJob) admit(ranks []int, joiners ...*worker) {
	j.t.Helper()
	j.all(fmt.Sprint(ranks), "admit", ranks...)
	for i, w := range joiners {
		require.Equal(j.t, "ok", w.answer(), "the Rejoin of PE %d", ranks[i])
		j.workers[ranks[i]] = w
	}
	j.check()
}

// join starts a process for each of these places at once, and admits them together.
func (j *elasticJob) join(ranks []int, variables ...string) {
	j.t.Helper()
	var joiners []*worker
	for i, rank := range ranks {
		joiners = append(joiners, j.spawnJoiner(rank, variables...))
		joiners[i].tell("init")
	}
	for _, w := range joiners {
		require.Equal(j.t, "ok", w.answer())
		w.do("set-up")
		w.tell("rejoin")
	}
	j.admit(ranks, joiners...)
}

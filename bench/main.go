// Command bench holds the microbenchmarks. Each checks its results, and measures
// its ceiling in the same run. docs/performance.md has figures and methods.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// benchmark is one subcommand.
type benchmark struct {
	about string
	// pair says that it needs two PEs, which is also its default.
	pair bool
	// sizes is the default of -sizes, if it takes that flag.
	sizes string
	run   func(j *job) error
	// needs returns the memory of each stage of a run.
	needs func(o *options, h *cli.Host) ([]cli.Need, error)
}

var benchmarks = map[string]benchmark{
	"put":      {"bandwidth of puts, beside a plain copy", true, "4KiB,32KiB,128KiB,1MiB,16MiB", eachSize(bandwidth), pairNeeds},
	"get":      {"bandwidth of gets, beside a plain copy", true, "4KiB,32KiB,128KiB,1MiB,16MiB", eachSize(bandwidth), pairNeeds},
	"signal":   {"latency of a put with a signal: half a round trip", true, "8,4KiB,128KiB", eachSize(signalLatency), pairNeeds},
	"overlap":  {"speed that arithmetic keeps while its own puts are under way", true, "1MiB,16MiB", eachSize(overlap), pairNeeds},
	"barrier":  {"latency of a barrier", false, "", barrierLatency, barrierNeeds},
	"dispatch": {"a dispatch of -tokens on every PE, beside its floor", false, "", timeExchanges, exchangeNeeds},
	"combine":  {"a combine of -tokens on every PE, beside its floor", false, "", timeExchanges, exchangeNeeds},
	"step":     {"a dispatch and then a combine, timed together, whole and split", false, "", timeExchanges, exchangeNeeds},
	"peers":    {"dispatch and combine beside other libraries", false, "", timeExchanges, exchangeNeeds},
	"move":     {"a balancer's move of weights of each size from every PE to the next, beside plain copies", true, "1MiB,64MiB", timeMoves, moveNeeds},
	"soak":     {"-rounds of random shapes, routing and delays, each one checked", false, "", runSoak, soakNeeds},

	"allreduce":     {"an all-reduce, beside a ring and Open MPI", false, collectiveSizes, timeCollective, collectiveNeeds},
	"allgather":     {"an all-gather, by packets and by stores", false, collectiveSizes, timeCollective, collectiveNeeds},
	"reducescatter": {"a reduce-scatter", false, collectiveSizes, timeCollective, collectiveNeeds},
	"alltoall":      {"an all-to-all: by packets, by stores, and as grouped sends and receives", false, collectiveSizes, timeCollective, collectiveNeeds},
	"transpose":     {"a matrix transpose: fused through Ptr, by puts, gets, an all-to-all, and sends and receives", false, "1MiB,16MiB", timeTranspose, transposeNeeds},
}

const collectiveSizes = "4KiB,64KiB,1MiB,16MiB"

// options are a run's checked flags.
type options struct {
	*cli.Setup
	exchangeOptions
	name                  string
	sizes                 []int64
	tokens                []int
	warmup, rounds        int
	budget                time.Duration
	seed                  uint64
	json                  bool
	element               elementType
	private, lowPrecision bool
	peers                 map[string]*string
	// The PEs of a process share these inputs.
	routings map[int]workload.Routing // by the tokens on a PE
	numbers  numbers
}

func main() {
	os.Exit(cli.Main("bench", func(ctx context.Context) error { return run(ctx, os.Args[1:], os.Stdout) }))
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := cli.Interruptibly(ctx, func() (*options, error) { return prepare(args) })
	if err != nil {
		return err
	}
	report := &report{out: out, json: o.json}
	if report.peers, err = runPeers(ctx, o); err != nil {
		return err
	}
	return cli.Start(ctx, o.Config, func(pe *shmem.PE) error {
		j, err := newJob(ctx, pe, o, report)
		if err == nil {
			err = benchmarks[o.name].run(j)
		}
		if err != nil {
			return err
		}
		return j.finish()
	})
}

// prepare does all that comes before any PE or peer starts. It refuses a run that cannot fit before it makes the inputs.
func prepare(args []string) (*options, error) {
	o, err := parse(args)
	if err != nil || o.Config.OnlyLaunches() {
		return o, err
	}
	host := cli.FindHost(o.Config)
	needs, err := benchmarks[o.name].needs(o, host)
	if err == nil {
		err = host.Check(needs...)
	}
	if err != nil {
		return nil, err
	}
	if _, isCollective := patterns[o.name]; isCollective {
		o.numbers = newNumbers(o.element, o.Config.PEs, o.seed)
	}
	heapBytes, err := o.routeBatches()
	o.Config.HeapBytes = cmp.Or(o.Config.HeapBytes, max(heapBytes, needs[0].Reserved.Heap))
	return o, err
}

func usage() string {
	var text strings.Builder
	text.WriteString("usage: bench NAME [flags]\n\n")
	for _, name := range slices.Sorted(maps.Keys(benchmarks)) {
		fmt.Fprintf(&text, "  %-14s %s\n", name, benchmarks[name].about)
	}
	return text.String() + exchangeUsage
}

func parse(args []string) (o *options, err error) {
	o = &options{peers: map[string]*string{}}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		o.name, args = args[0], args[1:]
	}
	b, known := benchmarks[o.name]
	var flags cli.Flags
	set := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.Register(set)
	if o.name == "soak" {
		flags.DefaultSDMA(shmem.SDMAOn) // so that it tries both paths
	}
	sizes := set.String("sizes", b.sizes, "bytes to move, as a `list` such as 4KiB,1MiB")
	tokens := set.String("tokens", "1,16,128", "tokens a PE, as a `list`")
	set.IntVar(&o.warmup, "warmup", 10, "untimed rounds")
	set.IntVar(&o.rounds, "rounds", 100, "rounds in each timed sample")
	set.DurationVar(&o.budget, "budget", 0, "about how long to time each figure for, such as 20ms, in place of -warmup and -rounds")
	resolveExchanges := o.registerExchangeFlags(set, &flags)
	element := set.String("type", "fp32", "a collective's elements: `fp32|bf16|fp16`")
	set.BoolVar(&o.private, "private", false, "a collective's buffers lie outside the heap")
	set.BoolVar(&o.lowPrecision, "low-precision", false, "also time a collective with low precision on")
	for _, peer := range []string{"flashinfer", "deepep", "nccl-ep", "mpi"} {
		o.peers[peer] = set.String(peer, "", "for peers, and -mpi for allreduce: the `command` that runs its program in bench/peers")
	}
	if err := flags.Parse(args, usage()); err != nil {
		return nil, err
	}
	if !known {
		return nil, cli.Usagef("there is no benchmark %q\n%s", o.name, usage())
	}
	if b.pair && !flags.Given("pes") {
		flags.PEs = 2
	}
	if o.budget < 0 || o.budget > 0 && (flags.Given("rounds") || flags.Given("warmup") || o.name == "soak") {
		return nil, cli.Usagef("-budget is %v: give a positive time in place of -warmup and -rounds, to any benchmark but soak", o.budget)
	}
	if err := resolveExchanges(); err != nil {
		return nil, err
	}
	if o.Setup, err = flags.Resolve(); err != nil {
		return nil, err
	}
	o.seed, o.json = flags.Seed, flags.JSON
	if b.sizes != "" {
		o.sizes, err = list("-sizes", *sizes, size.Parse, 1<<36)
	} else {
		o.tokens, err = list("-tokens", *tokens, strconv.Atoi, cli.MaxTokens)
	}
	if err == nil && o.maxTokens != 0 && len(o.tokens) > 0 {
		err = cli.InRange("-max-tokens", o.maxTokens, slices.Max(o.tokens), cli.MaxTokens)
	}
	if o.name == "barrier" || o.name == "soak" {
		o.tokens = nil // they route no batch
	}
	if b.pair {
		err = cmp.Or(err, cli.InRange("-pes", o.Config.PEs, 2, shmem.MaxPEs))
	}
	typeName, typeErr := cli.OneOf("-type", *element, "fp32", "bf16", "fp16")
	o.element, err = elementTypes[typeName], cmp.Or(err, typeErr)
	if o.name == "allreduce" && *o.peers["mpi"] != "" && (o.Config.Procs || cli.Launched() || typeName != "fp32") {
		err = cli.Usagef("beside -mpi, PEs are goroutines and elements FP32: leave out -procs, -type and any launcher")
	}
	if o.name == "peers" && (o.Config.Procs || cli.Launched() || o.Trace != nil) {
		err = cli.Usagef("peers runs its PEs as goroutines, on uniform routing: leave out -procs, -trace and any launcher")
	}
	return o, cmp.Or(err, cli.InRange("-warmup", o.warmup, 0, maxRounds), cli.InRange("-rounds", o.rounds, 1, maxRounds))
}

func list[T int | int64](name, text string, parse func(string) (T, error), most T) (values []T, err error) {
	for field := range strings.SplitSeq(text, ",") {
		value, err := parse(strings.TrimSpace(field))
		if err != nil || value < 1 || value > most {
			return nil, cli.Usagef("%s has %q: give a list of values from 1 to %d, with commas between", name, field, most)
		}
		values = append(values, value)
	}
	return values, nil
}

// routeBatches returns the heap that the largest exchange takes, which the estimate knew only from a sample.
func (o *options) routeBatches() (heapBytes int64, err error) {
	o.routings = map[int]workload.Routing{}
	for _, tokens := range o.tokens {
		o.routings[tokens] = o.route(tokens * o.Config.PEs)
		for _, config := range o.exchanges() {
			config, _ := o.batch(config, tokens)
			bytes, err := o.HeapFor(config)
			if err != nil {
				return 0, cli.Usagef("%w", err)
			}
			heapBytes = max(heapBytes, bytes+bookkeeping)
		}
	}
	return heapBytes, nil
}

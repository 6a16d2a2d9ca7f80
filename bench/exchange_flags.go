package main

import (
	"cmp"
	"flag"
	"slices"
	"strconv"
	"strings"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

const exchangeUsage = `
A line of dispatch, combine or step gives the path that the counters saw: store, or sdma with the
packets of all PEs in a round. For example:

  a decode step as an engine makes it
    bench step -model deepseek-v3 -engine -max-tokens 128
  a short run over every layout, to repeat with each -sdma
    bench step -model deepseek-v3 -dtype fp8 -layout rank,expert,compact,masked -budget 20ms
  what an elastic exchange costs while nobody is lost
    bench step -model deepseek-v3 -engine -elastic
  how well a dispatch by packets hides behind arithmetic that is as long
    bench dispatch -model deepseek-v3 -dtype fp8 -pes 1 -heap host -sdma on -tokens 680,8192 -gemm match`

// calls is how an exchange is called.
type calls string

const (
	whole      calls = "whole"
	split      calls = "split"
	overlapped calls = "split+gemm"
)

// mostLanes is the limit on dispatch.Config.Lanes.
const mostLanes = 64

// matchExchange is the -gemm that asks for as much arithmetic as the exchange takes alone.
const matchExchange = -1

// engineFlags are what -engine stands for.
var engineFlags = map[string]string{
	"layout": "masked", "dtype": "fp8", "column-major": "true", "sources": "true", "lanes": "2", "own-results": "true",
}

// exchangeOptions are the checked flags of dispatch, combine and step.
type exchangeOptions struct {
	layouts                                              []dispatch.Layout
	calls                                                []calls
	gemmUS                                               float64
	lanes, maxTokens                                     int
	quantized, columnMajor, sources, ownResults, elastic bool
}

// registerExchangeFlags returns a function that checks the flags, between Parse and Resolve.
func (o *options) registerExchangeFlags(set *flag.FlagSet, common *cli.Flags) (resolve func() error) {
	set.Lookup("layout").Usage = "how received rows are arranged, as a `list` of rank, expert, compact and masked"
	callsText := set.String("calls", "", "a `list` of whole, and split into send and receive (default both for step, split with -gemm, or else whole)")
	gemm := set.String("gemm", "", "`microseconds` of arithmetic between each send and its receive, or match for as long as the exchange in all")
	engine := set.Bool("engine", false, "as inference engines call: -layout masked -dtype fp8 -column-major -sources -lanes 2 -own-results")
	set.BoolVar(&o.quantized, "quantized", false, "rows come quantised to FP8, with their scales")
	set.BoolVar(&o.columnMajor, "column-major", false, "received scales are column-major")
	set.BoolVar(&o.sources, "sources", false, "each row brings its token's index")
	set.BoolVar(&o.ownResults, "own-results", false, "results lie in the caller's own memory, outside the heap")
	set.BoolVar(&o.elastic, "elastic", false, "also time an elastic exchange, with nobody lost, beside each plain one")
	set.IntVar(&o.lanes, "lanes", 1, "the `number` of lanes, which rounds take in turn")
	set.IntVar(&o.maxTokens, "max-tokens", 0, "the `tokens` that the exchange is sized for (default each of -tokens)")
	return func() (err error) {
		for name, value := range engineFlags {
			if *engine && !common.Given(name) {
				err = cmp.Or(err, set.Set(name, value))
			}
		}
		defaultCalls := "whole"
		if o.name == "step" {
			defaultCalls = "whole,split"
		} else if *gemm != "" {
			defaultCalls = "split"
		}
		if o.elastic && !o.timesOurExchange() {
			return cli.Usagef("-elastic compares two exchanges, and %q does not: use it with dispatch, combine or step", o.name)
		}
		var layoutErr, callsErr error
		o.layouts, layoutErr = choices("-layout", common.Layout, dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked)
		o.calls, callsErr = choices("-calls", cmp.Or(*callsText, defaultCalls), whole, split)
		common.Layout = string(dispatch.ByRank) // Resolve knows only the demo's layouts
		return cmp.Or(err, layoutErr, callsErr, o.parseGEMM(*gemm), cli.InRange("-lanes", o.lanes, 1, mostLanes))
	}
}

func (o *options) timesOurExchange() bool {
	return slices.Contains([]string{"dispatch", "combine", "step"}, o.name)
}

func choices[T ~string](name, text string, known ...T) (values []T, err error) {
	for field := range strings.SplitSeq(text, ",") {
		value, err := cli.OneOf(name, strings.TrimSpace(field), known...)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func (o *options) parseGEMM(text string) error {
	const mostUS = 1_000_000
	us, err := strconv.Atoi(text)
	switch {
	case text == "":
		return nil
	case !o.timesOurExchange() || !slices.Contains(o.calls, split):
		return cli.Usagef("-gemm %s goes between a send and its receive: use it with dispatch, combine or step, and with split in -calls", text)
	case text == "match":
		us = matchExchange
	case err != nil || us < 0 || us > mostUS:
		return cli.Usagef("-gemm is %q: give microseconds from 0 to %d, or match", text, mostUS)
	}
	o.gemmUS = float64(us)
	return nil
}

func quantized(c dispatch.Config) dispatch.Config {
	c.Rows, c.RowBytes, c.ScaleBytes = dispatch.Opaque, c.Hidden, oracle.FormatOf(dispatch.Opaque).RowScaleBytes(c.Hidden)
	return c
}

// exchanges returns the exchanges that the flags ask for. To match the other libraries, FP8 peers has two: rows that come
// quantised, by rank, and rows that the kernel quantises, by expert.
func (o *options) exchanges() (all []dispatch.Config) {
	c := o.Exchange
	c.ColumnMajor, c.Sources, c.Lanes = o.columnMajor, o.sources, o.lanes
	switch {
	case o.name == "peers" && c.Rows == dispatch.FP8:
		byExpert := c
		c.Layout, byExpert.Layout = dispatch.ByRank, dispatch.ByExpert
		return []dispatch.Config{quantized(c), byExpert}
	case o.quantized:
		c = quantized(c)
	}
	for _, c.Layout = range o.layouts {
		all = append(all, c)
		if elastic := c; o.elastic {
			elastic.Elastic = true
			all = append(all, elastic)
		}
	}
	return all
}

// route returns the choices of a batch's first tokens.
func (o *options) route(tokens int) workload.Routing {
	if o.Trace != nil {
		return workload.Replayed(o.Trace, tokens)
	}
	return workload.Uniform(o.Exchange.Experts, o.Exchange.TopK, o.seed, tokens)
}

// batch returns the routing of all PEs' tokens, and sizes an exchange for it.
func (o *options) batch(c dispatch.Config, tokens int) (dispatch.Config, workload.Routing) {
	routing := o.routings[tokens]
	c.MaxTokens = max(tokens, o.maxTokens)
	c.Capacity = routing.Capacity(c, o.Config.PEs)
	return c, routing
}

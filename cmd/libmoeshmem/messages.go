//go:build cgo

package main

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// The Go packages write their messages with Go's names. This file replaces those with the caller's.

// language is a MOESHMEM_LANGUAGE_ enumerator.
var language atomic.Int64

// A spelling is a name in C, in Python and in the DeepEP interface, whose user may only be able to set a serving
// engine's options and environment variables. A list that ends early repeats its last entry.
type spelling []string

// rules cover the names that only change their case and prefix: Config.MaxTokens is config->max_tokens in C.
// What Python cannot reach has C's spelling there.
var rules = []struct {
	goPrefix string
	prefixes spelling
	names    string
}{
	{"Config.", spelling{"config->", "Config."}, fields[dispatch.Config]() + fields[balance.Config]()},
	{"Topology.", spelling{"topology->", ""}, fields[balance.Topology]()},
	{"Balancer.", spelling{"moeshmem_balancer_", "balancer."}, "Adopt Load Move Ready Commit Recover"},
	{"Config.", spelling{"config->", ""}, fields[shmem.Config]() + fields[collective.Config]()},
	{"Tokens.", spelling{"tokens->", ""}, fields[dispatch.Tokens]()},
	{"Placement.", spelling{"tokens->", ""}, "Replicas"},
	{"Batch.", spelling{"into->", ""}, "Capacity Rows Scales IDs Weights Sources"},
	{"Arrangement.", spelling{"arrangement->"}, fields[dispatch.Arrangement]()},
	{"Condition.", spelling{"condition->"}, "Words Values Skip"},
	{"", spelling{""}, fields[dispatch.Config]() + fields[collective.Config]() + fields[shmem.Team]() + "IDs Routing Type Op"},
	{"", spelling{"moeshmem_", ""}, "Dispatch DispatchSend DispatchReceive Combine CombineSend CombineReceive Reopen " +
		"SaveRouting Barrier AllReduce ReduceScatter AllGather AllToAll Broadcast Reduce Gather Scatter Send Recv Put Get Free Peek"},
	{"", spelling{"moeshmem_"}, "Arrange Alloc Release Copy Calloc Align Realloc PutValue"},
	{"", spelling{"MOESHMEM_TYPE_", ""}, "Float32 BFloat16 Float16 Byte"},
	{"", spelling{"MOESHMEM_REDUCE_", ""}, "Sum Avg Min Max"},
	{"", spelling{"MOESHMEM_"}, "SignalSet SignalAdd AtomicAdd AtomicRead Equal LessEqual"},
}

// irregular has the other names, and phrases whose advice differs. The longest match wins.
var irregular = map[string]spelling{
	"Init":                  {"moeshmem_pe_open", "PE"},
	"Close":                 {"moeshmem_pe_close", "pe.close"},
	"Mask":                  {"moeshmem_pe_mask", "pe.mask"},
	"Admit":                 {"moeshmem_pe_admit", "pe.admit", "low_latency_clean_mask_buffer"},
	"Rejoin":                {"moeshmem_pe_rejoin", "pe.rejoin", "low_latency_clean_mask_buffer"},
	"Exclude":               {"moeshmem_pe_exclude", "pe.exclude"},
	"Invitation":            {"moeshmem_pe_invitation", "pe.invitation"},
	"GetNBI":                {"moeshmem_get_nbi", "get"},
	"Losses":                {"moeshmem_exchange_losses", "exchange.losses"},
	"Recover":               {"moeshmem_exchange_recover", "exchange.recover"},
	"Malloc":                {"moeshmem_malloc", "shmem.empty"},
	"AllToAllV":             {"moeshmem_all_to_all_v", "all_to_all"},
	"dispatch.New":          {"moeshmem_exchange_open", "Exchange"},
	"collective.New":        {"moeshmem_communicator_open", "Communicator"},
	"Config.Team":           {"team"},
	"Config.Devices":        {"config->devices", "device"},
	"Config.MaxTokens":      {"config->max_tokens", "Config.max_tokens", "num_max_dispatch_tokens_per_rank or num_nvl_bytes"},
	"Tokens.Placement":      {"tokens->replicas", "replicas"},
	"Routing.Memory":        {"routing->memory", "routing"},
	"Batch.Results":         {"results->rows", "results"},
	"Batch.ResultWeights":   {"results->weights", "result_weights"},
	"ResultWeights":         {"results->weights", "result_weights"},
	"Batch.CombinesWeights": {"results->combines_weights", "result_weights"},
	"CombinesWeights":       {"results->combines_weights", "result_weights"},
	"Batch.TokenWeights":    {"out->weights", "weights"},
	"Batch.TokenIDs":        {"out->ids", "ids"},
	"Reshape":               {"moeshmem_exchange_reshape"},
	"Resume":                {"moeshmem_resume", "resume"},
	"Batch.Map":             {"results->map"},
	"Batch.Biases":          {"out->bias", "bias"},
	"Batch.Float32Output":   {"out->float32_output", "an FP32 out"},
	"Batch.Scattered":       {"results->scattered", "scattered"},
	"Batch.Tiles":           {"batch->tiles", "batch.tiles"},
	"Done.Threshold":        {"results->threshold", "threshold", "threshold or src_signal_expect_value"},
	"Done.Counters":         {"results->done", "done", "comp_signal or src_signals"},
	"Done.Rows":             {"results->done_rows", "done_rows", "block_m"},
	"Batch.Done":            {"results->threshold, done or done_rows", "threshold, done or done_rows"},
	"Batch.WeightSums":      {"out->weight_sums", "weight_sums"},

	"Mask, Routing and Placement": {"mask, routing and replicas"},
	"has no Memory":               {"has no memory"},
	"Config.Heap":                 {"config->heap", "heap", "MOESHMEM_HEAP=host"},

	"all of Batch.Done zero": {"results->threshold, done and done_rows zero", "out threshold, done and done_rows"},
	"layout tiled, masked or flexible": {
		"layout MOESHMEM_LAYOUT_TILED, MOESHMEM_LAYOUT_MASKED or MOESHMEM_LAYOUT_FLEXIBLE", `layout="tiled" or "masked"`,
	},
	"has no Replicas: give the table, or leave Placement zero": {"is empty: give the table, or no sizes for it"},
	"set Config.AllGather, or call Run":                        {"or set config->all_gather", "or give a group"},
	"leave out Config.AllGather, and give Config.Invitation and Config.Rank": {
		"leave out config->all_gather, and give config->invitation and config->rank", "leave out the group, and give invitation and rank",
	},
	"set Config.Backend to GPU": {"use MOESHMEM_BACKEND_GPU", `use device="cuda"`},
	"or Slice the source":       {"or a shorter source"},
	"was sliced past the end of its buffer: check the offset and length given to Slice": {"has an impossible size: check its count"},
	"call Mask and Recover, or start a new job": {
		"call moeshmem_pe_mask and moeshmem_exchange_recover, or start a new job",
		"call pe.mask() and exchange.recover(), or start a new job", "restart the job",
	},
	"give DispatchReceive longer buffers, and raise Batch.Capacity": {
		"give moeshmem_dispatch_receive longer arrays, and raise into->capacity",
		"give dispatch_receive longer tensors", "raise num_worst_tokens",
	},
	"Config.Timeout (MOESHMEM_TIMEOUT)": {
		"config->timeout_ns (MOESHMEM_TIMEOUT)", "timeout (MOESHMEM_TIMEOUT)", "MOESHMEM_TIMEOUT",
	},
	"Config.HeapBytes (MOESHMEM_HEAP_SIZE)": {
		"config->heap_bytes (MOESHMEM_HEAP_SIZE)", "heap_bytes (MOESHMEM_HEAP_SIZE)", "num_nvl_bytes or num_rdma_bytes",
	},
}

func fields[T any]() (names string) {
	for field := range reflect.TypeFor[T]().Fields() {
		names += field.Name + " "
	}
	return names
}

var camelWord = regexp.MustCompile(`IDs|PEs|SDMA|BFloat16|[A-Z][a-z0-9]*`)

// spellings returns every Go name and phrase that has a translation.
var spellings = sync.OnceValue(func() map[string]spelling {
	all := map[string]spelling{}
	for _, rule := range rules {
		for name := range strings.FieldsSeq(rule.names) {
			var s spelling
			for _, prefix := range rule.prefixes {
				word := strings.ToLower(strings.Join(camelWord.FindAllString(name, -1), "_"))
				if strings.HasPrefix(prefix, "MOESHMEM_") {
					word = strings.ToUpper(word)
				}
				s = append(s, prefix+word)
			}
			all[rule.goPrefix+name] = s
		}
	}
	addEnum(all, "ROWS", rowKinds)
	addEnum(all, "SCALES", scaleFormats)
	addEnum(all, "LAYOUT", layouts)
	// Messages also say "layout expert" and "layout expert or masked", without quotes.
	for _, a := range layouts {
		c, python := "layout "+enumerator("LAYOUT", a), fmt.Sprintf("layout=%q", a)
		all["layout "+string(a)] = spelling{c, python}
		for _, b := range layouts {
			all[string("layout "+a+" or "+b)] = spelling{c + " or " + enumerator("LAYOUT", b), fmt.Sprintf("%s or %q", python, b)}
		}
	}
	maps.Copy(all, irregular)
	return all
})

func enumerator[T ~string](enum string, value T) string {
	return "MOESHMEM_" + enum + "_" + strings.ToUpper(string(value))
}

// addEnum has C name an enumerator where Go and Python quote a string.
func addEnum[T ~string](all map[string]spelling, enum string, values []T) {
	for _, value := range values {
		quoted := strconv.Quote(string(value))
		all[quoted] = spelling{enumerator(enum, value), quoted}
	}
}

// goNames also matches whole quotations and paths. Those are the user's own text, so nothing inside them is replaced.
var goNames = sync.OnceValue(func() *regexp.Regexp {
	patterns := []string{`"(?:[^"\\]|\\.)*"?`, `[\w.-]*/[\w./-]*`}
	wordEnds := regexp.MustCompile(`^\b|\b$`)
	for name := range spellings() {
		patterns = append(patterns, wordEnds.ReplaceAllLiteralString(regexp.QuoteMeta(name), `\b`))
	}
	names := regexp.MustCompile(`(?:shmem\.)?(?:` + strings.Join(patterns, "|") + `)`)
	names.Longest()
	return names
})

func translate(message string, language int64) string {
	return goNames().ReplaceAllStringFunc(message, func(name string) string {
		if s, found := spellings()[strings.TrimPrefix(name, "shmem.")]; found {
			return s[min(int(language), len(s)-1)]
		}
		return name
	})
}

// logger is the library's log with its errors translated. It returns nil where the Go package's own choice stands:
// no log, or the refusal of a bad MOESHMEM_LOG. Under fail-stream the log is the only report of a failure, so it is on.
func logger(failStream bool, to io.Writer) *slog.Logger {
	level, text := slog.LevelError, strings.TrimSpace(os.Getenv("MOESHMEM_LOG"))
	if level.UnmarshalText([]byte(text)) != nil && (text != "" || !failStream) {
		return nil
	}
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if err, is := attr.Value.Any().(error); is {
				return slog.String(attr.Key, translate(err.Error(), language.Load()))
			}
			return attr
		},
	}))
}

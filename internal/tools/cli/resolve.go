package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/trace"
	"github.com/moeshmem/moeshmem/shmem"
)

// MaxTokens is the most tokens that package dispatch takes from one PE.
const MaxTokens = 65536

// Setup is what the flags, the environment and the files ask for.
type Setup struct {
	// Config has the launcher's number of PEs, if there is one. HeapBytes is 0
	// unless MOESHMEM_HEAP_SIZE is set.
	Config Config
	Model  model.Model
	Trace  *trace.Routing // nil without -trace
	// Router tells people where the routing comes from.
	Router string
	// Exchange lacks MaxTokens and Capacity, which depend on the batches.
	Exchange dispatch.Config
}

// Resolve checks the parsed flags and reads their files. Every error is a UsageError.
func (f *Flags) Resolve() (*Setup, error) {
	rows, rowsErr := OneOf("-dtype", f.DType, dtypes()...)
	layout, layoutErr := OneOf("-layout", f.Layout, dispatch.ByRank, dispatch.ByExpert)
	config, err := f.config()
	if err := cmp.Or(err, rowsErr, layoutErr, InRange("-workgroups", f.Workgroups, 0, abi.MaxWorkgroups), f.checkLayerFlags()); err != nil {
		return nil, err
	}
	m, recorded, err := f.layer()
	if err != nil {
		return nil, &UsageError{err}
	}
	return &Setup{Config: config, Model: m, Trace: recorded, Router: f.describeRouter(m, recorded), Exchange: dispatch.Config{
		Hidden: m.Hidden, Experts: m.Experts, TopK: m.TopK, Rows: dispatch.RowKind(rows), Layout: layout, Workgroups: f.Workgroups,
		SumOnMachine: f.SumOnMachine,
	}}, nil
}

// HeapFor returns a heap that holds an exchange, on however many machines the job turns out to be.
func (s *Setup) HeapFor(exchange dispatch.Config) (int64, error) {
	footprint, err := dispatch.Size(exchange, s.Config.PEs, s.Config.SDMA != shmem.SDMAOff)
	if id, _, _ := launcher(); err != nil || id.Address+os.Getenv("MOESHMEM_SPLIT")+os.Getenv("MOESHMEM_MACHINE") == "" {
		return footprint.Heap, err
	}
	across, err := dispatch.SizeAcross(exchange, s.Config.PEs, 1)
	return max(footprint.Heap, across.Heap), err
}

func (f *Flags) config() (Config, error) {
	c := Config{Procs: f.Procs}
	var errs [7]error
	source, text := f.setting("backend", "MOESHMEM_BACKEND")
	c.Backend, errs[0] = OneOf(source, text, shmem.Auto, shmem.CPU, shmem.GPU)
	source, text = f.setting("sdma", "MOESHMEM_SDMA")
	c.SDMA, errs[1] = OneOf(source, text, shmem.SDMAAuto, shmem.SDMAOn, shmem.SDMAAlways, shmem.SDMAOff)
	source, text = f.setting("heap", "MOESHMEM_HEAP")
	c.Heap, errs[2] = OneOf(source, text, shmem.DeviceHeap, shmem.HostHeap)
	c.SDMAThreshold, errs[3] = parseSize(f.setting("sdma-threshold", "MOESHMEM_SDMA_THRESHOLD"))
	c.SDMAThreshold = max(c.SDMAThreshold, 1) // to package shmem, 0 would mean the default
	c.Timeout, errs[4] = parseTimeout(f.setting("timeout", "MOESHMEM_TIMEOUT"))
	c.HeapBytes, errs[5] = parseSize("MOESHMEM_HEAP_SIZE", cmp.Or(strings.TrimSpace(os.Getenv("MOESHMEM_HEAP_SIZE")), "0"))
	c.PEs, errs[6] = f.countPEs()
	return c, cmp.Or(errs[:]...)
}

func parseSize(source, text string) (int64, error) {
	bytes, err := size.Parse(text)
	if err != nil {
		return 0, Usagef("%s: %w", source, err)
	}
	return bytes, nil
}

func parseTimeout(source, text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, Usagef("%s is %q: use a positive time, such as 30s", source, text)
	}
	return timeout, nil
}

func (f *Flags) countPEs() (int, error) {
	id, launched, err := launcher()
	switch {
	case err != nil:
		return 0, &UsageError{err}
	case !launched && os.Getenv("MOESHMEM_SPLIT") != "":
		return f.PEs, InRange("-pes", f.PEs, 1, shmem.MaxPEs)
	case !launched:
		return f.PEs, InRange("-pes", f.PEs, 1, shmem.MaxMachinePEs)
	case f.Given("pes") && f.PEs != id.Size:
		return 0, Usagef("-pes is %d but %s started %d processes: make them equal, or leave -pes out", f.PEs, id.Launcher, id.Size)
	}
	return id.Size, nil
}

func (f *Flags) checkLayerFlags() error {
	for _, name := range []string{"hidden", "experts", "topk"} {
		if text := f.set.Lookup(name).Value.String(); f.Given(name) && (text == "0" || text[0] == '-') {
			return Usagef("-%s is %s: give a positive number, or leave it out", name, text)
		}
	}
	if f.Given("layer") && f.Trace == "" {
		return Usagef("-layer %d names a layer of a trace: add -trace FILE, or leave it out", f.Layer)
	}
	for _, path := range []string{f.Model, f.Trace} {
		if info, err := os.Stat(path); f.Procs && err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			return Usagef("%s is a pipe, and with -procs every process reads it: save it to a file first", path)
		}
	}
	return nil
}

// layer returns the model in its final shape, and the trace if there is one.
func (f *Flags) layer() (m model.Model, recorded *trace.Routing, err error) {
	m, wanted := model.Default(), trace.Options{Experts: f.Experts}
	if f.Model != "" {
		if m, err = model.Load(f.Model); err != nil {
			return m, nil, err
		}
		wanted.Layers, wanted.TopK = m.Layers, m.TopK
		if f.Experts == 0 || f.Experts == m.Experts {
			wanted.Experts, wanted.ZeroExperts = m.Experts, m.ZeroExperts
		}
	}
	if wanted.TopK = cmp.Or(f.TopK, wanted.TopK); f.Given("layer") {
		wanted.Layer = &f.Layer
	}
	if f.Trace == "" {
		m, err = m.WithShape(f.Hidden, wanted.Experts, f.TopK)
	} else if recorded, err = trace.Read(f.Trace, wanted); err == nil {
		if f.TopK != 0 && f.TopK != recorded.TopK {
			return m, nil, Usagef("-topk is %d but %s has %d experts a token: leave -topk out", f.TopK, f.Trace, recorded.TopK)
		}
		// With padding or repeats, a trace may have a top-k above its number of experts.
		m, err = m.WithShape(f.Hidden, cmp.Or(wanted.Experts, recorded.Experts), 1)
		m.TopK = recorded.TopK
	}
	// A token's experts share its row, so the row can carry only one weight.
	m.WeightOnInput = m.WeightOnInput && m.TopK == 1
	return m, recorded, err
}

// describeRouter names the rule or the trace, and what is assumed about it.
func (f *Flags) describeRouter(m model.Model, recorded *trace.Routing) string {
	if recorded == nil {
		return m.RuleName()
	}
	text := fmt.Sprintf("layer %d of %s, %d recorded tokens", recorded.Layer, f.Trace, recorded.Tokens)
	if recorded.Assumed != "" {
		text += " (assumed: " + recorded.Assumed + ")"
	}
	return text
}

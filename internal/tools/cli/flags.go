package cli

import (
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

// Flags are those that every command takes, as the user wrote them. [Flags.Resolve] checks them.
type Flags struct {
	Backend, SDMA, SDMAThreshold, Heap string
	PEs, Workgroups                    int
	Procs, JSON, SumOnMachine          bool
	Timeout                            time.Duration

	Model, Trace, DType, Layout  string
	Hidden, Experts, TopK, Layer int
	Seed                         uint64

	set *flag.FlagSet
}

// Register adds the flags to set.
func (f *Flags) Register(set *flag.FlagSet) {
	f.set = set
	set.StringVar(&f.Backend, "backend", "auto", "where PEs run: `auto|cpu|gpu`")
	set.IntVar(&f.PEs, "pes", 8, "the `number` of PEs")
	set.BoolVar(&f.Procs, "procs", false, "start a process for each PE, not a goroutine")
	set.StringVar(&f.Model, "model", "", "the path of a config.json, or a preset's `name`: "+strings.Join(model.Presets(), ", "))
	set.IntVar(&f.Hidden, "hidden", 0, "the `channels` of a token, in place of the model's")
	set.IntVar(&f.Experts, "experts", 0, "the `number` of experts, in place of the model's")
	set.IntVar(&f.TopK, "topk", 0, "the `number` of experts for each token, in place of the model's")
	set.StringVar(&f.Trace, "trace", "", "a `file` of recorded routing (.npy, .pt, JSON or CSV), in place of the router")
	set.IntVar(&f.Layer, "layer", 0, "the `number` of the trace's layer (default: the first that routes)")
	set.Uint64Var(&f.Seed, "seed", 1, "the `seed` of the inputs")
	set.StringVar(&f.DType, "dtype", "bf16", "rows on the wire: `"+strings.Join(dtypes(), "|")+"`")
	set.StringVar(&f.Layout, "layout", "rank", "how received rows are arranged: `rank|expert`")
	set.BoolVar(&f.SumOnMachine, "sum-on-machine", false, "across machines, have each sum its results for a token first, which rounds twice")
	set.StringVar(&f.SDMA, "sdma", "auto", "which long transfers become packets: those that pay, all with a copy engine, all, or none: `auto|on|always|off`")
	set.StringVar(&f.SDMAThreshold, "sdma-threshold", "128KiB", "the `size` from which a put becomes packets")
	set.StringVar(&f.Heap, "heap", "device", "where a GPU's symmetric heap lies: `device|host`")
	set.DurationVar(&f.Timeout, "timeout", 30*time.Second, "the deadline of each wait")
	set.IntVar(&f.Workgroups, "workgroups", 0, "the most `workgroups` in a GPU kernel (default: what suits the GPU)")
	set.BoolVar(&f.JSON, "json", false, "print one JSON object a line")
}

func dtypes() (names []string) {
	for _, format := range oracle.Formats {
		names = append(names, string(format.Kind))
	}
	return names
}

// DefaultSDMA changes the mode that holds without -sdma and its variable. It overwrites a parsed -sdma.
func (f *Flags) DefaultSDMA(mode shmem.SDMAMode) {
	f.SDMA, f.set.Lookup("sdma").DefValue = string(mode), string(mode)
}

// Parse parses args into the registered set, which must continue on errors, and
// refuses arguments that are not flags. After -help it prints about and the flags,
// and returns flag.ErrHelp.
func (f *Flags) Parse(args []string, about string) error {
	f.set.SetOutput(io.Discard)
	switch err := f.set.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = io.WriteString(os.Stdout, about+"\n\n")
		f.set.SetOutput(os.Stdout)
		f.set.PrintDefaults()
		return err
	case err != nil:
		return Usagef("%w; -help lists the flags and their forms", err)
	case f.set.NArg() > 0:
		return Usagef("%q is not a flag: write -name value, or -name=false for a switch; -help lists the flags", f.set.Arg(0))
	}
	return nil
}

// Given says whether the command line had the flag.
func (f *Flags) Given(name string) (given bool) {
	f.set.Visit(func(other *flag.Flag) { given = given || other.Name == name })
	return given
}

// setting returns a flag's text or, if it was not given, its variable's; and which of them it was.
func (f *Flags) setting(name, variable string) (source, text string) {
	if text = strings.TrimSpace(os.Getenv(variable)); text != "" && !f.Given(name) {
		return variable, text
	}
	return "-" + name, f.set.Lookup(name).Value.String()
}

// OneOf returns the choice that text spells, in any case, or a UsageError that names its source.
func OneOf[T ~string](source, text string, choices ...T) (T, error) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); strings.EqualFold(names[i], text) {
			return choice, nil
		}
	}
	return "", Usagef("%s is %q: use one of %s", source, text, strings.Join(names, ", "))
}

// InRange returns a UsageError that names the value's source, unless it is from least to most.
func InRange(source string, value, least, most int) error {
	if value < least || value > most {
		return Usagef("%s is %d: use %d to %d", source, value, least, most)
	}
	return nil
}

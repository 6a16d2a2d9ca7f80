// Command moe-demo runs an MoE layer end to end (router, dispatch, experts and
// combine) and checks it against a plain computation. See docs/demo.md.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	about = `Usage: moe-demo [flags]

Runs an MoE layer through router, dispatch, experts and combine, and checks it
against a plain computation. Exits 0 when verified, 2 on bad flags or files
or too little memory, and 1 otherwise.`

	maxSteps = 1_000_000
	maxSpare = 100_000
)

type options struct {
	cli.Flags
	tokens, steps, width   int
	expert, dump, timeline string
	doctor, balance        bool
	spare                  int
	elastic, overlap       bool
	kills                  kills
}

func main() { os.Exit(cli.Main("moe-demo", run)) }

func run(ctx context.Context) error {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	if o.doctor {
		return runDoctor(ctx, o)
	}
	p, err := cli.Interruptibly(ctx, func() (*plan, error) { return newPlan(o) })
	if err != nil {
		return err
	}
	return cli.Start(ctx, p.Config, func(pe *shmem.PE) error { return runPE(ctx, pe, p) })
}

func parseOptions(args []string) (*options, error) {
	o, set := &options{}, flag.NewFlagSet("moe-demo", flag.ContinueOnError)
	o.Register(set)
	set.Lookup("layout").Usage = "how received rows are arranged: `rank|expert|tiled`, of which the last is -overlap"
	o.DefaultSDMA(shmem.SDMAOn) // so that the demo shows both paths
	set.IntVar(&o.tokens, "tokens", 0, "run one batch with this `number` of tokens on each PE (default: a decode and a prefill batch, or the whole trace)")
	set.IntVar(&o.steps, "steps", 3, "the `number` of timed runs of each batch, after one to warm up")
	set.StringVar(&o.expert, "expert", mlpExpert, "what an expert computes: `mlp|scale`")
	set.IntVar(&o.width, "expert-width", 8, "the inner `width` of an MLP")
	set.StringVar(&o.dump, "dump", "", "write the last batch's x.npy, ids.npy, weights.npy and out.npy to this `folder`")
	set.StringVar(&o.timeline, "timeline", "", "write the kernels and packets of one more step of each batch to this `file`, for ui.perfetto.dev")
	set.BoolVar(&o.overlap, "overlap", false, "run the experts on row tiles as those arrive, and send each tile's results as it ends (in layout tiled)")
	set.BoolVar(&o.balance, "balance", false, "run one batch, move and replicate experts to even out its load, and run it again")
	set.IntVar(&o.spare, "spare", 25, "with -balance, the `percent` of slots that the PEs have beyond one for each expert")
	set.BoolVar(&o.elastic, "elastic", false, fmt.Sprintf(
		"keep two replicas of every expert, and restart any PE that dies (implies -procs; the defaults become -layout expert -steps %d)", elasticSteps))
	set.Var(&o.kills, "kill", "with -elastic, a `list` such as 3@10,0@40: kill that PE's process in the middle of that step")
	set.BoolVar(&o.doctor, "doctor", false, "run no layer: show the driver, GPUs, links and copy engines, and try and measure each link (there -sdma is auto by default)")
	err := o.Parse(args, about)
	if err != nil {
		return nil, err
	}
	if o.doctor && !o.Given("sdma") {
		o.DefaultSDMA(shmem.SDMAAuto) // it shows what a program would get
	}
	o.expert, err = cli.OneOf("-expert", o.expert, mlpExpert, scaleExpert)
	if o.Given("tokens") {
		err = cmp.Or(err, cli.InRange("-tokens", o.tokens, 1, cli.MaxTokens))
	}
	if o.width < widthUnit || o.width > maxWidth || o.width%widthUnit != 0 {
		err = cmp.Or(err, cli.Usagef("-expert-width is %d: use a multiple of %d up to %d", o.width, widthUnit, maxWidth))
	}
	if o.Given("spare") && !o.balance {
		err = cmp.Or(err, cli.Usagef("-spare %d gives room for replicas: add -balance, or leave it out", o.spare))
	}
	return o, cmp.Or(err, o.resolveOverlap(), o.resolveElastic(), cli.InRange("-spare", o.spare, 0, maxSpare), cli.InRange("-steps", o.steps, 1, maxSteps))
}

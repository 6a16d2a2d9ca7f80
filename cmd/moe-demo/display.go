package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	// With more PEs than this, the traffic map has room only for paths.
	mostPEsWithSizes = 12
	loadBarWidth     = 30
)

// page builds the report that is printed without -json.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) { p.WriteString(fmt.Sprintf(format, args...) + "\n") }

// writeTable lines up the cells of rows, which end in tabs.
func writeTable(out io.Writer, alignment uint, rows []string) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', alignment)
	_, _ = fmt.Fprintln(columns, strings.Join(rows, "\n"))
	_ = columns.Flush()
}

func (w *worker) describeJob() string {
	var p page
	m, c := w.Model, w.Config
	place, why := w.pe.Backend()
	form, memory := "goroutine", "host"
	if cli.Launched() {
		form = "process"
	}
	info, machines := endpoint.Of(w.pe).Info(), ""
	if info.Multinode() {
		machines = fmt.Sprintf(" on %d machines", len(info.Machines))
	}
	if place == shmem.GPU {
		memory = string(c.Heap)
	}
	experts := fmt.Sprintf("SwiGLU MLPs of width %d", w.experts.width)
	if w.flags.expert == scaleExpert {
		experts = fmt.Sprintf("expert e multiplies by (e+1)/%d", m.Experts)
	}
	if m.ZeroExperts > 0 {
		experts += fmt.Sprintf("; choices of the %d zero experts send no row", m.ZeroExperts)
	}
	puts := fmt.Sprintf("stores, and SDMA packets from %s on", size.Format(c.SDMAThreshold))
	if c.SDMA == shmem.SDMAOff {
		puts = "stores only, as asked"
	} else if info.Process.WhyNoQueues != "" {
		puts = "stores only, as there are no SDMA queues"
	} else if !w.pe.UsesPackets() {
		puts = "stores only, as no copy engine serves these links (-sdma always forces packets)"
	} else if least := info.LeastCrossover(); least == endpoint.Never {
		puts += ", but dispatch and combine use stores, which are faster here (-sdma on forces packets)"
	} else if least > c.SDMAThreshold {
		puts += "; in dispatch and combine, from " + size.Format(least)
	}
	if info.Multinode() {
		puts += "; between machines, always packets"
	}
	p.linef("Back end  %s", why)
	p.linef("PEs       %d%s, each a %s with a heap of %s in %s memory", w.pes, machines, form, size.Format(c.HeapBytes), memory)
	p.linef("Model     %s: hidden %d, %d experts, top-%d", m.Name, m.Hidden, m.Experts, m.TopK)
	p.linef("Router    %s", w.Router)
	p.linef("Experts   %s", experts)
	p.linef("Rows      %s, in layout %s", w.Exchange.Rows, w.Exchange.Layout)
	if w.flags.overlap {
		p.linef("Tiles     of %d rows; %s", tileRows, w.describeTiles())
	}
	p.linef("Puts      %s", puts)
	return p.String()
}

func (w *worker) describeTiles() string {
	switch {
	case len(w.pe.Machines()) > 1:
		return "across machines nothing overlaps, as the dispatch waits for all rows"
	case oracle.FormatOf(w.Exchange.Rows).FP4:
		return "with 4-bit rows nothing overlaps, as the dispatch waits for all rows"
	case w.signals:
		return "the experts write results to their return addresses, and signal each tile"
	}
	return "the experts store results in their tokens' PEs, which needs no signals"
}

func (w *worker) describeBatch(s summary, all []figures) string {
	var p page
	p.linef("\n== %s: %d tokens ==\n", s.Batch, s.Tokens)
	p.trafficMap(all)
	p.linef("\nLoad on each PE")
	writeTable(&p, tabwriter.AlignRight, w.loadTable(all))
	times := fmt.Sprintf("dispatch %s, experts %s, combine %s", duration(s.DispatchUS), duration(s.ExpertsUS), duration(s.CombineUS))
	if s.Overlap != nil {
		times = duration(s.LayerUS) + " for dispatch, experts and combine together"
	}
	p.linef("\nTime      %s (slowest PE, median of %d)", times, len(all[0].Times))
	p.overlap(s.Overlap)
	p.linef("Traffic   %s in %d store puts, %s in %d SDMA packets (dispatch and combine)",
		size.Format(int64(s.StoreBytes)), s.StorePuts, size.Format(int64(s.SDMABytes)), s.SDMAPackets)
	p.linef("Digest    %s", s.Digest)
	p.verdict(s, all)
	return p.String()
}

func (p *page) overlap(s *overlapSummary) {
	if s != nil {
		p.linef("Overlap   of %d row tiles, %d were begun before their PE's last arrived, and %d sent before its last was computed",
			s.Tiles, s.BegunEarly, s.SentEarly)
	}
}

func (p *page) verdict(s summary, all []figures) {
	if s.Verified {
		p.linef("Verdict   verified: every row matches bit for bit, and every output is within %s", percent(*s.RelError))
	}
	for pe, f := range all {
		if f.Problem != "" {
			p.linef("Verdict   FAILED on PE %d: %s", pe, strings.TrimPrefix(f.Problem, errNotVerified.Error()+": "))
		}
	}
}

func (p *page) trafficMap(all []figures) {
	const legend = "from row to column (s stores, D SDMA packets, B both, . nothing)"
	if len(all) > mostPEsWithSizes {
		p.linef("Paths of dispatch, %s", legend)
		p.pathMap(all)
		return
	}
	p.linef("KiB sent by dispatch, %s", legend)
	lines := []string{"PE\t"}
	for from, f := range all {
		lines[0] += fmt.Sprintf("%d\t", from)
		line := fmt.Sprintf("%d\t", from)
		for _, link := range f.DispatchTraffic {
			if bytes := link.StoreBytes + link.PacketBytes; bytes > 0 {
				line += fmt.Sprintf("%d ", (bytes+1023)/1024)
			}
			line += pathLetter(link) + "\t"
		}
		lines = append(lines, line)
	}
	writeTable(p, tabwriter.AlignRight, lines)
}

func (p *page) pathMap(all []figures) {
	const labelEvery = 8
	ruler := ""
	for pe := 0; pe < len(all); pe += labelEvery {
		ruler += fmt.Sprintf(" %-*d", labelEvery, pe)
	}
	p.linef("  PE%s", strings.TrimRight(ruler, " "))
	for from, f := range all {
		line := ""
		for to, link := range f.DispatchTraffic {
			if to%labelEvery == 0 {
				line += " "
			}
			line += pathLetter(link)
		}
		p.linef("%4d%s", from, line)
	}
}

func pathLetter(link shmem.Traffic) string {
	switch {
	case link.PacketBytes > 0 && link.StoreBytes > 0:
		return "B"
	case link.PacketBytes > 0:
		return "D"
	case link.StoreBytes > 0:
		return "s"
	}
	return "."
}

func (w *worker) loadTable(all []figures) []string {
	busiest := 1
	for _, f := range all {
		busiest = max(busiest, f.Choices)
	}
	lines := []string{"PE\texperts\ttokens\trows in\texpert calls\t"}
	if w.slots != nil {
		lines[0] = strings.Replace(lines[0], "experts", "slots", 1)
	}
	for pe, f := range all {
		experts := "none"
		if first, count := w.Exchange.LocalExperts(pe, w.pes); count == 1 {
			experts = fmt.Sprint(first)
		} else if count > 1 {
			experts = fmt.Sprintf("%d-%d", first, first+count-1)
		}
		bar := strings.Repeat("#", (f.Choices*loadBarWidth+busiest-1)/busiest)
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%d\t%s\t%d\t%d\t%d\t  %s", pe, experts, f.Tokens, f.Rows, f.Choices, bar), " "))
	}
	return lines
}

func duration(microseconds float64) string {
	switch {
	case microseconds < 1e3:
		return fmt.Sprintf("%.1f µs", microseconds)
	case microseconds < 1e6:
		return fmt.Sprintf("%.2f ms", microseconds/1e3)
	}
	return fmt.Sprintf("%.2f s", microseconds/1e6)
}

// quietTime is how long a batch may take before it gets a bar.
const quietTime = time.Second

// progress is PE 0's bar, on a terminal. Elsewhere it draws nothing.
type progress struct {
	bar    *progressbar.ProgressBar // nil while there is none on the screen
	wanted bool

	phase         string
	begun, phases int
	quietUntil    time.Time // zero between batches
}

func newProgress(pe *shmem.PE, phases int) *progress {
	_, err := unix.IoctlGetTermios(int(os.Stderr.Fd()), unix.TCGETS)
	return &progress{wanted: pe.Rank() == 0 && err == nil, phases: phases}
}

func (p *progress) begin(phase string) {
	p.phase, p.begun = phase, p.begun+1
	if p.quietUntil.IsZero() {
		p.quietUntil = time.Now().Add(quietTime)
	}
}

func (p *progress) draw() {
	if !p.wanted || p.quietUntil.IsZero() || time.Now().Before(p.quietUntil) {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(p.phases, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(30),
			progressbar.OptionThrottle(slowestHeartbeat), progressbar.OptionSetPredictTime(false))
	}
	p.bar.Describe(p.phase)
	_ = p.bar.Set(p.begun - 1)
}

// clear removes the bar until the next phase begins.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.bar, p.quietUntil = nil, time.Time{}
}

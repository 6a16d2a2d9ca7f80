package dispatch

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// check refuses a buffer that the back end could not use whole.
func (ex *Exchange) check(name string, b shmem.Buffer, rows, rowBytes int, alignment uint64) error {
	needed, address := int64(rows)*int64(rowBytes), b.Address()
	switch {
	case needed == 0:
		return nil
	case b.Len() < needed && rows == 1:
		return ex.refuse("%s has %d bytes and needs %d", name, b.Len(), needed)
	case b.Len() < needed:
		return ex.refuse("%s has %d bytes and needs %d, for %d rows of %d", name, b.Len(), needed, rows, rowBytes)
	case ex.gpu != nil && b.DevicePtr() == 0:
		return ex.refuse("%s is Go memory, which a GPU cannot use: Copy it to a buffer from PE.Alloc", name)
	case ex.gpu == nil && shmem.View[byte](b) == nil:
		return ex.refuse("%s is GPU memory, but the back end is the CPU: pass a shmem.HostBuffer", name)
	case address%alignment != 0:
		return ex.refuse("%s starts at %#x: align it to %d bytes", name, address, alignment)
	}
	return nil
}

// checkIfGiven is check for a buffer that may be left empty.
func (ex *Exchange) checkIfGiven(name string, b shmem.Buffer, rows, rowBytes int, alignment uint64) error {
	return ex.check(name, b, plan.OnlyIf(b.Len() != 0, rows), rowBytes, alignment)
}

func (ex *Exchange) refuse(format string, args ...any) error {
	return fmt.Errorf("dispatch: on PE %d, %s", ex.info.Me, fmt.Sprintf(format, args...))
}

func (ex *Exchange) checkCount(tokens int) error {
	if tokens < 0 || tokens > ex.plan.MaxTokens {
		return &TokenCountError{PE: ex.info.Me, Tokens: tokens, MaxTokens: ex.plan.MaxTokens}
	}
	return nil
}

func (l *lane) checkTokens(t *Tokens) error {
	ex, p := l.exchange, l.exchange.plan
	_, local := p.LocalExperts(ex.info.Me)
	err := cmp.Or(ex.checkCount(t.Count), ex.checkIfGiven("Tokens.Load", t.Load, local, 4, 4), l.checkWritten("Tokens.Load", t.Load),
		ex.checkIfGiven("Tokens.Counts", t.Counts, local, 4, 4), l.checkWritten("Tokens.Counts", t.Counts),
		ex.refuseIf(!p.ByExpert && t.Counts.Len() != 0, "Tokens.Counts is set, but this layout counts by PE: use layout expert or masked"))
	if err != nil || t.Count == 0 {
		return err
	}
	rowAlignment := uint64(2)
	if p.Format.Opaque {
		rowAlignment = 1
	}
	return cmp.Or(
		ex.check("Tokens.Rows", t.Rows, t.Count, p.InputBytes, rowAlignment),
		ex.check("Tokens.Scales", t.Scales, t.Count, p.OpaqueScaleBytes, 1),
		ex.checkIfGiven("Tokens.Weights", t.Weights, t.Count, p.TopK*4, 4),
		l.checkGlobalScale(t.GlobalScale), l.checkRoutes(t),
		l.checkSent("Tokens.Rows", t.Rows), l.checkSent("Tokens.Scales", t.Scales), l.checkSent("Tokens.IDs", t.IDs),
		l.checkSent("Tokens.Weights", t.Weights), l.checkSent("Tokens.Mask", t.Mask), l.checkSent("Placement.Replicas", t.Placement.Replicas))
}

// checkGlobalScale cannot check the value, which may be on the device.
func (l *lane) checkGlobalScale(scale shmem.Buffer) error {
	ex, format := l.exchange, &l.exchange.plan.Format
	switch needed, given := format.Codec == abi.CodecNVFP4, scale.Len() != 0; {
	case !needed && !given:
		return nil
	case !given:
		return ex.refuse("Tokens.GlobalScale is missing: give one float32, or set Config.Scales to %q", PerTokenScales)
	case !needed:
		return ex.refuse("Tokens.GlobalScale is set, but %q rows with %q scales take none: leave it out", format.Rows, format.Scales)
	}
	return cmp.Or(ex.check("Tokens.GlobalScale", scale, 1, 4, 4), l.checkSent("Tokens.GlobalScale", scale))
}

func bytesOfID(wide bool) int {
	if wide {
		return 8
	}
	return 4
}

// checkRoutes checks whichever of its fields say where the tokens go.
func (l *lane) checkRoutes(t *Tokens) error {
	ex, p, idBytes := l.exchange, l.exchange.plan, bytesOfID(t.WideIDs)
	masked, repeated, placed := t.Mask.Len() != 0, t.Routing.Memory.Len() != 0, t.Placement.Replicas.Len() != 0
	ids := ex.check("Tokens.IDs", t.IDs, plan.OnlyIf(t.IDs.Len() != 0 || (!masked && !repeated), t.Count), p.TopK*idBytes, uint64(idBytes))
	switch {
	case ids != nil:
		return ids
	case !repeated && (t.Routing.Count != 0 || t.Routing.ByMask):
		return ex.refuse("Tokens.Routing has no Memory: take it from SaveRouting")
	case !placed && (t.Placement.Experts != 0 || t.Placement.Width != 0):
		return ex.refuse("Tokens.Placement has no Replicas: give the table, or leave Placement zero")
	case (masked && repeated) || (placed && (masked || repeated)):
		return ex.refuse("the tokens have more than one of Mask, Routing and Placement: leave all but one empty")
	case masked:
		return cmp.Or(ex.checkRoutingByMask(), ex.check("Tokens.Mask", t.Mask, t.Count, p.PEs, 1))
	case repeated && t.Routing.Count != t.Count:
		return ex.refuse("there are %d tokens, but Tokens.Routing is of %d: send as many as before", t.Count, t.Routing.Count)
	case repeated && p.ByExpert && t.IDs.Len() != 0:
		return ex.refuse("the tokens have both IDs and a Routing, but in layout %s each says where they go: leave one empty", p.Name)
	case repeated:
		return l.checkRouting(t.Routing, l.shapeOf(t))
	case placed && (min(t.Placement.Experts, t.Placement.Width) < 1 || max(t.Placement.Experts, t.Placement.Width) > abi.MaxExperts):
		return ex.refuse("Tokens.Placement has %d experts of width %d: use 1 to %d for each", t.Placement.Experts, t.Placement.Width, abi.MaxExperts)
	case placed:
		return ex.check("Placement.Replicas", t.Placement.Replicas, t.Placement.Experts, 4*t.Placement.Width, 4)
	}
	return nil
}

func (ex *Exchange) checkRoutingByMask() error {
	if p := ex.plan; p.ByExpert || p.PEs > abi.MaxTopK || p.Experts < p.PEs {
		return ex.refuse("a mask cannot route in layout %s with %d PEs and %d experts: use layout %s or %s, up to %d PEs, and an expert on each",
			p.Name, p.PEs, p.Experts, ByRank, Compact, abi.MaxTopK)
	}
	return nil
}

// checkArrival checks the buffers that a batch is to be received in.
func (l *lane) checkArrival(b *Batch) error {
	const mostRows = 1 << 24
	ex, p, own := l.exchange, l.exchange.plan, &l.batch
	same := func(a, b shmem.Buffer) bool { return sameStart(a, b) && a.Len() == b.Len() }
	if b.Capacity == own.Capacity && same(b.Rows, own.Rows) && same(b.Scales, own.Scales) && same(b.RowScales, own.RowScales) &&
		same(b.IDs, own.IDs) && same(b.Weights, own.Weights) && same(b.Sources, own.Sources) {
		return nil
	}
	if !p.Compacts || p.External || p.ColumnMajor || p.Swizzled || p.Format.RowScale || b.RowScales.Len() != 0 {
		return ex.refuse("the batch's buffers were changed: only layout %s without ColumnMajor, Swizzled or %q scales receives into the caller's memory",
			Compact, PerTokenScales)
	}
	if b.Capacity < 0 || b.Capacity > mostRows {
		return ex.refuse("Batch.Capacity is %d: use 0 to %d", b.Capacity, mostRows)
	}
	return cmp.Or(
		ex.checkIfGiven("Batch.Rows", b.Rows, b.Capacity, own.RowStride, 1),
		ex.checkIfGiven("Batch.Scales", b.Scales, b.Capacity, p.ShownScaleBytes(), uint64(max(1, plan.OnlyIf(p.LaysOutScales(), 4)))),
		ex.checkIfGiven("Batch.IDs", b.IDs, b.Capacity, 4*p.TopK, 4),
		ex.checkIfGiven("Batch.Weights", b.Weights, b.Capacity, 4*p.TopK, 4),
		ex.checkIfGiven("Batch.Sources", b.Sources, b.Capacity, 4, 4),
		ex.refuseIf(!p.Sources && b.Sources.Len() != 0, "Batch.Sources is set: set Config.Sources too"),
		l.checkReplaced("Batch.Rows", b.Rows, own.Rows), l.checkReplaced("Batch.Scales", b.Scales, own.Scales),
		l.checkReplaced("Batch.IDs", b.IDs, own.IDs), l.checkReplaced("Batch.Weights", b.Weights, own.Weights),
		l.checkReplaced("Batch.Sources", b.Sources, own.Sources))
}

func (ex *Exchange) refuseIf(condition bool, text string) error {
	if condition {
		return ex.refuse("%s", text)
	}
	return nil
}

// refuseWithSums refuses what a gateway cannot do for a token's PE. It does so on one machine
// too, so that a program which works there works on several.
func (ex *Exchange) refuseWithSums(used bool, what string) error {
	if used && ex.plan.SumOnMachine {
		return ex.refuse("%s cannot be used with Config.SumOnMachine: leave one of them out", what)
	}
	return nil
}

// checkResults checks what a combine sends. Whether it has enough rows shows only later.
func (l *lane) checkResults(b *Batch) error {
	ex := l.exchange
	return cmp.Or(
		ex.checkIfGiven("Batch.Results", b.Results, 1, ex.plan.OutputBytes, 2),
		ex.checkIfGiven("Batch.ResultWeights", b.ResultWeights, 1, 4*ex.plan.TopK, 4),
		ex.refuseIf(b.CombinesWeights && ex.plan.Elastic, "Batch.CombinesWeights cannot be used with Config.Elastic: leave one of them out"),
		ex.refuseIf(b.CombinesWeights && ex.plan.ByExpert, "Batch.CombinesWeights is set, but rows by expert have no weights: use layout rank or compact"),
		ex.refuseIf(!b.CombinesWeights && (b.ResultWeights.Len() != 0 || b.WeightSums.Len() != 0), "the batch has weights to combine: set Batch.CombinesWeights on every PE"),
		ex.refuseIf(ex.plan.External && !b.resumed, "a batch in layout external is not ready to combine: give its routing to Resume, and combine that batch"),
		ex.refuseIf(!ex.plan.External && b.Map.Len() != 0, "Batch.Map is set: use layout external"),
		ex.checkIfGiven("Batch.Map", b.Map, 1, 4, 4), l.checkRead("Batch.Map", b.Map),
		ex.check("Batch.Results", b.Results, plan.OnlyIf(b.Map.Len() != 0 && b.Results.Len() != 0, 1), 16, ex.vectorAlignment()),
		l.checkReturned(b), l.checkDone(b))
}

// vectorAlignment is what the back end needs of BF16 rows that it sums.
func (ex *Exchange) vectorAlignment() uint64 {
	if ex.gpu != nil {
		return 16
	}
	return 2
}

func (l *lane) checkBiases(b *Batch, out shmem.Buffer) error {
	ex, used := l.exchange, b.Float32Output
	for _, bias := range b.Biases {
		if bias.Len() == 0 {
			continue
		}
		// Slices of the output are written while others' biases are read.
		shifted := bias.Overlaps(out) && (b.Float32Output || !sameStart(bias, out))
		if err := cmp.Or(ex.check("Batch.Biases", bias, b.shape.Tokens, ex.plan.OutputBytes, ex.vectorAlignment()), l.checkRead("Batch.Biases", bias),
			ex.refuseIf(shifted, "Batch.Biases overlaps the output: pass other memory, or the BF16 output itself")); err != nil {
			return err
		}
		used = true
	}
	return ex.refuseIf(used && ex.plan.FP8Results, "Batch.Biases or Batch.Float32Output is set, but results travel in FP8: leave Config.Results out")
}

// checkOutput checks what a combine needs to receive.
func (l *lane) checkOutput(b *Batch, out shmem.Buffer) error {
	ex, p, idBytes, wide := l.exchange, l.exchange.plan, bytesOfID(b.WideTokenIDs), plan.Bit(b.Float32Output)
	return cmp.Or(
		ex.check("the output", out, b.shape.Tokens, p.OutputBytes<<wide, max(ex.vectorAlignment(), 2<<wide)),
		l.checkBiases(b, out),
		ex.check("Batch.WeightSums", b.WeightSums, plan.OnlyIf(b.CombinesWeights, b.shape.Tokens), 4*p.TopK, 4),
		ex.checkIfGiven("Batch.TokenWeights", b.TokenWeights, b.shape.Tokens, 4*p.TopK, 4),
		ex.refuseWithSums(b.TokenWeights.Len() != 0, "Batch.TokenWeights"),
		ex.refuseIf(!p.ByExpert && b.TokenWeights.Len() != 0, "Batch.TokenWeights is set, but this layout's combine applies no weights: weight the results yourself"),
		ex.checkIfGiven("Batch.TokenIDs", b.TokenIDs, b.shape.Tokens, idBytes*p.TopK, uint64(idBytes)),
		ex.refuseWithSums(b.TokenIDs.Len() != 0, "Batch.TokenIDs"),
		ex.refuseIf(!p.ByExpert && b.TokenIDs.Len() != 0, "Batch.TokenIDs is set, but this layout's results are already summed over each PE's choices: use layout expert or masked"),
		l.checkWritten("the output", out), l.checkWritten("Batch.WeightSums", b.WeightSums),
		l.checkRead("Batch.TokenWeights", b.TokenWeights), l.checkRead("Batch.TokenIDs", b.TokenIDs))
}

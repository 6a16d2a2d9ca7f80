package dispatch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
)

// What the PEs of TestOnePEMisbehaves do, drawn from a seed.

// verb is a kind of call.
type verb string

const (
	doDispatch        verb = "Dispatch"
	doDispatchSend    verb = "DispatchSend"
	doDispatchReceive verb = "DispatchReceive"
	doCombine         verb = "Combine"
	doCombineSend     verb = "CombineSend"
	doCombineReceive  verb = "CombineReceive"
	doSaveRouting     verb = "SaveRouting"
	doResume          verb = "Resume"
	doReopen          verb = "Reopen"
	doMalloc          verb = "Malloc"
	doAllReduce       verb = "AllReduce"
	doReduceScatter   verb = "ReduceScatter"
	doAllGather       verb = "AllGather"
	doAllToAll        verb = "AllToAll"
	doBroadcast       verb = "Broadcast"
)

var collectiveVerbs = []verb{doAllReduce, doReduceScatter, doAllGather, doAllToAll, doBroadcast}

// layer is the calls that lead to one output. Its number is its tag.
type layer struct {
	number, seed int
	lane         int
	// parent is the layer whose batch this one resumes or reopens.
	parent *layer
	// counts has each PE's tokens.
	counts []int
	// elements is the length of a collective's chunk.
	elements int
	// inHeap says where a collective's buffers or a combine's results are.
	inHeap bool
}

func (l *layer) descendsFrom(other *layer) bool {
	return l == other || l.parent != nil && l.parent.descendsFrom(other)
}

// action is one call of a layer.
type action struct {
	verb
	*layer
}

func (a action) String() string {
	return fmt.Sprintf("%s(layer %d, lane %d)", a.verb, a.number, a.lane)
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// drawProgram interleaves the layers of each lane and the collectives. Resume and Reopen have no
// tag, so a batch gets each at most once: a second could not be told from the first.
func drawProgram(r *rand.Rand, c dispatch.Config, pes, layers int) (program []action) {
	pending, latest := make([][]action, c.Lanes), make([]*layer, c.Lanes)
	var saved []*layer
	// Calls pair wrongly most easily where they are alike, as a model's layers are.
	const communicates, resumes, reopens, dispatches = 0, 1, 2, 3
	all := []int{communicates, resumes, resumes, reopens, dispatches, dispatches}
	kinds := pick(r, all, all, all[1:], []int{communicates}, []int{dispatches})
	others, lengths := append(collectiveVerbs, doMalloc), []int{1, 40, 1000}
	if len(kinds) == 1 {
		others, lengths = []verb{pick(r, collectiveVerbs...)}, []int{pick(r, lengths...)}
	}
	for number := 1; number <= layers; {
		lane := r.IntN(c.Lanes)
		if len(pending[lane]) > 0 && (kinds[0] != communicates || r.IntN(8) != 0) {
			if pending[lane][0].verb == doSaveRouting {
				saved = append(saved, pending[lane][0].layer)
			}
			program, pending[lane] = append(program, pending[lane][0]), pending[lane][1:]
			continue
		}
		l := &layer{number: number, seed: r.Int(), lane: lane, elements: pick(r, lengths...), inHeap: r.IntN(2) == 0}
		number++
		var verbs []verb
		switch kind := pick(r, kinds...); {
		case len(pending[lane]) > 0 || kind == communicates:
			program = append(program, action{pick(r, others...), l})
			continue
		case kind == resumes && len(saved) > 0:
			verbs, l.parent, saved = []verb{doResume}, saved[0], saved[1:]
		case kind == reopens && latest[lane] != nil:
			verbs, l.parent = []verb{doReopen}, latest[lane]
		default:
			verbs = pick(r, []verb{doDispatch}, []verb{doDispatchSend, doDispatchReceive})
			verbs = append(verbs, pick(r, nil, []verb{doSaveRouting})...)
			for range pes {
				l.counts = append(l.counts, r.IntN(c.MaxTokens+1))
			}
		}
		if latest[lane] = l; verbs[0] == doReopen {
			latest[lane] = nil
		}
		for _, v := range append(verbs, pick(r, []verb{doCombine}, []verb{doCombineSend, doCombineReceive})...) {
			pending[lane] = append(pending[lane], action{v, l})
		}
	}
	return append(program, slices.Concat(pending...)...)
}

// misdeed is a kind of misbehaviour.
type misdeed string

const (
	badArgument misdeed = "bad argument"
	skippedCall misdeed = "skipped call"
	extraCall   misdeed = "extra call"
	stall       misdeed = "stall"
	lateWake    misdeed = "mask and late wake"
)

var misdeeds = []misdeed{badArgument, skippedCall, extraCall, stall, lateWake}

// script is one run. The PEs play before, in which the culprit misbehaves, and recover, and play after.
type script struct {
	dispatch.Config
	pes           int
	before, after []action
	tagged        bool
	// persists says of each PE that it goes on with a layer that has failed.
	persists []bool

	misdeed
	culprit, at int
	mistake     *mistake
	extra       action
	// stallFor is in deadlines.
	stallFor float64
	// wakeAt is the call of after that a masked PE wakes before. If awaited, the others wait for its late call.
	wakeAt  int
	awaited bool
}

func drawScript(seed uint64) *script {
	r := rand.New(rand.NewPCG(seed, 15))
	s := &script{pes: 2 + r.IntN(3), misdeed: misdeeds[seed%uint64(len(misdeeds))]}
	s.Config = dispatch.Config{
		Hidden: pick(r, 8, 264), Experts: 9, TopK: 3, MaxTokens: 12, Layout: pick(r, withTiled...), Lanes: 1 + r.IntN(2),
		Rows: pick(r, dispatch.BF16, dispatch.FP8), Maskable: s.misdeed == lateWake || r.IntN(2) == 0, Workgroups: 2,
	}
	if s.Layout == dispatch.Tiled {
		// A late call is captured alone, which a dispatch that overlaps cannot be.
		s.Alignment, s.Maskable = 4, s.Maskable || s.misdeed == stall
	}
	s.before, s.after = drawProgram(r, s.Config, s.pes, 8), drawProgram(r, s.Config, s.pes, 4)
	s.tagged = s.misdeed == skippedCall || s.misdeed == extraCall || r.IntN(2) == 0
	for range s.pes {
		s.persists = append(s.persists, r.IntN(2) == 0)
	}
	s.culprit, s.at = r.IntN(s.pes), r.IntN(len(s.before))
	switch s.misdeed {
	case badArgument:
		for s.mistake == nil || !slices.Contains(s.mistake.verbs, s.before[s.at].verb) {
			s.mistake = pick(r, mistakes...)
		}
	case extraCall:
		s.extra = pick(r, s.before[max(s.at-1, 0)], pick(r, s.before...))
	case stall:
		s.stallFor = 0.5 + r.Float64()
	case lateWake:
		s.wakeAt, s.awaited = r.IntN(len(s.after)), r.IntN(2) == 0
		if s.pes == 4 {
			s.culprit = pick(r, 0, 3) // a team has even strides
		}
	}
	return s
}

// costsOneLayer says that the misdeed must leave the PEs in step, so that no wait runs out
// and only its own layer fails, with those that descend from it.
func (s *script) costsOneLayer(machines int) bool {
	if s.misdeed == badArgument {
		return s.Lanes == 1 || !s.mistake.hidesLane
	}
	if s.misdeed != skippedCall || machines > 1 || s.at+1 == len(s.before) {
		return false
	}
	skipped, next := s.before[s.at], s.before[s.at+1]
	return skipped.verb == doCombine && slices.Contains(dispatches, next.verb) && next.lane == skipped.lane
}

func (s *script) String() string {
	detail := map[misdeed]any{extraCall: s.extra, stall: s.stallFor, lateWake: s.wakeAt}[s.misdeed]
	if s.mistake != nil {
		detail = s.mistake.name
	}
	return fmt.Sprintf("PE %d of %d: %s (%v) at call %d, %v\n%+v, tagged %t, persists %v\nbefore: %v\nafter: %v",
		s.culprit, s.pes, s.misdeed, detail, s.at, s.before[s.at], s.Config, s.tagged, s.persists, s.before, s.after)
}

package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A pick is one top-k entry of one token in one layer. Files call its position in the top-k a slot.
type pick struct {
	turn, token, slot, expert int64
	weight                    float32
	line                      uint32
}

// A use says whether a layer routes. It is the greatest value among the layer's picks.
type use uint8

const (
	unseen use = iota
	onlyPadding
	// Servers leave zeros in a dense layer, so such a layer is chosen only if no other routes.
	onlyZeros
	routed
)

func (p pick) use() use {
	switch {
	case p.expert == padding:
		return onlyPadding
	case p.expert == 0 && p.weight == 0:
		return onlyZeros
	}
	return routed
}

// A collector checks the picks of every layer, whatever the format, and keeps
// those of one.
type collector struct {
	Options
	layer int // the one to keep

	declaredExperts int // by the file; 0 if it does not say
	weighted        bool
	slotless        bool // the order of its rows stands for the slots

	assumed string

	sequences  int64  // the arrays added so far
	tokenShape [2]int // their layers and top-k

	seenExperts int
	uses        [maxLayers]use
	picks       []pick
}

var errTooManySlots = fmt.Errorf("the layer has more than the limit of %d slots (tokens × top-k); keep fewer tokens", maxLayerSlots)

func (c *collector) add(layer int64, p pick) error {
	wanted := layer == int64(c.layer)
	switch {
	case layer < 0 || layer >= maxLayers:
		return fmt.Errorf("layer %d is out of range; number the layers from 0 to at most %d", layer, maxLayers-1)
	case p.expert < padding:
		return fmt.Errorf("expert id %d is negative; number the experts from 0, and mark padding with -1", p.expert)
	case p.expert >= maxExperts:
		return fmt.Errorf("expert id %d is past the limit of %d experts; correct it, or write -1 if it is padding", p.expert, maxExperts)
	case c.declaredExperts > 0 && p.expert >= int64(c.declaredExperts):
		return fmt.Errorf("expert id %d is not below the file's n_expert=%d; correct the id or that comment", p.expert, c.declaredExperts)
	case wanted && c.Experts > 0 && p.expert >= int64(c.Experts+c.ZeroExperts):
		return fmt.Errorf("expert id %d is out of range for %d experts; raise -experts to at least %d", p.expert, c.Experts, p.expert+1)
	case wanted && len(c.picks) == maxLayerSlots:
		return errTooManySlots
	}
	c.uses[layer] = max(c.uses[layer], p.use())
	if c.ZeroExperts > 0 && p.expert >= int64(c.Experts) {
		p.expert = padding
	}
	c.seenExperts = max(c.seenExperts, int(p.expert)+1)
	if wanted {
		c.picks = append(c.picks, p)
	}
	return nil
}

func (c *collector) firstRoutingLayer() int {
	return slices.Index(c.uses[:], slices.Max(c.uses[:]))
}

// checkLayer refuses a layer that is absent or dense.
func (c *collector) checkLayer() error {
	most := c.uses[c.firstRoutingLayer()]
	switch {
	case c.seenExperts == 0:
		return errors.New("the file routes no token to any expert; record the trace again")
	case len(c.picks) == 0:
		return fmt.Errorf("there is no layer %d; set -layer to one that routes: %s", c.layer, ranges(c.uses[:], most))
	case c.uses[c.layer] < most:
		return fmt.Errorf("layer %d holds only 0 or -1, as servers record a dense layer; set -layer to one that routes: %s", c.layer, ranges(c.uses[:], most))
	}
	return nil
}

func (c *collector) routing() (*Routing, error) {
	if err := c.checkLayer(); err != nil {
		return nil, err
	}
	slices.SortFunc(c.picks, func(a, b pick) int {
		return cmp.Or(compareTokens(a, b), cmp.Compare(a.slot, b.slot), cmp.Compare(a.line, b.line))
	})
	r := &Routing{Experts: cmp.Or(c.declaredExperts, c.seenExperts), Layer: c.layer, Assumed: c.assumed}
	for token := range c.tokens {
		if err := c.checkSlots(token); err != nil {
			return nil, err
		}
		r.Tokens, r.TopK = r.Tokens+1, max(r.TopK, len(token))
	}
	if r.Tokens*r.TopK > maxLayerSlots {
		return nil, errTooManySlots
	}
	r.IDs, r.Weights = slices.Repeat([]int32{padding}, r.Tokens*r.TopK), make([]float32, r.Tokens*r.TopK)
	row := 0
	for token := range c.tokens {
		for slot, p := range token {
			if !c.weighted {
				p.weight = 1 / float32(r.TopK)
			}
			if p.expert != padding {
				r.IDs[row+slot], r.Weights[row+slot] = int32(p.expert), p.weight
			}
		}
		row += r.TopK
	}
	return r, nil
}

func compareTokens(a, b pick) int {
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.token, b.token))
}

// tokens yields the sorted picks, one token's at a time.
func (c *collector) tokens(yield func([]pick) bool) {
	start := 0
	for end := 1; end <= len(c.picks); end++ {
		if end < len(c.picks) && compareTokens(c.picks[start], c.picks[end]) == 0 {
			continue
		}
		if !yield(c.picks[start:end]) {
			return
		}
		start = end
	}
}

func (c *collector) checkSlots(token []pick) error {
	if c.uses[c.layer] == onlyZeros && len(token) > 1 && token[0].expert == 0 && token[1].expert == 0 {
		return errors.New("every id is 0 or -1, as servers record a dense layer or one that they did not capture; save a layer that routes")
	}
	for i, p := range token[1:] {
		if earlier := token[i]; p.slot == earlier.slot {
			return fmt.Errorf("line %d: token %d, layer %d, slot %d is a duplicate of line %d; remove one, or give each sequence its own turn",
				p.line, p.token, c.layer, p.slot, earlier.line)
		}
	}
	// With no slots, sequences that number their tokens alike would pass for one with a larger top-k.
	for i := 1; c.slotless && i < min(len(token), maxTopK+1); i++ {
		p := token[i]
		if first := slices.IndexFunc(token, func(q pick) bool { return q.expert == p.expert }); first < i && p.expert != padding {
			return fmt.Errorf("line %d: token %d has expert %d in layer %d on line %d too, which may be a repeat or another sequence; "+
				"add a slot column for the one, or a turn column for the other", p.line, p.token, p.expert, c.layer, token[first].line)
		}
	}
	if len(token) > maxTopK {
		p := token[maxTopK]
		return fmt.Errorf("line %d: token %d has %d experts in layer %d, past the top-k limit of %d; keep only its best",
			p.line, p.token, len(token), c.layer, maxTopK)
	}
	return nil
}

// ranges lists the layers that have a use, as in "0-3, 7".
func ranges(uses []use, wanted use) string {
	var runs []string
	for i, u := range uses {
		switch {
		case u != wanted:
		case i == 0 || uses[i-1] != wanted:
			runs = append(runs, strconv.Itoa(i))
		case i+1 == len(uses) || uses[i+1] != wanted:
			runs[len(runs)-1] += "-" + strconv.Itoa(i)
		}
	}
	return strings.Join(runs, ", ")
}

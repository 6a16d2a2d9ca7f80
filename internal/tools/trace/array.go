package trace

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

// usualMostLayers is more than any MoE model has, so a longer axis holds tokens.
const usualMostLayers = 128

func readNPY(data []byte, c *collector) error {
	ids, err := npy.ParseInts(data)
	if err != nil {
		return err
	}
	return c.addArray(ids)
}

// addArray adds a sequence from an array whose file does not name its axes.
func (c *collector) addArray(ids *npy.Ints) (err error) {
	if err := checkShape(ids.Shape); err != nil {
		return err
	}
	switch len(ids.Shape) {
	case 1:
		ids, err = c.unflatten(ids)
	case 3:
		ids, err = c.tokensFirst(ids)
	}
	if err != nil {
		return err
	}
	return c.addSequence(ids, false)
}

func checkShape(shape []int) error {
	if len(shape) == 0 || len(shape) > 3 || slices.Contains(shape, 0) {
		return fmt.Errorf("the array has shape %v; save the ids of at least one token as [tokens, layers, k] or [tokens, k]", shape)
	}
	if k := shape[len(shape)-1]; len(shape) > 1 && k > maxTopK {
		return fmt.Errorf("shape %v gives %d experts a token, past the top-k limit of %d; put the k chosen ids on the last axis", shape, k, maxTopK)
	}
	return nil
}

// unflatten gives the model's shape to ids that were saved with none, as SGLang returns them.
func (c *collector) unflatten(flat *npy.Ints) (*npy.Ints, error) {
	count, each := flat.Shape[0], c.Layers*c.TopK
	if each == 0 {
		return nil, fmt.Errorf("the %d ids have no shape, as SGLang returns them; give -model a preset, or a config.json with num_hidden_layers", count)
	}
	const advice = "give -model the config.json of the model that was served"
	if count%each != 0 {
		return nil, fmt.Errorf("%d ids are no whole number of tokens with %d layers and top-%d; %s", count, c.Layers, c.TopK, advice)
	}
	ids := flat.Unflatten(count/each, c.Layers, c.TopK)
	// Another model's shape can divide the count too, but then rows run across tokens' choices.
	row := make([]int64, c.TopK)
	for token := range ids.Shape[0] {
		for layer := range c.Layers {
			if err := readRow(ids, token, layer, row); err != nil {
				return nil, err
			}
			slices.Sort(row)
			chosen := slices.DeleteFunc(row, func(id int64) bool { return id == padding })
			if slices.Max(row) > 0 && len(slices.Compact(chosen)) < len(chosen) {
				return nil, fmt.Errorf("with %d layers and top-%d, token %d has an expert twice in layer %d; %s", c.Layers, c.TopK, token, layer, advice)
			}
		}
	}
	return ids, nil
}

// tokensFirst tells [tokens, layers, k], as vLLM saves, from [layers, tokens, k], as SGLang's recorder does.
func (c *collector) tokensFirst(ids *npy.Ints) (*npy.Ints, error) {
	first, second, swapped := ids.Shape[0], ids.Shape[1], ids.Transpose()
	// Many models start with a dense layer, which shows on the axis of the layers.
	denseOnFirst, denseOnSecond := startsBlank(ids), startsBlank(swapped)
	switch {
	case second == 1 && (first != c.Layers || !denseOnFirst), second == c.Layers && first != c.Layers:
		return ids, nil
	case first == c.Layers && second != c.Layers:
		// A file may leave out the dense layers, and have as many tokens by chance.
		if second < first && !denseOnFirst {
			c.assumed = fmt.Sprintf("shape %v has the layers first", ids.Shape)
		}
		return swapped, nil
	case denseOnSecond && !denseOnFirst && second <= usualMostLayers:
		return ids, nil
	case first >= second && first > usualMostLayers, second < c.Layers && c.Layers < first:
		return ids, nil
	case first >= second && !denseOnFirst:
		c.assumed = fmt.Sprintf("shape %v has the tokens first", ids.Shape)
		return ids, nil
	}
	advice := "give -model, whose number of layers settles it"
	if c.Layers > 0 {
		advice = fmt.Sprintf("the model's %d layers do not settle it, so give -model the model that was served", c.Layers)
	}
	return nil, fmt.Errorf("shape %v could be [tokens, layers, k] or [layers, tokens, k]; %s, or save one layer as [tokens, k]", ids.Shape, advice)
}

// startsBlank reports whether ids[0] holds only what servers leave where nothing is routed.
func startsBlank(ids *npy.Ints) bool {
	row := make([]int64, ids.Shape[2])
	for i := range ids.Shape[1] {
		if readRow(ids, 0, i, row) != nil || slices.Max(row) > 0 {
			return false
		}
	}
	return true
}

func readRow(ids *npy.Ints, token, layer int, row []int64) (err error) {
	for slot := range row {
		if len(ids.Shape) == 2 {
			row[slot], err = ids.At(token, slot)
		} else {
			row[slot], err = ids.At(token, layer, slot)
		}
		if err != nil {
			return fmt.Errorf("token %d, layer %d, slot %d: %w", token, layer, slot, err)
		}
	}
	return nil
}

// addSequence adds ids shaped [tokens, layers, k] or [tokens, k] after those
// added before. If served, a row of zeros is one that the server never filled.
func (c *collector) addSequence(ids *npy.Ints, served bool) error {
	if err := checkShape(ids.Shape); err != nil {
		return err
	}
	tokens, layers, row := ids.Shape[0], 1, make([]int64, ids.Shape[len(ids.Shape)-1])
	if len(ids.Shape) == 3 {
		layers = ids.Shape[1]
	}
	shape := [2]int{layers, len(row)}
	switch {
	case layers > maxLayers:
		return fmt.Errorf("shape %v gives %d layers, past the limit of %d; put the tokens on the first axis", ids.Shape, layers, maxLayers)
	case tokens*len(row) > maxLayerSlots:
		return errTooManySlots
	case c.sequences > 0 && shape != c.tokenShape:
		return fmt.Errorf("a token's ids have shape %v here and %v before; keep one model in a file", shape, c.tokenShape)
	}
	c.sequences, c.tokenShape = c.sequences+1, shape
	c.picks = slices.Grow(c.picks, tokens*len(row))
	for token := range tokens {
		for layer := range layers {
			if err := readRow(ids, token, layer, row); err != nil {
				return err
			}
			unfilled := served && len(row) > 1 && slices.Min(row) == 0 && slices.Max(row) == 0
			for slot, id := range row {
				if unfilled {
					id = padding
				}
				if err := c.add(int64(layer), pick{turn: c.sequences, token: int64(token), slot: int64(slot), expert: id}); err != nil {
					return fmt.Errorf("token %d, layer %d, slot %d: %w", token, layer, slot, err)
				}
			}
		}
	}
	return nil
}

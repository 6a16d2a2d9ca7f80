package trace

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/npy"
)

// readNPY reads an array of ids shaped [tokens, layers, k] or [tokens, k].
func readNPY(data []byte, c *collector) error {
	ids, err := npy.ParseInts(data)
	if err != nil {
		return err
	}
	shape := ids.Shape
	at := func(token, layer, slot int) (int64, error) { return ids.At(token, layer, slot) }
	if len(shape) == 2 {
		shape = []int{shape[0], 1, shape[1]}
		at = func(token, _, slot int) (int64, error) { return ids.At(token, slot) }
	}
	switch {
	case len(shape) != 3 || slices.Contains(shape, 0):
		return fmt.Errorf("the array has shape %v; save the ids of at least one token as [tokens, layers, k] or [tokens, k]", ids.Shape)
	case shape[2] > maxTopK:
		return fmt.Errorf("shape %v gives %d experts a token, past the top-k limit of %d; put the k chosen ids on the last axis", ids.Shape, shape[2], maxTopK)
	case shape[1] > maxLayers:
		return fmt.Errorf("shape %v gives %d layers, past the limit of %d; put the tokens on the first axis", ids.Shape, shape[1], maxLayers)
	case shape[0]*shape[2] > maxLayerSlots:
		return errTooManySlots
	}
	c.picks = make([]pick, 0, shape[0]*shape[2])
	for token := range shape[0] {
		for layer := range shape[1] {
			for slot := range shape[2] {
				id, err := at(token, layer, slot)
				if err == nil {
					err = c.add(int64(layer), pick{token: int64(token), slot: int64(slot), expert: id})
				}
				if err != nil {
					return fmt.Errorf("token %d, layer %d, slot %d: %w", token, layer, slot, err)
				}
			}
		}
	}
	return nil
}

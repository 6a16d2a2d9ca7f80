package trace

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

// A listedID is an id in a JSON list.
type listedID int64

func (id *listedID) UnmarshalJSON(text []byte) error {
	n, err := parseInteger("expert id", strings.Trim(string(text), `" `))
	*id = listedID(n)
	return err
}

// readLists reads arrays as their tolist method writes them, one for each sequence.
func readLists(text []byte, c *collector) error {
	return eachValue(text, listGap, maxValueBytes, func(lists json.RawMessage, _ int) error {
		ids, err := parseLists(lists)
		if err != nil {
			return err
		}
		if c.sequences > 0 && len(ids.Shape) < 3 {
			return errors.New("each list could be a token's layers or a batch's tokens; join them in one list, as [tokens, layers, k] or [tokens, k]")
		}
		return c.addArray(ids)
	})
}

// parseLists turns lists nested up to three deep into an array.
func parseLists(text []byte) (*npy.Ints, error) {
	const advice = "write lists of ids as [tokens, layers, k] or [tokens, k], and pad short ones with -1"
	axes := depth(text)
	if axes < 1 || axes > 3 {
		return nil, fmt.Errorf("%.20q starts lists nested %d deep; %s", text, axes, advice)
	}
	var lists [][][]listedID
	err := json.Unmarshal(slices.Concat([]byte("[["[:3-axes]), text, []byte("]]"[:3-axes])), &lists)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("unexpected %s among the lists; %s", mismatch.Value, advice)
	} else if err != nil {
		return nil, err
	}
	shape := []int{len(lists), len(lists[0]), len(lists[0][0])}
	var elements []byte
	for i, rows := range lists {
		if len(rows) != shape[1] {
			return nil, fmt.Errorf("list %d holds %d lists and the first holds %d; %s", i, len(rows), shape[1], advice)
		}
		for j, row := range rows {
			if len(row) != shape[2] {
				return nil, fmt.Errorf("list %v holds %d ids and the first holds %d; %s", []int{i, j}[3-axes:], len(row), shape[2], advice)
			}
			for _, id := range row {
				elements = binary.LittleEndian.AppendUint64(elements, uint64(id))
			}
		}
	}
	return npy.View(elements, "<i8", shape[3-axes:], nil)
}

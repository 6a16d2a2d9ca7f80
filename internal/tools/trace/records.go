package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A recordReader reads JSON objects that list ids: tokens, or the lines of a log.
type recordReader struct {
	c        *collector
	glossary glossary
	tokens   int64           // read so far
	present  map[string]bool // whether the first record had each optional part
}

// allOrNone demands that a part is in every record or in none.
func (r *recordReader) allOrNone(part string, present bool) error {
	if first, seen := r.present[part]; seen && first != present {
		return fmt.Errorf("only some tokens have %q; give it to all or to none", part)
	}
	r.present[part] = present
	return nil
}

// key returns the key that has a meaning, or "". Messages call it part.
func (r *recordReader) key(o object, meaning column, part string) (string, error) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(key string) bool {
		// A single number is no weight for each id.
		return meaning == weightColumn && o[key][0] != '[' && !strings.HasSuffix(key, "weights")
	})
	position, err := r.glossary.find(keys, meaning)
	if err = cmp.Or(err, r.allOrNone(part, position != absent)); err != nil || position == absent {
		return "", err
	}
	return keys[position], nil
}

// addToken reads {"tok": 0, "layers": [[ids], ...]}.
func (r *recordReader) addToken(o object, line int) error {
	var turn, number scalar
	var layers, weights [][]scalar
	weightKey, err := r.key(o, weightColumn, "weights")
	err = cmp.Or(err, o.decode("turn", &turn), o.decode("step", &number), o.decode("tok", &number), o.decode(tokenForm, &layers), o.decode(weightKey, &weights))
	if err = cmp.Or(err, r.allOrNone("tok", number != "")); err != nil {
		return err
	}
	p := pick{token: r.tokens, line: uint32(line)}
	r.tokens++
	if p.turn, err = parseInteger("turn", string(cmp.Or(turn, "0"))); err != nil {
		return err
	}
	if number != "" {
		if p.token, err = parseInteger("tok", string(number)); err != nil {
			return err
		}
	}
	return r.addRows(layers, weights, func(row int) (int64, pick) { return int64(row), p })
}

// addLogLine reads {"layer": 0, "topk_ids": [ids]}, or a list of such lists for a
// batch. Tokens keep the order of their lines, since loggers number them afresh in every batch.
func (r *recordReader) addLogLine(o object, line int) error {
	layerKey, layerErr := r.key(o, layerColumn, "layer")
	weightKey, weightErr := r.key(o, weightColumn, "weights")
	if layerKey == "" && layerErr == nil {
		if depth(o[logForm]) > 1 {
			return errors.New(`"topk_ids" could hold a token's layers or a layer's tokens; name it "layers" for the one, or add "layer" for the other`)
		}
		r.c.assumed = `every line is of one layer, as none has "layer"`
	}
	for _, key := range []string{logForm, weightKey} {
		if depth(o[key]) == 1 {
			o[key] = slices.Concat([]byte("["), o[key], []byte("]"))
		}
	}
	var ids, weights [][]scalar
	number := scalar("0")
	if err := cmp.Or(layerErr, weightErr, o.decode(layerKey, &number), o.decode(logForm, &ids), o.decode(weightKey, &weights)); err != nil {
		return err
	}
	layer, err := parseInteger(layerKey, string(number))
	if err != nil {
		return err
	}
	first := r.tokens
	r.tokens += int64(len(ids))
	return r.addRows(ids, weights, func(row int) (int64, pick) { return layer, pick{token: first + int64(row), line: uint32(line)} })
}

// addRows adds each row of ids to the layer and token that place gives it.
func (r *recordReader) addRows(ids, weights [][]scalar, place func(row int) (layer int64, p pick)) (err error) {
	r.c.weighted = weights != nil
	for row := range ids {
		layer, p := place(row)
		if r.c.weighted && (len(weights) != len(ids) || len(weights[row]) != len(ids[row])) {
			return fmt.Errorf("layer %d: the weights and the ids differ in shape; give one weight for each id", layer)
		}
		for slot, id := range ids[row] {
			p.slot = int64(slot)
			p.expert, err = parseInteger("expert id", string(id))
			if err == nil && r.c.weighted && p.expert != padding {
				p.weight, err = parseWeight(string(weights[row][slot]))
			}
			if err == nil {
				err = r.c.add(layer, p)
			}
			if err != nil {
				return fmt.Errorf("layer %d, slot %d: %w", layer, slot, err)
			}
		}
	}
	return nil
}

// depth counts the lists that open at the start of a JSON value.
func depth(value []byte) int {
	return bytes.Count(value[:len(value)-len(bytes.TrimLeft(value, "[ \t\r\n"))], []byte("["))
}

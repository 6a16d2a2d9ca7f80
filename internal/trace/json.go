package trace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/moeshmem/moeshmem/internal/textfile"
)

const jsonCure = `write each token as {"tok": 0, "layers": [[ids], ...]}`

var (
	// jsonStart tells JSON from CSV, even from one whose title is in brackets.
	jsonStart = regexp.MustCompile(`^(\s*(#|//).*\n)*\s*(\{|\[\s*[\[{])`)
	// jsonGap is what may lie between objects, so that an array of them reads alike.
	jsonGap = regexp.MustCompile(`^[\s,\[\]\x{feff}]*`)
)

// A scalar is a value as the file spells it, less any quotes; "" if absent.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	*s = scalar(bytes.Trim(text, `" `))
	return nil
}

type jsonToken struct {
	Turn, Tok, Step scalar
	Layers, Weights [][]scalar
}

func (t *jsonToken) number() string { return string(cmp.Or(t.Tok, t.Step)) }

// readJSON reads one object for each token.
func readJSON(text []byte, c *collector) error {
	text = textfile.StrictJSON(text)
	line, numbered := 1, false
	advance := func(n int) { line, text = line+bytes.Count(text[:n], []byte("\n")), text[n:] }
	for index := 0; ; index++ {
		if advance(len(jsonGap.Find(text))); len(text) == 0 {
			return nil
		}
		token, size, err := decodeToken(text)
		if index == 0 {
			numbered, c.weighted = token.number() != "", token.Weights != nil
		}
		switch {
		case err != nil:
		case token.Layers == nil:
			err = errors.New(`"layers" is missing; ` + jsonCure)
		case numbered != (token.number() != ""):
			err = errors.New(`only some tokens have "tok"; give it to all or to none`)
		case c.weighted != (token.Weights != nil):
			err = errors.New(`only some tokens have "weights"; give them to all or to none`)
		default:
			err = token.addTo(c, pick{token: int64(index), line: uint32(line)})
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		advance(size)
	}
}

// decodeToken decodes the object that text starts with.
func decodeToken(text []byte) (token jsonToken, size int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text[:min(len(text), maxRecordBytes)]))
	err = decoder.Decode(&token)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("unexpected %s in %s; %s", mismatch.Value, cmp.Or(strings.ToLower(mismatch.Field), "place of an object"), jsonCure)
	} else if errors.Is(err, io.ErrUnexpectedEOF) && len(text) > maxRecordBytes {
		err = fmt.Errorf("the object is longer than the limit of %d MiB; %s", maxRecordBytes>>20, jsonCure)
	} else if err != nil {
		err = fmt.Errorf("broken JSON (%w); %s", err, jsonCure)
	}
	return token, int(decoder.InputOffset()), err
}

func (t *jsonToken) addTo(c *collector, p pick) (err error) {
	if p.turn, err = parseInteger("turn", string(cmp.Or(t.Turn, "0"))); err != nil {
		return err
	}
	if t.number() != "" {
		if p.token, err = parseInteger("tok", t.number()); err != nil {
			return err
		}
	}
	for layer, ids := range t.Layers {
		if c.weighted && (len(t.Weights) != len(t.Layers) || len(t.Weights[layer]) != len(ids)) {
			return fmt.Errorf(`layer %d: "weights" and "layers" differ in shape; give one weight for each id`, layer)
		}
		for slot, id := range ids {
			p.slot = int64(slot)
			p.expert, err = parseInteger("expert id", string(id))
			if err == nil && c.weighted && p.expert != padding {
				p.weight, err = parseWeight(string(t.Weights[layer][slot]))
			}
			if err == nil {
				err = c.add(int64(layer), p)
			}
			if err != nil {
				return fmt.Errorf("layer %d, slot %d: %w", layer, slot, err)
			}
		}
	}
	return nil
}

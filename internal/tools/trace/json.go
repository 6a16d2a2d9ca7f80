package trace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

const jsonCure = `write each token as {"tok": 0, "layers": [[ids], ...]}`

var (
	// jsonStart tells JSON from CSV, even from one whose title is in brackets.
	jsonStart = regexp.MustCompile(`^(\s*(#|//|:|event:).*\n)*\s*(data:\s*)?(\{|\[\s*[\[{])`)
	// listsStart tells nested lists of ids from a list of objects.
	listsStart = regexp.MustCompile(`^(\s|#.*)*(\[\s*){2,}[^\s\[{]`)
	listGap    = regexp.MustCompile(`^(\s|#.*)*`)
	// objectGap is what may lie between objects, so that an array of them and a stream of server-sent events read alike.
	objectGap = regexp.MustCompile(`^(data:( *\[DONE\])?|(#|:|event:).*|[\s,\[\]])*`)
)

// An object has its keys in lower case, and no nulls.
type object map[string]json.RawMessage

func (o *object) UnmarshalJSON(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return err
	}
	*o = object{}
	for key, value := range members {
		if string(value) != "null" {
			(*o)[strings.ToLower(key)] = value
		}
	}
	return nil
}

// decode leaves value as it is if the key is absent.
func (o object) decode(key string, value any) error {
	if o[key] == nil {
		return nil
	}
	if len(o[key]) > maxRecordBytes {
		return fmt.Errorf("%q is longer than the limit of %d MiB; %s", key, maxRecordBytes>>20, jsonCure)
	}
	return explainJSON(json.Unmarshal(o[key], value), key)
}

func explainJSON(err error, place string) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("unexpected %s in %s; %s", mismatch.Value, place, jsonCure)
	} else if err != nil {
		return fmt.Errorf("broken JSON (%w); correct it, or remove the line", err)
	}
	return nil
}

// A scalar is a value as the file spells it, less any quotes; "" if absent.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	*s = scalar(bytes.Trim(text, `" `))
	return nil
}

// eachValue visits the values that gap separates, none longer than limit bytes.
func eachValue[T any](text []byte, gap *regexp.Regexp, limit int, visit func(value T, line int) error) error {
	line := 1
	advance := func(n int) { line, text = line+bytes.Count(text[:n], []byte("\n")), text[n:] }
	for advance(len(gap.Find(text))); len(text) > 0; advance(len(gap.Find(text))) {
		var value T
		decoder := json.NewDecoder(bytes.NewReader(text[:min(len(text), limit)]))
		err := decoder.Decode(&value)
		if errors.Is(err, io.ErrUnexpectedEOF) && len(text) > limit {
			err = fmt.Errorf("the value is longer than the limit of %d MiB; save the ids with numpy.save", limit>>20)
		} else if err = explainJSON(err, "place of an object"); err == nil {
			err = visit(value, line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		advance(int(decoder.InputOffset()))
	}
	return nil
}

// The forms of JSON objects, each named by the key that it has.
const (
	tokenForm    = "layers"
	logForm      = "topk_ids"
	responseForm = "routed_experts"
)

// readObjects reads tokens, the lines of a log or servers' responses.
func readObjects(text []byte, c *collector) error {
	records := &recordReader{c: c, glossary: glossary{}, present: map[string]bool{}}
	fileForm, strayLine := "", 0
	err := eachValue(text, objectGap, maxValueBytes, func(o object, line int) (err error) {
		form := responseForm
		routed := findRoutedExperts(o, 0)
		switch {
		case string(o["type"]) == `"meta"`:
			return nil
		case o[logForm] != nil:
			form, err = logForm, records.addLogLine(o, line)
		case o[tokenForm] != nil && routed == nil:
			form, err = tokenForm, records.addToken(o, line)
		case routed == nil:
			strayLine = cmp.Or(strayLine, line)
			return nil
		default:
			err = c.addServed(routed)
		}
		if fileForm = cmp.Or(fileForm, form); form != fileForm {
			return fmt.Errorf("this object has %q and those before it have %q; keep one form in a file", form, fileForm)
		}
		return err
	})
	switch {
	// Only the last chunk of a streamed response has the ids, and an aborted request has none.
	case err != nil || strayLine == 0 || fileForm == responseForm:
		return err
	case fileForm != "":
		return fmt.Errorf("line %d: %q is missing; add it, or remove the line", strayLine, fileForm)
	}
	return fmt.Errorf("line %d: the object has none of %q, %q and %q; start a server with --enable-return-routed-experts "+
		"(and ask SGLang for return_routed_experts), or %s", strayLine, tokenForm, logForm, responseForm, jsonCure)
}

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

package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxTitleLines bounds the search for a header, and leaves room for a comment on each layer.
const maxTitleLines = 10000

// A csvHeader says how to read the rows below it.
type csvHeader struct {
	delimiter       rune
	names           []string
	positions       [columnCount]int
	declaredExperts int
	unclearLayer    error // is set if the column taken for the layer might mean something else
	line, end       int   // its line number, and the offset of the next line
}

// findHeader returns the first line that names a token and an expert column.
// Whatever precedes it is a title. If there is no such line, the header may be a comment, or have
// spaces between its names, as numpy.savetxt writes it.
func findHeader(text []byte) (*csvHeader, error) {
	var h csvHeader
	var fallback *csvHeader
	var fallbackErr error
	for line := range bytes.Lines(text) {
		if h.line, h.end = h.line+1, h.end+len(line); h.line > maxTitleLines {
			break
		}
		if !bytes.Contains(bytes.ToLower(line), []byte("expert")) {
			continue
		}
		for _, h.delimiter = range ",;\t| " {
			names, err := h.newReader(line).Read()
			if err != nil {
				continue
			}
			h.names = trimCells(names)
			isComment := len(h.names) > 0 && strings.HasPrefix(h.names[0], "#")
			if h.delimiter == ' ' && isComment && h.names[0] == "#" {
				h.names = h.names[1:]
			}
			err = h.locateColumns()
			// Spaces also separate the words of a title, so there every word must name a column.
			if h.positions[tokenColumn] == absent || h.positions[expertColumn] == absent || h.delimiter == ' ' && !h.knowsEveryColumn() {
				continue
			}
			if !isComment && h.delimiter != ' ' {
				return &h, err
			}
			// Files joined end to end repeat their header.
			if fallback == nil || !slices.Equal(fallback.names, h.names) {
				fallback, fallbackErr = new(h), err
			}
		}
	}
	if fallback != nil {
		return fallback, fallbackErr
	}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	if h.line > maxTitleLines {
		return nil, fmt.Errorf("no line within the limit of the first %d is a CSV header (line 1 is %.60q); "+
			"put one such as step,layer,expert,weight at the top, and %s", maxTitleLines, bytes.TrimSpace(first), csvCure)
	}
	return nil, fmt.Errorf("line 1 is %.60q, which does not start JSON, .npy or .pt, and no line is a CSV header with the columns step and expert; "+
		"remove any text around JSON, or put a header such as step,layer,expert,weight above the rows, and save it as plain UTF-8", bytes.TrimSpace(first))
}

func (h *csvHeader) locateColumns() (failure error) {
	g := glossary{}
	h.unclearLayer = nil
	for c := range columnCount {
		var err error
		if h.positions[c], err = g.find(h.names, c); err == nil {
			continue
		}
		if err = fmt.Errorf("line %d: column %w", h.line, err); c == layerColumn && errors.As(err, new(*unclearName)) {
			h.unclearLayer = err
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// checkTitles refuses rows above the header, as sorting a file's lines leaves them.
func (h *csvHeader) checkTitles(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; number == h.line {
			break
		}
		cells, _ := h.newReader(line).Read()
		isNumber := func(c column) bool {
			_, err := parseInteger("", strings.TrimSpace(cells[h.positions[c]]))
			return err == nil
		}
		if len(cells) >= len(h.names) && !bytes.HasPrefix(line, []byte("#")) && isNumber(tokenColumn) && isNumber(expertColumn) {
			return fmt.Errorf("line %d is a row above the header on line %d; move the header to the top, or remove the line", number, h.line)
		}
	}
	return nil
}

func (h *csvHeader) knowsEveryColumn() bool {
	for position := range h.names {
		if !slices.Contains(h.positions[:], position) {
			return false
		}
	}
	return true
}

func (h *csvHeader) newReader(text []byte) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = h.delimiter, -1, true
	reader.TrimLeadingSpace = h.delimiter != '\t' // it would swallow empty cells
	return reader
}

// trimCells strips the space around each cell, and drops empty cells from the end.
func trimCells(cells []string) []string {
	used := 0
	for i := range cells {
		if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
			used = i + 1
		}
	}
	return cells[:used]
}

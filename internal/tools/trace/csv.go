package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const csvCure = "write one row for each token, layer and slot"

var (
	expertCountComment = regexp.MustCompile(`(?i)^[\s",;|]*#.*\bn_expert\s*=\s*([^\s",;|]*)`)
	// A row that starts with a failed formula would pass for a comment.
	workbookError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?])[,;\t|]`)
	// thousands could be 1000 or 1, depending on the country.
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
)

// collectCSV reads one row for each token, layer and slot.
func collectCSV(text []byte, o Options) (*Routing, error) {
	if line := bytes.TrimSpace(text); bytes.IndexByte(line, '\n') < 0 && bytes.IndexByte(line, '\r') >= 0 && bytes.IndexByte(line, 0) < 0 {
		return nil, errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	declared, err := scanLines(text)
	if err != nil {
		return nil, err
	}
	h, err := findHeader(text)
	if err == nil {
		err = h.checkTitles(text)
	}
	if err != nil {
		return nil, err
	}
	h.declaredExperts = declared
	if h.unclearLayer == nil {
		return collect(h.readRows, text, o)
	}
	// The column is the layer if tokens have the model's top-k with it, and not without it.
	without := *h
	without.positions[layerColumn] = absent
	if o.TopK > 0 {
		if merged, err := collect(without.readRows, text, Options{}); err != nil || merged.TopK != o.TopK {
			if r, err := collect(h.readRows, text, o); err != nil || r.TopK == o.TopK {
				return r, err
			}
		}
	}
	return nil, h.unclearLayer
}

func (h *csvHeader) readRows(text []byte, c *collector) error {
	c.declaredExperts = h.declaredExperts
	c.weighted, c.slotless = h.positions[weightColumn] != absent, h.positions[slotColumn] == absent
	reader := h.newReader(text[h.end:])
	reader.Comment = '#'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w; quote the whole cell, and double each quote inside it", h.line+broken.StartLine, broken.Err)
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		if err := h.addRow(c, cells, h.line+line); err != nil {
			return fmt.Errorf("line %d: %w", h.line+line, err)
		}
	}
}

// scanLines bounds the lines' length, and returns the count of experts that a comment declares, or 0.
func scanLines(text []byte) (declared int, err error) {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; len(line) > maxRecordBytes {
			return 0, fmt.Errorf("line %d is longer than the limit of %d MiB; %s", number, maxRecordBytes>>20, csvCure)
		}
		if bytes.IndexByte(line, '#') < 0 {
			continue
		}
		if match := workbookError.FindSubmatch(line); match != nil {
			return 0, fmt.Errorf("line %d: the first cell is \"#%.40s\"; correct it, or remove the line", number, match[1])
		}
		match := expertCountComment.FindSubmatch(line)
		if match == nil {
			continue
		}
		count, err := parseInteger("n_expert", string(match[1]))
		if err != nil || count < 1 || count > maxExperts {
			return 0, fmt.Errorf("line %d: n_expert is %.40q; write a count from 1 to %d", number, match[1], maxExperts)
		}
		if declared != 0 && declared != int(count) {
			return 0, fmt.Errorf("line %d: n_expert=%d contradicts n_expert=%d above; keep one model in a file", number, count, declared)
		}
		declared = int(count)
	}
	return declared, nil
}

func (h *csvHeader) addRow(c *collector, cells []string, line int) error {
	used := trimCells(cells)
	// Spreadsheets quote comments, and files joined end to end repeat the header.
	if len(used) == 0 || len(used) == 1 && strings.HasPrefix(used[0], "#") || slices.Equal(used, h.names) {
		return nil
	}
	if len(cells) < len(h.names) {
		return fmt.Errorf("the row that starts with %.40q has %d of the header's %d cells; complete it, or remove the line", cells[0], len(cells), len(h.names))
	}
	if len(used) > len(h.names) {
		return fmt.Errorf("the row has %d cells and the header has %d; name every column, and quote numbers with a decimal comma", len(used), len(h.names))
	}
	// With no slot column, the rows' order is the slots' order.
	values := [weightColumn]int64{slotColumn: int64(line)}
	var err error
	for column, position := range h.positions[:weightColumn] {
		if position == absent {
			continue
		}
		name, cell := h.names[position], cells[position]
		if strings.ContainsAny(cell, ".,") && thousands.MatchString(cell) {
			return fmt.Errorf("%s is %q, which may have decimals or thousands; write it with no separator", name, cell)
		}
		if strings.HasPrefix(cell, "[") {
			return fmt.Errorf("%s is the list %.40q; %s, as pandas' explode does", name, cell, csvCure)
		}
		if values[column], err = parseInteger(name, cell); err != nil {
			return err
		}
	}
	p := pick{turn: values[turnColumn], token: values[tokenColumn], slot: values[slotColumn], expert: values[expertColumn], line: uint32(line)}
	if c.weighted && p.expert != padding {
		if p.weight, err = parseWeight(cells[h.positions[weightColumn]]); err != nil {
			return err
		}
	}
	return c.add(values[layerColumn], p)
}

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

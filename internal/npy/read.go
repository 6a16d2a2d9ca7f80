// Package npy reads and writes NumPy's .npy files:
//
//	"\x93NUMPY" | major, minor | header length | header | elements
//
// The length is little-endian, of 2 bytes in version 1 and 4 bytes after that.
// The header is a Python dictionary with the keys descr, fortran_order and shape.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Magic is how every .npy file starts.
const Magic = "\x93NUMPY"

const maxHeaderBytes = 1 << 16

var (
	typeEntry  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
	integer    = regexp.MustCompile(`^[iu][1248]$`)
)

// Ints is a view of an integer array in the bytes of its file.
type Ints struct {
	Shape []int

	elements                   []byte
	width                      int // bytes in an element
	signed, bigEndian, fortran bool
}

// ParseInts views the contents of a .npy file of integers. It copies nothing,
// so a header cannot make it allocate.
func ParseInts(file []byte) (*Ints, error) {
	header, elements, err := split(file)
	if err != nil {
		return nil, err
	}
	kind, order, shape := typeEntry.FindStringSubmatch(header), orderEntry.FindStringSubmatch(header), shapeEntry.FindStringSubmatch(header)
	if kind == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("header %.120q does not describe a plain array; save one with numpy.save", strings.TrimSpace(header))
	}
	if !integer.MatchString(kind[2]) {
		return nil, fmt.Errorf("element type %q is not an integer type; save array.astype(numpy.int32)", kind[1]+kind[2])
	}
	a := &Ints{
		elements: elements, width: int(kind[2][1] - '0'),
		signed: kind[2][0] == 'i', bigEndian: kind[1] == ">", fortran: order[1] == "True",
	}
	// Python 2 wrote an L after each size.
	for _, field := range strings.Fields(strings.NewReplacer(",", " ", "L", "").Replace(shape[1])) {
		size, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("shape (%.120s) is not a list of sizes; save the array again", shape[1])
		}
		a.Shape = append(a.Shape, size)
	}
	if len(elements)%a.width != 0 || !holds(a.Shape, len(elements)/a.width) {
		return nil, fmt.Errorf("shape %v of %d-byte integers does not match the %d bytes after the header: "+
			"the file is cut short or holds several arrays; save one array again", a.Shape, a.width, len(elements))
	}
	return a, nil
}

func split(file []byte) (header string, elements []byte, err error) {
	rest, ok := bytes.CutPrefix(file, []byte(Magic))
	if !ok {
		return "", nil, errors.New("not a .npy file; save the array with numpy.save")
	}
	if len(rest) < 6 {
		return "", nil, errors.New("the file ends inside its header; save the array again")
	}
	var length uint32
	switch rest[0] {
	case 1:
		length, rest = uint32(binary.LittleEndian.Uint16(rest[2:])), rest[4:]
	case 2, 3:
		length, rest = binary.LittleEndian.Uint32(rest[2:]), rest[6:]
	default:
		return "", nil, fmt.Errorf("format version %d.%d is unknown; save the array in version 1, 2 or 3", rest[0], rest[1])
	}
	if room := min(len(rest), maxHeaderBytes); length > uint32(room) {
		return "", nil, fmt.Errorf("the header claims %d bytes, with room for %d; save the array again", length, room)
	}
	return string(rest[:length]), rest[length:], nil
}

// holds reports whether shape has exactly count elements. It divides, as a
// product could overflow.
func holds(shape []int, count int) bool {
	if slices.Contains(shape, 0) {
		return count == 0 && slices.Min(shape) == 0
	}
	for _, size := range shape {
		if size < 0 || count%size != 0 {
			return false
		}
		count /= size
	}
	return count == 1
}

// At returns an element, given an index for each axis. It fails outside the
// shape, and on an unsigned value that int64 cannot hold.
func (a *Ints) At(index ...int) (int64, error) {
	if len(index) != len(a.Shape) {
		return 0, fmt.Errorf("%d indices for shape %v", len(index), a.Shape)
	}
	position := 0
	for axis := range index {
		if a.fortran {
			axis = len(index) - 1 - axis
		}
		if index[axis] < 0 || index[axis] >= a.Shape[axis] {
			return 0, fmt.Errorf("index %d is outside axis %d of shape %v", index[axis], axis, a.Shape)
		}
		position = position*a.Shape[axis] + index[axis]
	}
	var bits uint64
	for i, b := range a.elements[position*a.width:][:a.width] {
		if a.bigEndian {
			i = a.width - 1 - i
		}
		bits |= uint64(b) << (8 * i)
	}
	if a.signed {
		unused := 64 - 8*a.width
		return int64(bits<<unused) >> unused, nil
	}
	if bits > math.MaxInt64 {
		return 0, fmt.Errorf("value %d is too large; save array.astype(numpy.int64)", bits)
	}
	return int64(bits), nil
}

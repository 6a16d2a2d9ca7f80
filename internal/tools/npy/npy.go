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
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Magic is how every .npy file starts.
const Magic = "\x93NUMPY"

const maxHeaderBytes = 1 << 16

var (
	typeEntry  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([^'"]*)['"]`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
	integer    = regexp.MustCompile(`^([<>|=]?)([iu])([1248])$`)
)

// Ints is a view of an integer array in the bytes of its file.
type Ints struct {
	Shape []int

	elements          []byte
	strides           []int // in elements
	width             int   // bytes in an element
	signed, bigEndian bool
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
	var sizes []int
	// Python 2 wrote an L after each size.
	for _, field := range strings.Fields(strings.NewReplacer(",", " ", "L", "").Replace(shape[1])) {
		size, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("shape (%.120s) is not a list of sizes; save the array again", shape[1])
		}
		sizes = append(sizes, size)
	}
	if order[1] == "False" {
		return View(elements, kind[1], sizes, nil)
	}
	slices.Reverse(sizes)
	a, err := View(elements, kind[1], sizes, nil)
	if err == nil {
		slices.Reverse(a.Shape)
		slices.Reverse(a.strides)
	}
	return a, err
}

// View views elements of a NumPy type, such as "<i4". Strides count elements.
// With none the order is C's, and the shape must hold every element.
func View(elements []byte, kind string, shape, strides []int) (*Ints, error) {
	parts := integer.FindStringSubmatch(kind)
	if parts == nil {
		return nil, fmt.Errorf("element type %q is not an integer type; save array.astype(numpy.int32)", kind)
	}
	a := &Ints{elements: elements, width: int(parts[3][0] - '0'), signed: parts[2] == "i", bigEndian: parts[1] == ">"}
	if strides == nil {
		if len(elements)%a.width != 0 || !holds(shape, len(elements)/a.width) {
			return nil, fmt.Errorf("shape %v of %d-byte integers does not match the %d bytes after the header: "+
				"the file is cut short or holds several arrays; save one array again", shape, a.width, len(elements))
		}
		a.Shape, a.strides = shape, nested(shape, 1)
		return a, nil
	}
	if !reaches(shape, strides, len(elements)/a.width) {
		return nil, fmt.Errorf("shape %v with strides %v does not fit %d elements; save a contiguous copy", shape, strides, len(elements)/a.width)
	}
	a.Shape, a.strides = shape, strides
	return a, nil
}

// nested returns the strides of C's order, given the last.
func nested(shape []int, stride int) []int {
	strides := make([]int, len(shape))
	for axis, size := range slices.Backward(shape) {
		strides[axis], stride = stride, stride*size
	}
	return strides
}

// Unflatten splits the only axis of an array into several, which must hold as many elements.
func (a *Ints) Unflatten(shape ...int) *Ints {
	b := *a
	b.Shape, b.strides = shape, nested(shape, a.strides[0])
	return &b
}

// Transpose swaps the first two axes.
func (a *Ints) Transpose() *Ints {
	b := *a
	b.Shape, b.strides = slices.Clone(a.Shape), slices.Clone(a.strides)
	slices.Reverse(b.Shape[:2])
	slices.Reverse(b.strides[:2])
	return &b
}

// reaches reports whether a strided array lies within count elements, and has no more than that.
func reaches(shape, strides []int, count int) bool {
	if len(shape) != len(strides) || slices.Contains(shape, 0) {
		return len(shape) == len(strides)
	}
	last, room := 0, count
	for axis, size := range shape {
		if size < 0 || size > room || strides[axis] < 0 || size > 1 && strides[axis] > count {
			return false
		}
		last, room = last+(size-1)*strides[axis], room/size
	}
	return last < count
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
		if index[axis] < 0 || index[axis] >= a.Shape[axis] {
			return 0, fmt.Errorf("index %d is outside axis %d of shape %v", index[axis], axis, a.Shape)
		}
		position += index[axis] * a.strides[axis]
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

// Write saves data, which is in C order, as an array of the given shape.
func Write[T float32 | int32](path string, data []T, shape ...int) error {
	if !holds(shape, len(data)) {
		return fmt.Errorf("%s: shape %v does not hold %d elements", path, shape, len(data))
	}
	kind := "<i4"
	if _, ok := any(data).([]float32); ok {
		kind = "<f4"
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(preamble(kind, shape))
	// binary.Write copies what it is given, and an array may take gigabytes.
	for chunk := range slices.Chunk(data, 1<<14) {
		if err == nil {
			err = binary.Write(file, binary.LittleEndian, chunk)
		}
	}
	return errors.Join(err, file.Close())
}

// preamble is all that precedes the elements, padded to a multiple of 64 bytes.
func preamble(kind string, shape []int) []byte {
	const start = Magic + "\x01\x00"
	var sizes strings.Builder
	for _, size := range shape {
		fmt.Fprintf(&sizes, "%d,", size)
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", kind, sizes.String())
	header += strings.Repeat(" ", 63-(len(start)+2+len(header))%64) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(header))), header...)
}

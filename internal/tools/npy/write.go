package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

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

package npy

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func file(version byte, kind, fortran, shape, elements string) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", kind, fortran, shape)
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(header)))
	if version == 1 {
		length = length[:2]
	}
	return []byte(Magic + string([]byte{version, 0}) + string(length) + header + elements)
}

func element(t *testing.T, data []byte, index ...int) int64 {
	a, err := ParseInts(data)
	require.NoError(t, err)
	value, err := a.At(index...)
	require.NoError(t, err)
	return value
}

func TestEveryIntegerType(t *testing.T) {
	for _, c := range []struct {
		kind, element string
		want          int64
	}{
		{"|u1", "\xfe", 254}, {"|i1", "\xfe", -2},
		{"<u2", "\x01\xff", 0xff01}, {">u2", "\x01\xff", 0x01ff}, {"<i2", "\x01\xff", -255},
		{"<u4", "\xff\xff\xff\xff", 1<<32 - 1}, {">i4", "\xff\xff\xff\xfd", -3},
		{">u8", "\x01\x00\x00\x00\x00\x00\x00\x02", 1<<56 + 2}, {"<i8", "\xfc\xff\xff\xff\xff\xff\xff\xff", -4},
	} {
		for version := byte(1); version <= 3; version++ {
			data := file(version, c.kind, "False", "2L,", strings.Repeat("\x00", len(c.element))+c.element)
			assert.Equal(t, c.want, element(t, data, 1), c.kind)
		}
	}
}

func TestOrder(t *testing.T) {
	for fortran, want := range map[string]int64{"False": 1*6 + 1*2 + 0, "True": 1 + 1*2 + 0*6} {
		data := file(1, "|u1", fortran, "2, 3, 2", "\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b")
		assert.Equal(t, want, element(t, data, 1, 1, 0))
	}
}

func TestBadFiles(t *testing.T) {
	for want, data := range map[string][]byte{
		"not a .npy":             []byte("step,expert"),
		"ends inside":            []byte(Magic + "\x01"),
		"version 4.0":            file(4, "<i4", "False", "0,", ""),
		"header claims":          file(2, "<i4", "False", "0,", "")[:30],
		"plain array":            file(1, "<i4", "Maybe", "0,", ""),
		`"<f4" is not an int`:    file(1, "<f4", "False", "1,", "1234"),
		"not a list of sizes":    file(1, "<i4", "False", "x,", ""),
		"the 7 bytes":            file(1, "<i4", "False", "1,", "1234567"),
		"the 8 bytes":            file(1, "<i4", "False", "1,", "12345678"),
		"shape [-1 -1]":          file(1, "|u1", "False", "-1, -1", "1"),
		"[4294967296 4294967296": file(1, "|u1", "False", "4294967296, 4294967296", ""),
	} {
		_, err := ParseInts(data)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadElements(t *testing.T) {
	a, err := ParseInts(file(1, "<u8", "False", "1,", strings.Repeat("\xff", 8)))
	require.NoError(t, err)
	for want, index := range map[string][]int{"18446744073709551615": {0}, "index 1 is outside": {1}, "2 indices": {0, 0}} {
		_, err := a.At(index...)
		assert.ErrorContains(t, err, want)
	}
}

func TestWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.npy")
	require.NoError(t, Write(path, []float32{1, -2}, 2))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	header := fmt.Sprintf("%-117s\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }")
	assert.Equal(t, "\x93NUMPY\x01\x00\x76\x00"+header+"\x00\x00\x80\x3f\x00\x00\x00\xc0", string(data))

	ids := make([]int32, 3*10000)
	ids[2*10000+5] = -7
	require.NoError(t, Write(path, ids, 3, 10000))
	data, err = os.ReadFile(path)
	require.NoError(t, err)
	assert.EqualValues(t, -7, element(t, data, 2, 5))

	assert.ErrorContains(t, Write(path, ids, 3, 3), "does not hold 30000")
	assert.ErrorIs(t, Write(filepath.Join(filepath.Dir(path), "absent", "a.npy"), ids, len(ids)), os.ErrNotExist)
}

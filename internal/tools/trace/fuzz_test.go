package trace

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/tools/npy"
)

// requireUsable checks what callers index and multiply by without a check of their own.
func requireUsable(t *testing.T, r *Routing) {
	require.True(t, r.Tokens > 0 && r.TopK > 0 && r.TopK <= maxTopK && r.Experts > 0 && r.Experts <= maxExperts, "%+v", r)
	require.Len(t, r.IDs, r.Tokens*r.TopK)
	require.Len(t, r.Weights, len(r.IDs))
	for i, id := range r.IDs {
		require.True(t, id >= padding && int(id) < r.Experts, "id %d of %d experts", id, r.Experts)
		require.True(t, math.Abs(float64(r.Weights[i])) <= math.MaxFloat32, "weight %g", r.Weights[i])
	}
}

// FuzzText covers CSV and JSON: whatever is read reads the same once Windows has saved it.
func FuzzText(f *testing.F) {
	for layer, files := range []map[string]string{badFiles(f), weightedForms(f), servedForms(f, record(12, 5, 1, 0))} {
		for _, contents := range files {
			if len(contents) < 2<<10 { // long seeds slow the fuzzer
				f.Add([]byte(contents), uint8(layer))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, layer uint8) {
		o := Options{Layer: new(int(layer)), Layers: 5, TopK: servedTopK}
		r, err := parse(data, o)
		if err != nil {
			return
		}
		requireUsable(t, r)
		if !utf8.Valid(data) || bytes.HasPrefix(data, []byte(zipMagic)) || bytes.ContainsAny(data, "\r\ufeff") {
			return
		}
		saved := asUTF16(binary.LittleEndian, string(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))))
		again, err := parse([]byte(saved), o)
		require.NoError(t, err)
		require.Equal(t, r, again)
	})
}

// FuzzNPY takes the header's parts one by one, since a changed file seldom keeps
// its lengths right. Damage to the rest of the header comes from the last argument.
func FuzzNPY(f *testing.F) {
	f.Add("|u1", false, "2, 2, 2", []byte{8, 0, 3, 1, 0, 0, 5, 255}, uint8(1), []byte{})
	f.Add(">i2", true, "2L, 1L", []byte{0, 7, 255, 255}, uint8(0), []byte{})
	f.Add("<u8", false, "1, 1", bytes.Repeat([]byte{255}, 8), uint8(0), []byte{})
	f.Add("<i4", false, "4294967296, 4294967296", []byte{}, uint8(0), []byte{})
	f.Add("<f4", false, "1,", []byte("1234"), uint8(0), []byte{3, 0, 255})
	f.Fuzz(func(t *testing.T, kind string, fortran bool, shape string, elements []byte, layer uint8, damage []byte) {
		order := map[bool]string{false: "False", true: "True"}[fortran]
		header := "{'descr': '" + kind + "', 'fortran_order': " + order + ", 'shape': (" + shape + "), }\n"
		file := binary.LittleEndian.AppendUint16([]byte(npy.Magic+"\x01\x00"), uint16(len(header)))
		file = append(append(file, header...), elements...)
		for i := range min(len(damage), len(file)-len(npy.Magic)) {
			file[len(npy.Magic)+i] ^= damage[i]
		}
		if r, err := parse(file, Options{Layer: new(int(layer))}); err == nil {
			requireUsable(t, r)
			require.LessOrEqual(t, len(r.IDs), len(file), "every id takes a byte or more")
		}
	})
}

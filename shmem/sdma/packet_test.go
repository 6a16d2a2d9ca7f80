package sdma_test

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// encoding is a packet and its words, in hexadecimal and in ring order.
type encoding struct {
	packet sdma.Packet
	words  string
}

func (e encoding) bytes(t *testing.T) (encoded []byte) {
	for word := range strings.FieldsSeq(e.words) {
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(Must(strconv.ParseUint(word, 16, 32))(t)))
	}
	return encoded
}

const src, dst, value = 0x7a11_22334455, 0x6b66_778899a8, 0xf1e2d3c4_b5a69788

// These words are worked out from the bit fields in the package comment, and not by running the encoder.
var encodings = []encoding{
	{sdma.Packet{Op: sdma.Copy, Src: src, Dst: dst, Bytes: 1}, "1 0 0 22334455 7a11 778899a8 6b66"},
	{sdma.Packet{Op: sdma.Copy, Src: dst, Dst: src, Bytes: 1 << 30}, "1 3fffffff 0 778899a8 6b66 22334455 7a11"},
	{sdma.Packet{Op: sdma.Add, Dst: dst, Value: value}, "5e00000a 778899a8 6b66 b5a69788 f1e2d3c4 0 0 0"},
	{sdma.Packet{Op: sdma.Fence, Dst: dst, Value: 0xb5a69788}, "5 778899a8 6b66 b5a69788"},
	{sdma.Packet{Op: sdma.Nop, Bytes: 4}, "0"},
	{sdma.Packet{Op: sdma.Nop, Bytes: 65536}, "3fff0000" + strings.Repeat(" 0", 0x3fff)},
	{sdma.Packet{Op: sdma.Word, Mode: 3, Bytes: 8, Dst: dst, Value: value, Expected: src, Answer: 9},
		"0008037f 778899a8 6b66 b5a69788 f1e2d3c4 22334455 7a11 9"},
}

func checkEncoding(t *testing.T, p sdma.Packet, encoded []byte) {
	require.Equal(t, encoded, p.Append(nil), "%+v", p)
	decoded, length, err := sdma.Decode(append(encoded, 0xFF, 0xFF))
	require.NoError(t, err, "%+v", p)
	require.Equal(t, p, decoded)
	require.Len(t, encoded, length, "%+v", p)
	_, _, err = sdma.Decode(encoded[:length-1])
	require.ErrorContains(t, err, "cut off", "%+v", p)
}

func TestGoPacketsHaveTheDocumentedBits(t *testing.T) {
	for _, e := range encodings {
		checkEncoding(t, e.packet, e.bytes(t))
	}
}

// The file's encodings were made from AMD's own structure definitions. Two are of packets that the library does not use.
func TestGoPacketsMatchAMDs(t *testing.T) {
	var file struct {
		Cases []struct {
			Packet string
			Inputs struct {
				Src, Dst, Addr, Value string
				Bytes                 uint64
				Dwords                uint64 `json:"total_dwords"`
			}
			Hex string `json:"bytes_le_hex"`
		}
	}
	require.NoError(t, json.Unmarshal(Must(os.ReadFile(need.SharedData(t, "sdma_golden.json")))(t), &file))
	number := func(text string) uint64 { return Must(strconv.ParseUint(cmp.Or(text, "0"), 0, 64))(t) }
	ops := map[string]sdma.Op{"NOP": sdma.Nop, "COPY_LINEAR": sdma.Copy, "FENCE": sdma.Fence, "ATOMIC_ADD64": sdma.Add}
	checked := 0
	for _, c := range file.Cases {
		if op, used := ops[c.Packet]; used {
			in := c.Inputs
			p := sdma.Packet{Op: op, Dst: number(cmp.Or(in.Dst, in.Addr)), Src: number(in.Src), Bytes: in.Bytes + 4*in.Dwords, Value: number(in.Value)}
			checkEncoding(t, p, Must(hex.DecodeString(c.Hex))(t))
			checked++
		}
	}
	require.Equal(t, 6, checked)
}

// Kernels write copies, adds and fences, and pad their slots with one-word NOPs.
func TestDevicePacketsHaveTheDocumentedBits(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			k, result, checked := Must(probe.Load(pe))(t), Must(pe.Alloc(3*abi.SlotBytes))(t), 0
			for _, e := range encodings {
				slot, written := map[sdma.Op]int64{sdma.Copy: 0, sdma.Add: 1, sdma.Fence: 2}[e.packet.Op]
				if !written {
					continue
				}
				p, want := e.packet, append(e.bytes(t), make([]byte, abi.SlotBytes)...)[:abi.SlotBytes]
				if p.Op == sdma.Fence {
					p.Value |= 0x01020304 << 32
					want = sdma.Set(p.Dst, p.Value)[1].Append(want[:len(e.bytes(t))])
				}
				require.NoError(t, pe.Fill(result, 0xFF))
				require.NoError(t, k.Launch("packets", 1, abi.ProbeArgs{Dst: p.Dst, Src: p.Src, Bytes: p.Bytes, Value: p.Value, Result: probe.At(result)}))
				require.Equal(t, want, Read[byte](t, pe, result.Slice(slot*abi.SlotBytes, abi.SlotBytes)), "%+v", p)
				checked++
			}
			require.Equal(t, 4, checked)
			require.NoError(t, k.Close())
		})
	})
}

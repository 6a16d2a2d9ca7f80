package sdma_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

type golden struct {
	name    string
	packet  sdma.Packet
	encoded []byte
}

// goldens are encodings made from AMD's own structure definitions.
func goldens(t *testing.T) (all []golden) {
	var file struct {
		Cases []struct {
			Name, Packet string
			Inputs       struct {
				Src, Dst, Addr, Value string
				Bytes                 uint64
				Dwords                uint64 `json:"total_dwords"`
			}
			Hex string `json:"bytes_le_hex"`
		}
	}
	require.NoError(t, json.Unmarshal(Must(os.ReadFile(need.SharedData(t, "sdma_golden.json")))(t), &file))
	number := func(text string) uint64 { return Must(strconv.ParseUint(cmp.Or(text, "0"), 0, 64))(t) }
	for _, c := range file.Cases {
		in := c.Inputs
		op, known := map[string]sdma.Op{
			"NOP": sdma.Nop, "COPY_LINEAR": sdma.Copy, "FENCE": sdma.Fence,
			"POLL_REGMEM": sdma.Poll, "ATOMIC_ADD64": sdma.Add, "TIMESTAMP": sdma.Timestamp,
		}[c.Packet]
		require.True(t, known, c.Packet)
		p := sdma.Packet{Op: op, Dst: number(cmp.Or(in.Dst, in.Addr)), Src: number(in.Src), Bytes: in.Bytes + 4*in.Dwords, Value: number(in.Value)}
		if op == sdma.Poll {
			p.Src, p.Dst = p.Dst, 0
		}
		all = append(all, golden{c.Name, p, Must(hex.DecodeString(c.Hex))(t)})
	}
	require.Len(t, all, 8)
	return all
}

func TestGoPacketsMatchAMDs(t *testing.T) {
	for _, g := range goldens(t) {
		require.Equal(t, g.encoded, g.packet.Append(nil), g.name)
		packet, length, err := sdma.Decode(append(g.encoded, 0xFF, 0xFF))
		require.NoError(t, err, g.name)
		require.Equal(t, g.packet, packet, g.name)
		require.Len(t, g.encoded, length, g.name)
		_, _, err = sdma.Decode(g.encoded[:length-1])
		require.ErrorContains(t, err, "cut off", g.name)
	}
}

// Kernels write copies, adds and fences, and pad their slots with one-word NOPs.
func TestDevicePacketsMatchAMDs(t *testing.T) {
	all := goldens(t)
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			k, result, checked := Must(probe.Load(pe))(t), Must(pe.Alloc(3*abi.SlotBytes))(t), 0
			for _, g := range all {
				slot, written := map[sdma.Op]int64{sdma.Copy: 0, sdma.Add: 1, sdma.Fence: 2}[g.packet.Op]
				if !written {
					continue
				}
				p, want := g.packet, append(g.encoded, make([]byte, abi.SlotBytes)...)[:abi.SlotBytes]
				if p.Op == sdma.Fence {
					p.Value |= 0x01020304 << 32
					want = sdma.Set(p.Dst, p.Value)[1].Append(want[:len(g.encoded)])
				}
				require.NoError(t, pe.Fill(result, 0xFF))
				require.NoError(t, k.Launch("packets", 1, abi.ProbeArgs{Dst: p.Dst, Src: p.Src, Bytes: p.Bytes, Value: p.Value, Result: probe.At(result)}))
				require.Equal(t, want, Read[byte](t, pe, result.Slice(slot*abi.SlotBytes, abi.SlotBytes)), g.name)
				checked++
			}
			require.Equal(t, 5, checked)
			require.NoError(t, k.Close())
		})
	})
}

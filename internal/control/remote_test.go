package control

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// FuzzControlMessages has PE 0 receive two messages from PE 1, which is remote.
func FuzzControlMessages(f *testing.F) {
	encode := func(h header, text string) []byte {
		fixed, err := binary.Append(nil, binary.LittleEndian, h)
		require.NoError(f, err)
		return append(fixed, text...)
	}
	abort := encode(header{Kind: kindAbort}, "why")
	f.Add(encode(header{Kind: kindArrival, Number: 1}, string(make([]byte, 600))), abort)
	f.Add(encode(header{Kind: kindMask, Number: 1, Excluded: abi.PESet{Words: [4]uint64{0b10, 0, 0, 1 << 63}}}, ""), abort)
	f.Add(encode(header{Kind: kindGaveUp}, "x"), abort[:9])
	f.Add(encode(header{Kind: 9}, ""), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		pl := &Plane{block: new(block), remote: &remotePEs{home: Machine{0, 1}, slots: make([]remoteSlot, 2)}}
		aborted := false
		for _, message := range [][]byte{first, second} {
			wellFormed := len(message) >= binary.Size(header{}) && message[0] >= kindArrival && message[0] <= kindAbort
			aborted = aborted || wellFormed && message[0] == kindAbort && !pl.block.excluded.has(1)
			require.Equal(t, wellFormed, pl.receive(1, message))
			require.Equal(t, aborted, pl.Aborted() != nil)
			require.Zero(t, pl.block.slots[0].arrived.Load()+pl.block.slots[1].arrived.Load(), "it wrote in the shared block")
		}
	})
}

func TestOfTwoPEsThatExcludeEachOtherTheFirstStays(t *testing.T) {
	for _, pair := range [][2]int{{0, 63}, {200, 64}, {3, 255}} {
		var excluded AtomicSet
		require.True(t, excluded.addUnlessHas(pair[0], SetOf(pair[1])))
		require.False(t, excluded.addUnlessHas(pair[1], SetOf(pair[0])))
		require.Equal(t, SetOf(pair[1]), excluded.load())
	}
}

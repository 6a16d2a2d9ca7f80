package endpoint

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// FuzzPosts has PE 0 hear two messages from PE 1, which is remote.
func FuzzPosts(f *testing.F) {
	encode := func(p post, text string) []byte {
		header, err := binary.Append(nil, binary.LittleEndian, p)
		require.NoError(f, err)
		return append(header, text...)
	}
	abort := encode(post{Kind: postAbort}, "why")
	f.Add(encode(post{Kind: postArrival, Number: 1}, string(make([]byte, 600))), abort)
	f.Add(encode(post{Kind: postMask, Number: 1, Masked: abi.PESet{Words: [4]uint64{0b10, 0, 0, 1 << 63}}}, ""), abort)
	f.Add(encode(post{Kind: postGaveUp}, "x"), abort[:9])
	f.Add(encode(post{Kind: 9}, ""), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		n := &Node{control: new(control), remote: &remotePEs{home: Machine{0, 1}, seats: make([]remoteSeat, 2)}}
		aborted := false
		for _, message := range [][]byte{first, second} {
			wellFormed := len(message) >= binary.Size(post{}) && message[0] >= postArrival && message[0] <= postAbort
			aborted = aborted || wellFormed && message[0] == postAbort && !n.control.masked.has(1)
			require.Equal(t, wellFormed, n.hear(1, message))
			require.Equal(t, aborted, n.Aborted() != nil)
			require.Zero(t, n.control.seats[0].arrived.Load()+n.control.seats[1].arrived.Load(), "it wrote in the shared block")
		}
	})
}

func TestOfTwoPEsThatMaskEachOtherTheFirstStays(t *testing.T) {
	only := func(pe int) (set abi.PESet) {
		set.Add(pe)
		return set
	}
	for _, pair := range [][2]int{{0, 63}, {200, 64}, {3, 255}} {
		var masked sharedSet
		require.True(t, masked.addUnlessHolding(pair[0], only(pair[1])))
		require.False(t, masked.addUnlessHolding(pair[1], only(pair[0])))
		require.Equal(t, only(pair[1]), masked.load())
	}
}

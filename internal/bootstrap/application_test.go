package bootstrap

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// payloadOf returns what a rank would give to the all-gather.
func payloadOf(t *testing.T, rank, size int) (payload []byte) {
	_, err := FromAllGather(rank, size, func(mine []byte) ([][]byte, error) {
		payload = mine
		return nil, io.EOF
	})
	require.ErrorIs(t, err, io.EOF)
	return payload
}

func TestFromAllGatherSharesRankZerosJob(t *testing.T) {
	newJob := func() string {
		var first []byte
		root, err := FromAllGather(0, 2, func(mine []byte) ([][]byte, error) {
			first = mine
			return [][]byte{mine, payloadOf(t, 1, 2)}, nil
		})
		require.NoError(t, err)
		other, err := FromAllGather(1, 2, func(mine []byte) ([][]byte, error) { return [][]byte{first, mine}, nil })
		require.NoError(t, err)
		require.Equal(t, Identity{1, 2, 1, root.Job, "all-gather", "", nil}, other)
		return root.Job
	}
	require.NotEqual(t, newJob(), newJob())
}

func TestFromAllGatherChecksTheReply(t *testing.T) {
	zero, one := payloadOf(t, 0, 2), payloadOf(t, 1, 2)
	for want, reply := range map[string][][]byte{
		"1 entries for 2 ranks":                       {zero},
		"entry 1 has 3 bytes":                         {zero, one[:3]},
		"entry 1 has 105 bytes":                       {zero, append(one, 0)},
		"entry 0 came from rank 1":                    {one, zero},
		"rank 1 expects 3 ranks but rank 0 expects 2": {zero, payloadOf(t, 1, 3)},
	} {
		_, err := FromAllGather(0, 2, func([]byte) ([][]byte, error) { return reply, nil })
		requireMatch(t, want, err)
	}
	_, err := FromAllGather(2, 2, nil)
	requireMatch(t, "rank 2 is outside", err)
	_, err = FromAllGather(0, 2, nil)
	requireMatch(t, "is nil", err)
}

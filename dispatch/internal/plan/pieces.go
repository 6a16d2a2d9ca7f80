package plan

import "github.com/moeshmem/moeshmem/internal/endpoint"

// PieceRecords returns the fewest records in a piece of a message, given the job's threshold for packets.
// Each piece costs a flag. By default they have 2 MiB, so no message of a decode step is cut.
func (p *Plan) PieceRecords(threshold int64) uint32 {
	const thresholds = 16
	if !p.Multinode() {
		return 0
	}
	return uint32(RowsToReach(min(threshold, endpoint.Never/thresholds)*thresholds, int(p.Internode.RecordBytes)))
}

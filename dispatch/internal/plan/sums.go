package plan

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
)

// SumsFirst says whether each gateway sums its machine's results before they cross the network.
func (p *Plan) SumsFirst() bool { return p.SumOnMachine && p.Multinode() }

// sizeRelays lays out what a gateway that sums keeps of a message.
func (p *Plan) sizeRelays() {
	if m := &p.Internode; p.SumsFirst() {
		m.RelayWords = m.Listed << Bit(p.ByExpert)
		m.RelayBytes = size.RoundUp(abi.RelayHeader+4*uint32(p.MaxTokens)*m.RelayWords, 16)
	}
}

// RelayParts returns where a batch's partial routes and relays start in its handle, behind the parts that
// HandleParts locates, and where the whole handle ends. Without SumsFirst both are empty.
func (p *Plan) RelayParts(shape BatchShape) (partialRoutes, relays, end int64) {
	if _, _, end = p.HandleParts(shape); !p.SumsFirst() {
		return end, end, end
	}
	partialRoutes = size.RoundUp(end, 16)
	relays = size.RoundUp(partialRoutes+int64(4*shape.Tokens*shape.Choices), 16)
	return partialRoutes, relays, relays + int64(p.Internode.Buffers)*int64(p.Internode.RelayBytes)
}

// SumUnit is the rows that one count in a gateway's flag stands for.
func (p *Plan) SumUnit() int { return CeilDiv(p.MaxTokens, abi.SumUnits) }

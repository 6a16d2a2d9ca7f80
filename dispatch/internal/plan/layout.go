package plan

import "github.com/moeshmem/moeshmem/internal/size"

// Layout is where a PE's received rows go. They lie in groups, and within a group by source and then by token.
type Layout struct {
	// Name is the value of dispatch.Config that chooses the layout.
	Name string
	// ByExpert makes a group of each local expert. Otherwise each source PE has one.
	ByExpert bool
	// FixedGroups gives every group room for the worst case, so that it never moves.
	FixedGroups bool
	// Compacts has the epilogue copy rows out of the receive buffer, and close the gaps between its groups.
	Compacts bool
	// External leaves the batch no arrays of its own, so that it can have any shape that fits the slot.
	External bool
	// Flexible sizes the slot in bytes, which any shape that fits divides into its arrays. Rows then have no ids.
	Flexible bool
	// AlwaysPushes gives every link an inbox, because engines keep this layout's results in their own memory.
	AlwaysPushes bool
	// Tiled gives each row tile an arrival counter and a done counter, and each row a return address.
	Tiled bool
}

// Layouts lists every layout. The first is the default.
var Layouts = []Layout{
	{Name: "rank", FixedGroups: true},
	{Name: "expert", ByExpert: true},
	{Name: "compact", Compacts: true},
	{Name: "masked", ByExpert: true, FixedGroups: true, AlwaysPushes: true},
	{Name: "external", Compacts: true, External: true},
	{Name: "flexible", ByExpert: true, FixedGroups: true, AlwaysPushes: true, Flexible: true},
	{Name: "tiled", ByExpert: true, AlwaysPushes: true, Tiled: true},
}

// Reshapes says whether several shapes can share a slot.
func (l *Layout) Reshapes() bool { return l.External || l.Flexible }

// sizeGroups works out how many rows a PE can receive.
func (p *Plan) sizeGroups() {
	switch {
	case !p.ByExpert:
		p.Capacity = p.PEs * p.MaxTokens
	case p.FixedGroups:
		p.ExpertRows = size.RoundUp(p.PEs*p.MaxTokens, p.Alignment)
		p.Capacity = p.mostLocal * p.ExpertRows
	default:
		p.Capacity = size.RoundUp(p.PEs*p.MostResultRows()+p.mostLocal*(p.Alignment-1), p.Alignment)
	}
	if p.CapacityLimit > 0 {
		p.Capacity = min(p.Capacity, p.CapacityLimit)
	}
}

// MostResultRows bounds the segment of results that goes back to one PE.
func (p *Plan) MostResultRows() int {
	if p.ByExpert {
		return p.MaxTokens * min(p.TopK, p.mostLocal)
	}
	return p.MaxTokens
}

// CopiesIDs says that the caller sees a copy of the received ids, which an excluded PE cannot overwrite.
// In the other layouts, and across machines, only the receiver writes the caller's ids anyway.
func (p *Plan) CopiesIDs() bool { return p.Maskable && !p.ByExpert && !p.Compacts && !p.Multinode() }

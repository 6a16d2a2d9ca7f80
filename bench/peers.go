package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// runPeers runs the program of each peer that was given on our shape, before our own PEs take the machine.
func runPeers(ctx context.Context, o *options) (results []result, err error) {
	tokens := strings.Trim(strings.ReplaceAll(fmt.Sprint(o.tokens), " ", ","), "[]")
	shape := fmt.Sprintf(" --pes %d --hidden %d --experts %d --topk %d --tokens %s",
		o.Config.PEs, o.Exchange.Hidden, o.Exchange.Experts, o.Exchange.TopK, tokens)
	for _, peer := range slices.Sorted(maps.Keys(o.peers)) {
		if *o.peers[peer] == "" {
			continue
		}
		theirs, err := runPeer(ctx, peer, *o.peers[peer]+shape)
		if err != nil {
			return nil, err
		}
		results = append(results, theirs...)
	}
	return results, nil
}

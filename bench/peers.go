package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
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
		command := exec.CommandContext(ctx, "sh", "-c", *o.peers[peer]+shape)
		command.Stderr = os.Stderr
		output, err := command.Output()
		if err != nil {
			return nil, fmt.Errorf("running -%s: %w", peer, err)
		}
		before := len(results)
		for line := range strings.Lines(string(output)) {
			var r result
			if json.Unmarshal([]byte(line), &r) != nil || r.Peer == "" {
				continue // launchers print lines of their own
			}
			if r.Wrong != 0 {
				return nil, fmt.Errorf("%s got %d results wrong in %s at %d tokens", peer, r.Wrong, r.Name, r.Tokens)
			}
			results = append(results, r)
		}
		if len(results) == before {
			return nil, fmt.Errorf("-%s printed no result: give it the command that runs bench/peers/%s", peer, peer)
		}
	}
	return results, nil
}

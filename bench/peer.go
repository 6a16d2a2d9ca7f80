package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// runPeer runs a peer's program, and returns the results that it prints.
func runPeer(ctx context.Context, peer, commandLine string) (results []result, err error) {
	command := exec.CommandContext(ctx, "sh", "-c", commandLine)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("running -%s: %w", peer, err)
	}
	for text := range strings.Lines(string(output)) {
		var r result
		if json.Unmarshal([]byte(text), &r) != nil || r.Peer == "" {
			continue // launchers print lines of their own
		}
		if r.Wrong != 0 {
			return nil, fmt.Errorf("%s got %d results wrong in %s", peer, r.Wrong, strings.TrimSpace(text))
		}
		results = append(results, r)
	}
	if len(results) == 0 {
		return nil, fmt.Errorf("-%s printed no result: give it the command that runs its program in bench/peers", peer)
	}
	return results, nil
}

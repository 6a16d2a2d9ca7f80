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

// runPeers runs the program of each other library that a flag names, before our own PEs occupy the machine.
func runPeers(ctx context.Context, o *options) (results []result, err error) {
	if mpi := *o.peers["mpi"]; o.name == "allreduce" && mpi != "" {
		return runPeer(ctx, "mpi", fmt.Sprintf("%s %d %s", mpi, o.Config.PEs, strings.Trim(fmt.Sprint(o.sizes), "[]")))
	}
	tokens := strings.Trim(strings.ReplaceAll(fmt.Sprint(o.tokens), " ", ","), "[]")
	shape := fmt.Sprintf(" --pes %d --hidden %d --experts %d --topk %d --tokens %s",
		o.Config.PEs, o.Exchange.Hidden, o.Exchange.Experts, o.Exchange.TopK, tokens)
	for _, peer := range slices.Sorted(maps.Keys(o.peers)) {
		if err == nil && o.name == "peers" && *o.peers[peer] != "" {
			var theirs []result
			theirs, err = runPeer(ctx, peer, *o.peers[peer]+shape)
			results = append(results, theirs...)
		}
	}
	return results, err
}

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

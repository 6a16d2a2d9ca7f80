// Package proptest runs property tests repeatably.
package proptest

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// flagsMu keeps parallel tests apart: rapid takes its settings from global flags alone.
var flagsMu sync.Mutex

// Check tries prop on checks cases drawn from a fixed seed, and writes no fail files.
// The flags -rapid.seed (0 for a random one) and -rapid.checks override it. Calls must not nest.
func Check(t *testing.T, checks int, prop func(*rapid.T)) {
	t.Helper()
	flagsMu.Lock()
	defer flagsMu.Unlock()
	setUnlessGiven(t, "rapid.seed", "1")
	setUnlessGiven(t, "rapid.checks", strconv.Itoa(checks))
	setUnlessGiven(t, "rapid.nofailfile", "true")
	rapid.Check(t, prop)
}

func setUnlessGiven(t *testing.T, name, value string) {
	t.Helper()
	_, given := os.LookupEnv(strings.ToUpper(strings.ReplaceAll(name, ".", "_")))
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if given {
		return
	}
	// flag.Set would make the flag look given to the next call.
	if err := flag.Lookup(name).Value.Set(value); err != nil {
		t.Fatalf("setting -%s=%s: %v", name, value, err)
	}
}

package kernels

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An instruction of llvm-objdump's listing: its text, its address, and a branch's offset in the kernel.
var listed = regexp.MustCompile(`(?m)^\t(.*?)\s*// ([0-9A-F]+):[0-9A-F ]+(?:<\w+\+0x([0-9a-f]+)>)?`)

// spinLoop returns the instructions of an AMD kernel that run between one s_sleep and the next.
func spinLoop(t *testing.T, object, kernel string) (loop []string) {
	lines := listed.FindAllStringSubmatch(tool(t, "OBJDUMP", "-d", "--disassemble-symbols="+kernel, object), -1)
	require.NotEmpty(t, lines, kernel)
	hex := func(text string) int64 {
		value, err := strconv.ParseInt(text, 16, 64)
		require.NoError(t, err)
		return value
	}
	at, sleep := map[int64]int{}, -1
	for i, line := range lines {
		at[hex(line[2])-hex(lines[0][2])] = i
		if strings.HasPrefix(line[1], "s_sleep") {
			require.Negative(t, sleep, "%s has two waits", kernel)
			sleep = i
		}
	}
	require.Positive(t, sleep, "%s has no wait", kernel)
	after, before := map[int][]int{}, map[int][]int{}
	link := func(from, to int) { after[from], before[to] = append(after[from], to), append(before[to], from) }
	for i, line := range lines {
		if line[3] != "" {
			link(i, at[hex(line[3])])
		}
		if !strings.HasPrefix(line[1], "s_branch") && line[1] != "s_endpgm" {
			link(i, i+1)
		}
	}
	follows, leadsBack := reachable(after, sleep), reachable(before, sleep)
	for i, line := range lines {
		if follows[i] && leadsBack[i] {
			loop = append(loop, line[1])
		}
	}
	return loop
}

func reachable(edges map[int][]int, from int) map[int]bool {
	seen := map[int]bool{}
	for next := []int{from}; len(next) > 0; next = next[1:] {
		for _, to := range edges[next[0]] {
			if !seen[to] {
				seen[to], next = true, append(next, to)
			}
		}
	}
	return seen
}

func TestWhatAMDsWaitsDoInEachTurn(t *testing.T) {
	for _, target := range targets[1:] {
		t.Run(target, func(t *testing.T) {
			object := filepath.Join(t.TempDir(), target)
			tool(t, "COMPILE_"+strings.Split(target, ".")[0], "kernels/testdata/litmus.cc", "-o", object)

			for _, kernel := range []string{"wait_for_word", "wait_for_queue"} {
				loop := strings.Join(spinLoop(t, object, kernel), "\n")
				assert.Regexp(t, `global_load.* sc0 sc1`, loop, kernel)
				assert.NotContains(t, loop, "buffer_inv", "%s empties the caches as it polls", kernel)
			}

			// Behind the loop, a lane's packets and commit would wait for the lanes that wait for them.
			// The stores of the write pointer, doorbell and turn need a wait between them, and no more.
			loop := spinLoop(t, object, "submit_packet")
			assert.Regexp(t, `store store release\.sys .*store\.sys store\.sys store\.sys `, steps(loop))
			assert.Regexp(t, `(?:global_store.* sc0 sc1\n(?:[sv]_.*\n)*s_waitcnt vmcnt\(0\).*\n(?:[sv]_.*\n)*){2}global_store.* sc0 sc1`, strings.Join(loop, "\n"))
			all := strings.Join(instructions(t, object)["submit_packet"], "\n")
			assert.Equal(t, 1, strings.Count(all, "buffer_wbl2"), "write-backs of L2 in a submit")
			assert.NotContains(t, all, "buffer_inv")
		})
	}
}

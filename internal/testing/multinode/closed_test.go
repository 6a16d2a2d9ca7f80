//go:build multinode

package multinode

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// outsider is a host on the job's network that has none of its PEs.
const outsider = "host2"

var smallDemo = []string{"moe-demo", "-backend", "cpu", "-tokens", "1", "-steps", "1", "-hidden", "256", "-experts", "8", "-topk", "2"}

func TestAJobWithNoSecretIsRefused(t *testing.T) {
	for _, o := range together(t, srunsVariables(t, append([]string{"MOESHMEM_JOB="}, smallDemo...)...)...) {
		require.Error(t, o.err)
		require.Regexp(t, `MOESHMEM_JOB is not set.*export MOESHMEM_JOB=`, o.stderr)
	}
}

func TestAHostThatKnowsOnlyTheLaunchersIDsCannotJoin(t *testing.T) {
	job := srunsVariables(t, smallDemo...)
	stranger := slices.Concat([]string{"on", outsider, "env", "MOESHMEM_JOB=" + rand.Text()}, job[1][3:])
	var first sync.WaitGroup
	defer first.Wait()
	first.Go(func() { assert.NoError(t, together(t, job[0])[0].err) })
	require.Contains(t, together(t, stranger)[0].stderr, "another token")
	succeed(t, job[1:]...)
}

// addSecondNetwork gives each of the job's hosts a device that the job has no use for.
func addSecondNetwork(t *testing.T) {
	succeed(t, []string{"sh", "-c", `ip -n host0 link add eth1 type veth peer name eth1 netns host1 && for i in 0 1; do
		ip -n host$i address add 10.78.0.$((i + 1))/24 dev eth1 && ip -n host$i link set eth1 up || exit; done`})
	t.Cleanup(func() { require.NoError(t, exec.Command("ip", "-n", "host0", "link", "delete", "eth1").Run()) })
	// Linux may take a second to mark a device as running, and UCX leaves it out until then.
	for i := range hosts {
		for !strings.Contains(succeed(t, []string{"ip", "-n", fmt.Sprint("host", i), "link", "show", "eth1"}), "state UP") {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// listening returns every TCP address at which the job's hosts listen.
func listening(t *testing.T) (addresses []string) {
	for i := range hosts {
		for line := range strings.Lines(succeed(t, []string{"on", fmt.Sprint("host", i), "ss", "--listening", "--no-header", "--tcp", "--numeric"})) {
			addresses = append(addresses, strings.Fields(line)[3])
		}
	}
	return addresses
}

// printReachable prints the addresses that accept a connection, over which it sends nothing.
func printReachable(addresses []string) {
	var dialers sync.WaitGroup
	for _, address := range addresses {
		dialers.Go(func() {
			if conn, err := net.DialTimeout("tcp", address, 2*time.Second); err == nil {
				fmt.Println("reached", address)
				_ = conn.Close()
			}
		})
	}
	dialers.Wait()
}

func awaitFile(t *testing.T, folder, name string) (text []byte) {
	require.Eventually(t, func() bool {
		text, _ = os.ReadFile(filepath.Join(folder, name))
		return len(text) > 0
	}, time.Minute, 10*time.Millisecond, name)
	return text
}

func writeFile(t *testing.T, folder, name, text string) {
	assert.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
}

// runUntilTold is a PE that starts, waits for the test, takes in any joiner, and then passes a word round the live PEs.
func runUntilTold(t *testing.T, folder string) {
	pe := Must(shmem.Init(t.Context(), shmem.Config{Timeout: time.Minute, HeapBytes: 1 << 20}))(t)
	word, live := Must(pe.Calloc(8))(t), min(pe.Size(), pes+1)
	if pe.Rank() == 0 {
		invitation := "none"
		if live > pes {
			invitation = Must(pe.Invitation())(t)
		}
		writeFile(t, folder, "started", invitation)
	}
	if awaitFile(t, folder, "go on"); pe.Rank() == pes {
		require.NoError(t, pe.Rejoin())
	} else if live > pes {
		Must(pe.Admit(pes))(t)
	}
	require.NoError(t, shmem.PutValue(pe, word, int64(100+pe.Rank()), (pe.Rank()+1)%live))
	require.NoError(t, pe.Barrier())
	require.Equal(t, []int64{int64(100 + (pe.Rank()+live-1)%live)}, Read[int64](t, pe, word))
	require.NoError(t, pe.Close())
}

func TestAHostOutsideARunningJobCannotConnect(t *testing.T) {
	const elastic, unprivileged = "an elastic job", "setpriv --bounding-set=-all --inh-caps=-all"
	for name, c := range map[string]struct {
		prefix           string // follows env in each PE's command
		ports, reachable int
	}{
		"by default":         {"", pes, 0},
		"with every device":  {"UCX_NET_DEVICES=eth0,eth1", 2 * pes, 0},
		"without privileges": {unprivileged, pes, 0},
		"unless told to":     {"MOESHMEM_UCX_PORTS=open", pes, pes},
		elastic:              {"MOESHMEM_MAX_PES=5 " + unprivileged, 2 * pes, pes}, // the ports for joiners ask for the token
	} {
		t.Run(name, func(t *testing.T) {
			if addresses := os.Getenv("DIAL"); addresses != "" {
				printReachable(strings.Fields(addresses))
				return
			} else if folder := os.Getenv("FOLDER"); folder != "" {
				runUntilTold(t, folder)
				return
			}
			addSecondNetwork(t)
			folder := t.TempDir()
			program := func(variables ...string) []string {
				defaults := []string{"env", "-u", "UCX_NET_DEVICES", "-u", "UCX_TLS", "FOLDER=" + folder}
				return slices.Concat(defaults, variables, strings.Fields(c.prefix), []string{os.Args[0], OnlyThis(t)})
			}
			var job sync.WaitGroup
			defer job.Wait()
			defer writeFile(t, folder, "go on", "now")
			job.Go(func() {
				for _, o := range together(t, byHand(program())...) {
					assert.NoError(t, o.err, o.stdout+o.stderr)
				}
			})
			invitation := string(awaitFile(t, folder, "started"))
			addresses := listening(t)
			require.Len(t, addresses, c.ports)
			onJobsNetwork := slices.DeleteFunc(slices.Clone(addresses), func(a string) bool { return !strings.HasPrefix(a, "10.77.0.") })
			if !strings.Contains(c.prefix, "eth1") {
				require.Equal(t, addresses, onJobsNetwork)
			}
			outside := func(variables ...string) []string { return append([]string{"on", outsider}, program(variables...)...) }
			said := succeed(t, outside("DIAL="+strings.Join(onJobsNetwork, " ")))
			require.Equal(t, c.reachable, strings.Count(said, "reached"), said)
			if name != elastic {
				return
			}
			token, ports, _ := strings.Cut(invitation, "+")
			for _, address := range strings.Split(ports, "+") {
				require.Contains(t, said, "reached "+address)
			}
			joiner := func(token string) []string {
				return outside("MOESHMEM_INVITATION="+token+"+"+ports, "MOESHMEM_RANK=4", "MOESHMEM_PES=4")
			}
			require.Contains(t, together(t, joiner(strings.Repeat("0", len(token))))[0].stdout, "another token")
			writeFile(t, folder, "go on", "now")
			succeed(t, joiner(token))
		})
	}
}

package kernels

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

var targets = []string{"sm_90.ptx", "gfx942.co", "gfx950.co"}

// tool runs the command in a variable that `make check-kernels` sets.
func tool(t *testing.T, variable string, args ...string) string {
	command := strings.Fields(os.Getenv(variable))
	need.That(t, need.Clang, len(command) > 0)
	run := exec.Command(command[0], append(command[1:], args...)...)
	run.Dir, run.Stderr = "..", t.Output()
	output, err := run.Output()
	require.NoError(t, err, "%v", run)
	return string(output)
}

var kernelStart = regexp.MustCompile(`^(?:\.visible \.entry (\w+)\(|[0-9a-f]+ <(\w+)>:)`)

// instructions returns those of each kernel in an object, whose path is from the module's root.
func instructions(t *testing.T, path string) map[string][]string {
	var text string
	if strings.HasSuffix(path, ".ptx") {
		if !strings.HasPrefix(path, "/") {
			path = "../" + path
		}
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		text = string(content)
	} else {
		text = tool(t, "OBJDUMP", "-d", path)
	}
	kernels, name := map[string][]string{}, ""
	for line := range strings.Lines(text) {
		if match := kernelStart.FindStringSubmatch(line); match != nil {
			name = match[1] + match[2]
		} else if line, _, _ = strings.Cut(line, "//"); name != "" && strings.TrimSpace(line) != "" {
			kernels[name] = append(kernels[name], strings.Join(strings.Fields(line), " "))
		}
	}
	require.NotEmpty(t, kernels, path)
	return kernels
}

// A step is what an instruction does to global memory, in words that suit both vendors:
// load, store, update, release or acquire, with its scope; or barrier.
type rule struct {
	instruction *regexp.Regexp
	steps       string
}

func rules(pairs ...string) (all []rule) {
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, rule{regexp.MustCompile(`^(?:@\S+ )?` + pairs[i]), pairs[i+1]})
	}
	return all
}

// The first rule that matches holds. AMD's cache instructions count only beside a wait.
var stepRules = rules(
	`ld\.acquire\.(\w+)`, "load.$1 acquire.$1",
	`ld\.relaxed\.(\w+)`, "load.$1",
	`st\.release\.(\w+)`, "release.$1 store.$1",
	`st\.relaxed\.(\w+)`, "store.$1",
	`(?:red|atom)\.release\.(\w+)`, "release.$1 update.$1",
	`atom\.acq_rel\.(\w+)`, "release.$1 update.$1 acquire.$1",
	`(?:red|atom)\.relaxed\.(\w+)`, "update.$1",
	`fence\.acq_rel\.(\w+)`, "release.$1 acquire.$1",
	`ld\.(?:global|v\d|[bu]\d)`, "load",
	`st\.(?:global|v\d|[bu]\d)`, "store",
	`barrier\.sync`, "barrier",

	`(?:global|flat)_(load|store).* sc0 sc1`, "$1.sys",
	`(?:global|flat)_(load|store)`, "$1",
	`(?:global|flat)_atomic.* sc1`, "update.sys",
	`(?:global|flat)_atomic`, "update.gpu",
	`buffer_wbl2 sc0 sc1`, "writeback.sys",
	`buffer_wbl2 sc1`, "writeback.gpu",
	`buffer_inv sc0 sc1`, "invalidate.sys",
	`buffer_inv sc1`, "invalidate.gpu",
	`s_waitcnt vmcnt\(0\)`, "wait",
	`s_barrier`, "s_barrier",
)

// steps returns a kernel's steps in the order of its text, each followed by a space.
func steps(kernel []string) string {
	var all strings.Builder
	for _, instruction := range kernel {
		for _, r := range stepRules {
			if match := r.instruction.FindStringSubmatchIndex(instruction); match != nil {
				all.Write(r.instruction.ExpandString(nil, r.steps+" ", instruction, match))
				break
			}
		}
	}
	text := regexp.MustCompile(`writeback\.(\w+) wait `).ReplaceAllString(all.String(), "release.$1 wait ")
	return strings.NewReplacer("wait invalidate", "acquire", "wait s_barrier", "barrier", "wait ", "").Replace(text)
}

package cli

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAKilledProcessIsRestarted(t *testing.T) {
	for _, c := range []struct {
		script, failure string
		starts          int
	}{
		{`[ $MOESHMEM_JOIN = true ] || kill -9 $$`, "", 2},
		{`exit 3`, "PE 0 failed: exit status 3", 1},
		{`[ $MOESHMEM_JOIN = true ] && exit 3; kill -9 $$`, "PE 0 failed: exit status 3", 2},
		{`kill -9 $$`, "PE 0 was restarted 100 times, and has died again: signal: killed", 101},
	} {
		starts := 0
		err := launchAndRestart(t.Context(), 1, func(int) *exec.Cmd {
			starts++
			return exec.Command("sh", "-c", c.script)
		})
		if assert.Equal(t, c.starts, starts, c.script); c.failure == "" {
			assert.NoError(t, err)
		} else {
			assert.EqualError(t, err, c.failure)
		}
	}
}

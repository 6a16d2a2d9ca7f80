package metrics_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/metrics"
	"github.com/moeshmem/moeshmem/shmem"
)

// scrape returns each series by its name and labels, as in "ring_full_total pe=0 peer=1".
func scrape(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	series := map[string]float64{}
	for _, family := range Must(registry.Gather())(t) {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "moeshmem_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetName() + "=" + label.GetValue()
			}
			series[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return series
}

// PE 1 holds its dispatch back until a scrape shows PE 0 waiting for it.
func TestAScrapeDuringADispatchNamesWhoIsLate(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		for _, layout := range []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert} {
			registry := prometheus.NewPedanticRegistry()
			target.Run(t, 2, func(pe *shmem.PE) {
				config := dispatch.Config{Hidden: 64, Experts: 4, TopK: 1, MaxTokens: 3, Layout: layout, Workgroups: 2}
				ex := Must(dispatch.New(pe, config))(t)
				first, local := config.LocalExperts(pe.Rank(), pe.Size())
				tokens := dispatch.Tokens{Count: 3, Rows: Must(pe.Alloc(3 * 128))(t), IDs: Must(pe.Alloc(3 * 4))(t), Load: Must(pe.Alloc(4 * int64(local)))(t)}
				Write(t, pe, tokens.IDs, []int32{3, 0, 3})
				require.NoError(t, pe.Fill(tokens.Load, 0))
				collector := metrics.NewCollector(pe)
				collector.WatchLoad("7", first, tokens.Load)
				require.NoError(t, registry.Register(collector))
				require.NoError(t, pe.Barrier())

				for start := time.Now(); pe.Rank() == 1 && scrape(t, registry)["peer_wait_seconds_total pe=0 peer=1"] < 0.02; time.Sleep(time.Millisecond) {
					require.Less(t, time.Since(start), 15*time.Second, "the wait does not show")
				}
				Must(ex.Dispatch(pe.Stream(), tokens))(t)
				require.NoError(t, ex.Wait(pe.Stream()))
				require.NoError(t, pe.Barrier())
				require.Subset(t, scrape(t, registry), map[string]float64{
					"expert_tokens_total expert=0 layer=7 pe=0": 2, "expert_tokens_total expert=1 layer=7 pe=0": 0,
					"expert_tokens_total expert=3 layer=7 pe=1": 4, "masked_pes pe=1": 0, "ring_full_total pe=0 peer=1": 0,
					"put_bytes_total path=store pe=0 peer=1": 2 * 128, "put_bytes_total path=store pe=1 peer=0": 128,
					"puts_total path=sdma pe=0 peer=1": 0,
				})
				require.NoError(t, pe.Barrier())
				collector.ForgetLoad("7")
				require.NoError(t, pe.Barrier())
				require.NotContains(t, scrape(t, registry), "expert_tokens_total expert=0 layer=7 pe=0")
			})
			require.Empty(t, scrape(t, registry), "closed PEs")
		}
	})
}

func TestNoOtherPackageLinksThePrometheusClient(t *testing.T) {
	need.Program(t, need.Go, "go")
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}}: {{join .Deps " "}}`, "github.com/moeshmem/moeshmem/...")
	var linking []string
	for line := range strings.Lines(string(Must(list.Output())(t))) {
		if name, deps, _ := strings.Cut(line, ":"); strings.Contains(deps, "prometheus/client_") {
			linking = append(linking, name)
		}
	}
	require.Equal(t, []string{"github.com/moeshmem/moeshmem/metrics"}, linking)
}

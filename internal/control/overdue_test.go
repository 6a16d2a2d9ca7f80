package control

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// simulatedMachine runs the monitors of one machine's PEs on a clock of the test's.
type simulatedMachine struct {
	pes     []*PE
	monitor monitor
}

const simulatedTimeout = time.Second

func simulate(pes int) *simulatedMachine {
	m, plane := new(simulatedMachine), &Plane{block: new(block)}
	for pe := range pes {
		p := &PE{Plane: plane, Me: pe, PEs: pes, Home: Machine{0, pes}, Timeout: simulatedTimeout, Log: slog.New(slog.DiscardHandler)}
		m.pes, m.monitor.overdue = append(m.pes, p), append(m.monitor.overdue, newOverdue(p))
	}
	m.monitor.pes = m.pes
	m.pass(monitorPeriod)
	return m
}

func (m *simulatedMachine) pass(span time.Duration) {
	for range span / monitorPeriod {
		m.monitor.advance(monitorPeriod)
	}
}

func (m *simulatedMachine) wait(pe, awaited int) { m.pes[pe].ShowWait(awaited, m.pes[pe].Clock()) }

func TestOnlyTheSilentPEOfAChainIsExcluded(t *testing.T) {
	m := simulate(3)
	m.wait(0, 1)
	m.pass(simulatedTimeout * 8 / 10)
	m.wait(1, 2)
	m.pass(simulatedTimeout)
	require.Zero(t, m.pes[0].Unreachable(), "before PE 2 has had its whole timeout")
	m.pass(simulatedTimeout / 10)
	require.Equal(t, SetOf(2), m.pes[0].Unreachable())
	require.Equal(t, SetOf(0, 1), m.pes[2].Unreachable())
}

func TestPEsThatWaitForEachOtherDoNotWaitForEver(t *testing.T) {
	m := simulate(2)
	m.wait(0, 1)
	m.wait(1, 0)
	m.pass((abi.ElasticTimeouts + 1) * simulatedTimeout)
	require.NoError(t, m.pes[0].Excluded())
	require.ErrorIs(t, m.pes[1].Excluded(), ErrMasked)
}

func TestManyShortWaitsDoNotAddUp(t *testing.T) {
	m := simulate(2)
	for range 10 {
		m.wait(0, 1)
		m.pass(simulatedTimeout * 9 / 10)
	}
	require.Zero(t, m.pes[0].Unreachable())
}

func TestEveryMachineLearnsOfAnOverduePE(t *testing.T) {
	runPEs(t, []Machine{{0, 2}, {2, 2}, {4, 1}}, func(p *PE) {
		p.Timeout = 50 * time.Millisecond
		stop := StartMonitor([]*PE{p}, nil)
		defer func() { require.NoError(t, stop()) }()
		if p.Me == 0 {
			p.ShowWait(3, p.Clock())
		}
		want := SetOf(3)
		if p.Me == 3 {
			want = SetOf(0, 1, 2, 4)
		}
		require.Eventually(t, func() bool { return p.Unreachable() == want }, time.Minute, time.Millisecond, "on PE %d", p.Me)
	})
}
